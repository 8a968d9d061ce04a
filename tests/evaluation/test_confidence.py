import numpy as np
import pandas as pd
import pytest

from cmgl_utils.evaluation.confidence import compute_confidence_auc, predict_per_omic
from cmgl_utils.exceptions import DataError


def test_predict_per_omic_returns_row_per_measured_profile(plus, parts):
    cohort = parts[1]
    cohort = cohort.replace(omics=cohort.omics | {"mirna": cohort.omics["mirna"].iloc[10:]})
    predictions = predict_per_omic(plus, cohort)
    assert predictions["omic"].value_counts().to_dict() == {"mrna": 60, "mirna": 50}
    assert predictions["correct"].mean() > 0.8
    np.testing.assert_allclose(predictions.groupby("patient")["top probability"].sum(), 1, 1e-5)
    with pytest.raises(DataError, match="label for every patient"):
        predict_per_omic(plus, cohort.without_labels(cohort.patients[:1]))


def test_confidence_auc_is_computed_within_each_omic():
    rng = np.random.default_rng(0)
    correct = rng.random(2000) < 0.7
    omics = {
        "informative": {"correct": correct, "confidence": 0.1 * correct},
        "inverted": {"correct": correct, "confidence": 0.9 - 0.1 * correct},
        "noise": {"correct": correct, "confidence": rng.random(2000)},
        "always correct": {"correct": True, "confidence": rng.random(2000)},
    }
    predictions = pd.concat(pd.DataFrame(rows).assign(omic=omic) for omic, rows in omics.items())
    np.testing.assert_allclose(compute_confidence_auc(predictions), [1, 0, 0.5, np.nan], atol=0.03)
