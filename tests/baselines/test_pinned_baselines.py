"""A library upgrade must not change a classical baseline's predictions unnoticed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.models.methods import list_methods, make_method


@pytest.mark.parametrize("method", list_methods("simple"))
def test_baseline_gives_pinned_probabilities(method):
    cohort = simulate_cohort(126, signal=0.5)
    model = make_method(method).fit(cohort.subset(cohort.patients[:120]))
    actual = model.predict_proba(cohort.subset(cohort.patients[120:]))
    expected = pd.read_csv(Path(__file__).with_name("pinned_baselines.csv"), index_col=[0, 1])
    np.testing.assert_allclose(actual, expected.loc[method], atol=2e-3)
