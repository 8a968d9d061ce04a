"""Linear experts of a survival or continuous outcome. Each reads all omics and the covariates.

The *broad* experts are ridge models of all features, for a dense, weak signal. The *soft* expert is
a ridge model whose prior variances are proportional to the features' score statistics. The *sparse*
experts are lasso models, for a few strong markers. Only the omics' part of each is kept.

The variances are those of an expert's score, in units of the dispersion, so that one value applies
to cohorts of any size. They were chosen on the benchmark, with seeds that the book does not report.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.linear_model import lasso_path

from cmgl_utils.data.likelihoods import Likelihood
from cmgl_utils.data.score_outcomes import compute_score_statistics
from cmgl_utils.models.plus.solvers import fit_penalised_likelihood

MAX_EFFECTIVE_FEATURES = 1000  # an omic's prior weight is its feature count, up to this
MAX_SOFT_FEATURES, MAX_SPARSE_FEATURES = 600, 200


@dataclass(frozen=True)
class ExpertSettings:
    """The experts of one outcome type, and the prior of their stacking weights.

    Attributes:
        broad_variances: the prior variance of each broad expert's score.
        soft_variance: that of the soft expert's.
        lasso_thresholds: for each sparse expert, the z-statistic at which a feature enters.
        prior_weights: the prior mean weight of each expert, in the order above.
        expert_variance: the prior variance of each expert's weight, common to all omics.
        weight_variance: its further prior variance in each omic.
    """

    broad_variances: tuple[float, ...]
    soft_variance: float
    lasso_thresholds: tuple[float, ...]
    prior_weights: tuple[float, ...]
    expert_variance: float
    weight_variance: float


@dataclass
class JointExperts:
    """The training data of the experts.

    Attributes:
        x: the z-scores of each omic; 0 for an absent one.
        axes: for each omic, features × an orthonormal basis of its profiles.
        covariates: patients × covariate terms.
        covariate_variances: the prior variance of each term's weight.
        settings: the experts to fit.
    """

    x: list[np.ndarray]
    axes: list[np.ndarray]
    covariates: np.ndarray
    covariate_variances: np.ndarray
    settings: ExpertSettings

    @cached_property
    def _features(self) -> np.ndarray:
        return np.hstack(self.x)

    @cached_property
    def _coordinates(self) -> np.ndarray:
        return np.hstack([x @ axes for x, axes in zip(self.x, self.axes, strict=True)])

    @cached_property
    def _feature_shares(self) -> np.ndarray:
        """For each omic, the fraction of a score's prior variance that one feature has."""
        sizes = np.array([x.shape[1] for x in self.x])
        effective = sizes.clip(max=MAX_EFFECTIVE_FEATURES)
        return effective / effective.sum() / sizes

    def fit_weights(
        self, likelihood: Likelihood, rows: np.ndarray, offset: np.ndarray
    ) -> list[np.ndarray]:
        """Return the features × experts weights of each omic.

        Args:
            likelihood: the likelihood of the patients in `rows`.
            rows: a mask of the patients to fit.
            offset: their scores under the covariates alone.
        """
        sizes, ranks = [x.shape[1] for x in self.x], [axes.shape[1] for axes in self.axes]
        columns = []
        for variance in self.settings.broad_variances:
            variances = variance * self._feature_shares.repeat(ranks)
            weights = self._fit_ridge(likelihood, rows, self._coordinates[rows], variances)
            parts = zip(self.axes, np.split(weights, np.cumsum(ranks)[:-1]), strict=True)
            columns.append(np.concatenate([axes @ part for axes, part in parts]))

        x, (_, residuals, curvature) = self._features[rows], likelihood.evaluate(offset)
        statistics = compute_score_statistics(x, residuals, curvature) + 1e-9
        relevance = statistics * self._feature_shares.repeat(sizes)
        selected = np.argsort(-relevance)[:MAX_SOFT_FEATURES]
        variances = self.settings.soft_variance * relevance[selected] / relevance[selected].sum()
        columns.append(np.zeros(x.shape[1]))
        columns[-1][selected] = self._fit_ridge(likelihood, rows, x.take(selected, 1), variances)

        selected = np.argsort(-statistics)[:MAX_SPARSE_FEATURES]
        sparse = np.zeros((x.shape[1], len(self.settings.lasso_thresholds)))
        sparse[selected] = self._fit_lasso(likelihood, rows, x.take(selected, 1), offset)
        weights = np.column_stack([*columns, sparse]).astype(np.float32)
        return np.split(weights, np.cumsum(sizes)[:-1])

    def _fit_ridge(
        self, likelihood: Likelihood, rows: np.ndarray, x: np.ndarray, variances: np.ndarray
    ) -> np.ndarray:
        """Return the weights of `x` in a joint model with the covariates."""
        design = np.hstack([x, self.covariates[rows]], dtype=np.float32)
        variances = np.append(variances, self.covariate_variances)
        return fit_penalised_likelihood(likelihood, design, variances)[: x.shape[1]].astype("f4")

    def _fit_lasso(
        self, likelihood: Likelihood, rows: np.ndarray, x: np.ndarray, offset: np.ndarray
    ) -> np.ndarray:
        """Return features × thresholds: lasso fits to the quadratic approximation at `offset`."""
        _, residuals, curvature = likelihood.evaluate(offset)
        root = np.sqrt(curvature + 0.1 * curvature.mean() + 1e-9)
        covariates = root[:, None] * np.column_stack([np.ones(len(x)), self.covariates[rows]])
        design = root[:, None] * x
        # Partial out the covariates, which the lasso must not penalise.
        precision = covariates.T @ covariates + np.diag(np.append(0, 1 / self.covariate_variances))
        design -= covariates @ np.linalg.solve(precision, covariates.T @ design)
        unit = np.sqrt(likelihood.estimate_dispersion(offset) * np.sum(root**2)) / len(x)
        alphas = unit * np.array(self.settings.lasso_thresholds)
        return lasso_path(design, residuals / root, alphas=alphas, precompute=False, tol=0.01)[1]
