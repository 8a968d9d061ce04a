"""The Kaplan–Meier figure."""

import numpy as np
import pandas as pd

from cmgl_utils import plots
from cmgl_utils.analysis.survival import SurvivalAnalysis


def test_plot_kaplan_meier_shows_every_group():
    clinical = pd.DataFrame({"os_time": np.arange(1.0, 61) * 30, "os_event": 1.0})
    groups = pd.Series(np.arange(60) % 12).map("group {}".format)
    figure = plots.plot_kaplan_meier(
        SurvivalAnalysis.from_clinical(clinical, groups).estimate_curves()
    )
    assert {text.get_text() for text in figure.legends[0].texts} == set(groups)
