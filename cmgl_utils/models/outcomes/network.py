"""Stacked linear experts of one score, with the per-patient checks of CMGL+."""

from typing import Any

import numpy as np
import torch
from scipy import linalg
from torch import Tensor

from cmgl_utils.data.likelihoods import Likelihood
from cmgl_utils.data.score_outcomes import Regression, ScoreOutcome, Survival
from cmgl_utils.models.estimator import TrainingData
from cmgl_utils.models.outcomes.experts import ExpertSettings, JointExperts
from cmgl_utils.models.plus.components import fit_pca_basis
from cmgl_utils.models.plus.pool import PooledEvidence, PooledOutput
from cmgl_utils.models.plus.solvers import fit_penalised_likelihood
from cmgl_utils.models.plus.stacked_network import StackedNetwork
from cmgl_utils.models.plus.stacking import fit_blend_weights, predict_out_of_fold
from cmgl_utils.threads import limit_threads

# A continuous value holds more information than a censored time, so its weights are freer.
SETTINGS = {
    Survival: ExpertSettings(
        broad_variances=(0.5,),
        soft_variance=0.15,
        lasso_thresholds=(2.5,),
        prior_weights=(0.7, 0.3, 0.03),
        expert_variance=0.01,
        weight_variance=0.002,
    ),
    Regression: ExpertSettings(
        broad_variances=(0.5, 8.0),
        soft_variance=0.5,
        lasso_thresholds=(2.5, 1.2),
        prior_weights=(0.25, 0.0, 0.4, 0.2, 0.15),
        expert_variance=0.05,
        weight_variance=0.03,
    ),
}
TRANSFER_WEIGHT, TRANSFER_VARIANCE = 0.3, 0.03  # the prior of each transferred score's weight
# If a weight exceeds its prior mean by this many standard errors, the prior variances are inflated.
CONFLICT_Z, CONFLICT_INFLATION = 2.5, 20
WEIGHT_BOUNDS = (0.0, 10.0)
# The prior variances of a factor on all weights, and of one on the weights of each omic.
GATE_VARIANCE, OMIC_VARIANCE = 0.1, 0.05


class AdditiveEvidence(PooledEvidence):
    """Sums the omics' contributions to one score. They are the `ratios` of its output."""

    def compute_expert_scores(self, x: list[Tensor]) -> Tensor:
        # Double precision, so that a patient has the same score alone or in a batch.
        pairs = zip(self.get_omic_views(), x, strict=True)
        return torch.stack([omic.double() @ view.weights.double() for view, omic in pairs], 1)

    def forward(self, scores: Tensor, present: Tensor, trust: Tensor) -> PooledOutput:
        """Sum the `scores` of the omics whose `trust` is over one half."""
        usable = trust > 0.5
        ratios = scores * usable.unsqueeze(-1)
        confidence = ratios[..., 0].abs() + 1e-12
        return PooledOutput(
            ratios, confidence, usable, [], trust, ratios, ratios.sum(1), trust.mean(1)
        )


class ScoreNetwork(StackedNetwork):
    """A network whose only logit is the omics' part of the score. `fit_contributions` fits it."""

    max_axes = 24  # of the checks. With more, they would take half of a fit's time.

    def __init__(self, recipe: Any, dims: dict[str, int], n_classes: int = 1) -> None:
        super().__init__(recipe, dims, 1)
        self.stage1 = AdditiveEvidence(len(dims), 1, recipe.stage1)
        self.blend = torch.ones(1)

    def fit_contributions(
        self,
        training: TrainingData,
        folds: list[np.ndarray],
        covariates: np.ndarray,
        variances: np.ndarray,
        transferred: list[np.ndarray] | None = None,
    ) -> np.ndarray:
        """Fit the experts, their stacking weights and the checks.

        Args:
            training: the patients.
            folds: the holdout mask of each inner fold.
            covariates: patients × covariate terms, for which the experts are adjusted.
            variances: the prior variance of each term's weight.
            transferred: for each omic, feature weights from other cohorts, as a further expert.

        Returns:
            Patients × omics: each omic's contribution to the score, out of fold.
        """
        outcome, data, y = training.outcome, training.data, training.y
        assert isinstance(outcome, Survival | Regression)
        settings = SETTINGS[type(outcome)]
        bases = training.get_or_compute(
            "bases",
            lambda: [
                fit_pca_basis(x[rows]) for x, rows in zip(data.x, data.present.T, strict=True)
            ],
        )
        experts = JointExperts(data.x, [b.axes for b in bases], covariates, variances, settings)

        def fit_model(rows: np.ndarray) -> list[np.ndarray]:
            likelihood = outcome.likelihood(y[rows])
            offset = covariates @ fit_penalised_likelihood(likelihood, covariates[rows], variances)
            weights = experts.fit_weights(likelihood, rows, offset[rows])
            if transferred is None:
                return weights
            return [np.column_stack(pair) for pair in zip(weights, transferred, strict=True)]

        def compute_scores(weights: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
            return np.stack([x[rows] @ part for x, part in zip(data.x, weights, strict=True)], 1)

        with limit_threads(len(y) * sum(self.dims)):
            weights, scores = predict_out_of_fold(fit_model, compute_scores, folds)
            mixing = _stack_experts(outcome, scores, covariates, variances, y, settings)
            for view, part, row in zip(self.stage1.get_omic_views(), weights, mixing, strict=True):
                view.set_buffers(weights=part @ row[:, None], offsets=[0])
            contributions = (scores * mixing).sum(axis=2)
            spread = contributions.std(axis=0) + 1e-6
            self._fit_checks(training, bases, folds, torch.tensor(spread / spread.sum()).float())
        return contributions


def _stack_experts(
    outcome: ScoreOutcome,
    scores: np.ndarray,
    covariates: np.ndarray,
    variances: np.ndarray,
    y: np.ndarray,
    settings: ExpertSettings,
) -> np.ndarray:
    """Return the omics × experts weights of the out-of-fold `scores`, given the `covariates`.

    The prior correlates the weights of one expert, those of one omic, and all of them. Scaling all
    weights to 0 is therefore penalised less than changing their proportions.
    """
    patient_count, omic_count, expert_count = scores.shape
    own_count = len(settings.prior_weights)
    means = np.append(settings.prior_weights, [TRANSFER_WEIGHT] * (expert_count - own_count))
    is_own, likelihood = np.arange(expert_count) < own_count, outcome.likelihood(y)
    # Signal that is much stronger or sparser than the prior expects gets a wider prior.
    totals, data = scores.sum(axis=1)[:, is_own], (likelihood, covariates, variances)
    is_stronger = _compute_lower_bounds(totals @ means[is_own, None], *data) > 1
    is_different = _compute_lower_bounds(totals, *data) > means[is_own]
    inflation = CONFLICT_INFLATION if is_stronger.any() or is_different.any() else 1
    products = np.outer(means * is_own, means * is_own)
    by_expert = np.diag(np.where(is_own, settings.expert_variance, TRANSFER_VARIANCE))
    shared = GATE_VARIANCE * products + by_expert
    separate = OMIC_VARIANCE * products + settings.weight_variance * np.eye(expert_count)
    covariance = np.kron(np.ones((omic_count, omic_count)), shared)
    covariance += np.kron(np.eye(omic_count), separate)

    parts = np.hstack([scores.reshape(patient_count, -1), covariates])
    prior_mean = np.append(np.tile(means, omic_count), np.zeros(len(variances)))
    candidates = [*scores.sum(axis=1).T, np.zeros(patient_count)]
    dispersion = min(
        likelihood.estimate_dispersion(
            score + covariates @ fit_penalised_likelihood(likelihood, covariates, variances, score)
        )
        for score in candidates
    )
    precision = linalg.block_diag(
        dispersion * np.linalg.inv(inflation * covariance), np.diag(1 / variances)
    )
    bounds = [WEIGHT_BOUNDS] * len(covariance) + [(-np.inf, np.inf)] * len(variances)
    weights, _ = fit_blend_weights(
        outcome,
        torch.tensor(parts.T[..., None], dtype=torch.float32),
        y,
        torch.tensor(prior_mean, dtype=torch.float32),
        bounds,
        prior_precision=torch.tensor(precision / 2, dtype=torch.float32),
    )
    return weights[: len(covariance)].numpy().reshape(omic_count, expert_count)


def _compute_lower_bounds(
    scores: np.ndarray, likelihood: Likelihood, covariates: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Return the coefficient of each column of `scores`, less `CONFLICT_Z` standard errors."""
    design, count = np.hstack([scores, covariates]), scores.shape[1]
    variances = np.append(np.full(count, 10.0), variances)
    weights = fit_penalised_likelihood(likelihood, design, variances)
    curvature = likelihood.evaluate(design @ weights).weights
    dispersion = likelihood.estimate_dispersion(design @ weights)
    design = design - np.average(design, axis=0, weights=curvature + 1e-12)
    covariance = np.linalg.inv((design.T * curvature) @ design + np.diag(1 / variances))
    return (weights - CONFLICT_Z * np.sqrt(dispersion * covariance.diagonal()))[:count]
