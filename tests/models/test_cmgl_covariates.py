"""`CMGL` with clinical covariates."""

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from cmgl_utils import CMGL, Cohort
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.exceptions import DataError, ParameterError


@pytest.fixture(scope="module")
def parts():
    """Weak omics, a categorical and a numeric covariate that carry the class, and noise."""
    cohort, rng = simulate_cohort(373, {"mrna": 60}, signal=0.15), np.random.default_rng(0)
    clinical = pd.DataFrame(
        {
            "marker": np.where(cohort.labels == "class 0", "positive", "negative"),
            "size": (cohort.labels == "class 1") * 3 + rng.normal(size=373),
            "noise": rng.normal(size=373),
        }
    )
    cohort = Cohort(cohort.omics, cohort.labels, clinical.mask(rng.random((373, 3)) < 0.1))
    return cohort.subset(cohort.patients[:173]), cohort.subset(cohort.patients[173:])


@pytest.mark.parametrize("panel", [None, pytest.param(10, marks=pytest.mark.slow)])
def test_covariates_improve_calls_and_are_saved_without_patient_rows(parts, panel, tmp_path):
    train, test = parts
    model = CMGL(panel=panel, covariates=["marker", "size"]).fit(train)
    assert model.score(test) > CMGL(panel=panel).fit(train).score(test) + 0.15
    model.save(tmp_path / "model")
    loaded, patient = CMGL.load(tmp_path / "model"), test.patients[:1]
    assert loaded.covariates == ["marker", "size"]
    expected = model.predict_proba(test)[:1]
    np.testing.assert_allclose(loaded.predict_proba(test.subset(patient)), expected, atol=1e-5)
    assert not any(len(train) in array.shape for array in load_file(tmp_path / "model").values())
    with pytest.raises(DataError, match="no clinical column 'marker'"):
        loaded.predict(Cohort(test.omics))


def test_noise_covariate_barely_changes_probabilities(parts):
    models = (CMGL(), CMGL(covariates="noise"))
    plain, noisy = (model.fit(parts[0]).predict_proba(parts[1]) for model in models)
    assert (plain - noisy).abs().mean(axis=None) < 0.02


def test_invalid_covariates_are_rejected(parts):
    with pytest.raises(ParameterError, match="no clinical column 'absent'"):
        CMGL(covariates="absent").fit(parts[0])
    with pytest.raises(ParameterError, match="paper's recipe"):
        CMGL("paper", covariates="size").fit(parts[0])
