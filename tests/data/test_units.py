"""Count detection, and its invariance to a single cell, patient or fold."""

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import Cohort, load_cohort
from cmgl_utils.data.inputs import InputPipeline
from cmgl_utils.data.preprocess import Preprocessing
from cmgl_utils.data.units import is_count_data

RNG = np.random.default_rng(0)
Z = RNG.standard_normal((40, 400))
COUNTS = {
    "read counts": RNG.poisson(2 ** (5 + 2 * Z)).astype(float),
    "FPKM, mostly near zero": 2 ** (3 * Z + RNG.normal(-2, 3, 400)),
    "intensities with gaps": np.where(Z > -0.5, 2 ** (25 + 3 * Z), np.nan),
    "batch-corrected counts": np.where(Z < -1.8, -0.4, 2 ** (5 + 2 * Z)),
    "a panel of five": 2 ** (9 + Z[:, :5]),
}
NON_COUNTS = {
    "logs": (8 + 2 * Z).clip(0),
    "percentages, mostly low": 100 / (1 + np.exp(2 - 2 * Z)),
    "whole percentages": (100 / (1 + np.exp(2 - 3 * Z))).round(),
    "log intensities with zeros": np.where(Z > 0.2, 25 + 3 * Z, 0),
    "logs with 999 for missing": np.where(Z > 1.5, 999, 8 + Z),
    "copy number": (2 + Z).round().clip(0),
    "z-scores with wild outliers": np.where(Z > 2, 1000 * Z, Z),
    "a logged panel of five": 9 + Z[:, :5],
}


@pytest.mark.parametrize("kind", [*COUNTS, *NON_COUNTS])
@pytest.mark.parametrize("outlier", [None, -0.5, 120, 999, 1e9])
def test_count_detection_ignores_single_outlier(kind, outlier):
    values = (COUNTS | NON_COUNTS)[kind].copy()
    if outlier is not None:
        values[0, 0] = outlier
    assert is_count_data(values) == (kind in COUNTS)


def test_count_detection_ignores_single_unlogged_patient():
    values = NON_COUNTS["logs"].copy()
    values[0] = 2 ** values[0]
    assert not is_count_data(values)


def test_subset_inherits_count_omics():
    is_low_depth = np.arange(40)[:, None] < 20
    cohort = Cohort({"rna": pd.DataFrame(2 ** (Z + np.where(is_low_depth, 2, 7)))})
    subset = cohort.subset(cohort.patients[:20])
    assert not is_count_data(subset.omics["rna"].to_numpy())
    assert (
        InputPipeline.fit(subset.only(["rna"]), Preprocessing()).scalers["rna"].mean_log_counts.size
        == 400
    )


def test_count_omics_of_builtin_cohorts_are_detected():
    assert load_cohort("tcga-acc").counts == {"mrna", "mirna"}
    assert load_cohort("tcga-brca").counts == set()
