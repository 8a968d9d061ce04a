"""Splits, the runner, its cache and stacking work with an outcome that has no classes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge

from cmgl_utils import cross_fit, cross_validate
from cmgl_utils.data.outcomes import Outcome
from cmgl_utils.data.preprocess import Preprocessing
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.exceptions import ParameterError
from cmgl_utils.models.estimator import Estimator, InputRequirements
from cmgl_utils.models.plus.stacking import fit_blend_weights, fit_stacking_weights


@dataclass(frozen=True)
class Dose(Outcome):
    metric_names = ("pearson_r",)

    def get_targets(self, cohort):
        return cohort.clinical["dose"].dropna()

    def mask_targets(self, cohort, patients):
        dose = cohort.clinical["dose"].mask(cohort.patients.isin(patients))
        return cohort.replace(clinical=cohort.clinical.assign(dose=dose))

    def get_strata(self, targets):
        return pd.qcut(targets, 3, labels=False)

    def encode_targets(self, targets):
        return np.array(["dose"]), targets.to_numpy(np.float32)

    def score_features(self, x, y):
        return np.abs((y - y.mean()) @ x)

    def compute_loss(self, scores, y, reduction="mean"):
        losses = (scores[:, 0] - y).square()
        return losses.mean() if reduction == "mean" else losses

    def compute_metrics(self, targets, predictions):
        return {"pearson_r": targets.corr(predictions["dose"])}

    def tabulate_predictions(self, targets, predictions):
        return predictions.assign(error=predictions["dose"] - targets)


class DoseRegressor(Estimator):
    outcome = Dose()
    requirements = InputRequirements(Preprocessing(top_features=1))

    def _fit_data(self, training):
        self.model_ = Ridge().fit(np.hstack(training.data.x), training.y)

    def predict_outputs(self, cohort, *, check=True):
        assert cohort.clinical["dose"].isna().all()
        x = np.hstack(self.inputs_.transform(cohort).x)
        return pd.DataFrame({"dose": self.model_.predict(x)}, cohort.patients)


@pytest.fixture
def cohort():
    cohort = simulate_cohort(90, {"mrna": 20})
    dose = cohort.omics["mrna"].iloc[:, -1].mask(np.arange(90) < 9)
    return cohort.replace(labels=None, clinical=dose.to_frame("dose"))


@pytest.mark.parametrize("options", [{}, {"test_share": 0.3}, {"fraction": 0.5}])
def test_cross_fit_uses_outcome_for_splits_features_and_metrics(cohort, options):
    results = cross_fit(cohort, [DoseRegressor()], 3, 1, n_jobs=1, **options)
    assert (results.scores["pearson_r"] > 0.99).all()
    assert not results.calls["patient"].isin(cohort.patients[:9]).any()
    assert results.calls["error"].abs().mean() < 0.2


def test_cache_is_invalidated_by_clinical_column(cohort, tmp_path):
    shuffled = cohort.clinical.sample(frac=1, random_state=0).set_axis(cohort.patients)
    scaled = cohort.replace(clinical=2 * cohort.clinical)  # the same folds, with other targets
    first, second = (
        cross_fit(variant, [DoseRegressor()], 3, 1, n_jobs=1, cache=tmp_path).calls["dose"]
        for variant in (cohort, scaled)
    )
    np.testing.assert_allclose(second, 2 * first, atol=1e-4)
    assert cohort.replace(clinical=shuffled).compute_fingerprint() != cohort.compute_fingerprint()


def test_cross_validate_rejects_methods_of_different_outcomes(cohort):
    with pytest.raises(ParameterError, match="one outcome"):
        cross_validate(cohort, [DoseRegressor(), "logistic"])


def test_stacking_weights_only_the_informative_omic():
    y, noise = torch.randn(2, 400, generator=torch.Generator().manual_seed(0))
    logits = torch.stack([2 * y, noise])[..., None]
    blend, _ = fit_blend_weights(Dose(), logits, y.numpy(), torch.zeros(2), [(0, 2)] * 2)
    np.testing.assert_allclose(blend, [0.5, 0], atol=0.02)
    weights = fit_stacking_weights(
        *(Dose(), logits.transpose(0, 1)[:, :, None], torch.ones(400, 2, dtype=torch.bool), y),
        sample_weight=torch.ones(400),
        offsets=torch.zeros(400, 1),
        centring=torch.zeros(2, 1, 1),
    )
    np.testing.assert_allclose(weights.mixing.flatten(), [0.5, 0], atol=0.08)
