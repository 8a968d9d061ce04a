"""The baselines of `MultiOmicsCox` and `MultiOmicsRegressor`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import enet_path

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.likelihoods import Likelihood
from cmgl_utils.models.estimator import TrainingData
from cmgl_utils.models.outcomes.base import ScoreModel
from cmgl_utils.models.outcomes.covariate_model import CovariateTerms
from cmgl_utils.models.outcomes.cox import CoxModel
from cmgl_utils.models.outcomes.regression import RegressionModel
from cmgl_utils.models.plus.solvers import fit_penalised_likelihood
from cmgl_utils.models.plus.stacking import predict_out_of_fold

_RIDGE_VARIANCES = (1e-3, 0.05, 0.15, 0.5, 1.5)  # the candidate prior variances of the score
_L1_RATIO = 0.5
_PENALTY_RATIOS = np.geomspace(1, 0.03, 15)  # of the smallest penalty that selects no feature


class _LinearCovariates(ScoreModel):
    """A model whose covariates are linear and nearly unpenalised, as is customary."""

    def _get_covariate_variances(self, terms: CovariateTerms, y: np.ndarray) -> np.ndarray:
        return np.where(terms.is_quadratic, 1e-12, 1.0)


class _TunedLinearModel(_LinearCovariates):
    """A linear model of the concatenated omics, whose penalty the inner folds select."""

    reads_omics = True
    weights_: np.ndarray

    def _fit_path(self, likelihood: Likelihood, x: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Return columns × penalties. The last columns of `x` are covariates, with `variances`."""
        raise NotImplementedError

    def _fit_omics(
        self,
        training: TrainingData,
        folds: list[np.ndarray],
        covariates: np.ndarray,
        variances: np.ndarray,
        unit: float,
    ) -> np.ndarray:
        x, y = np.hstack([*training.data.x, covariates], dtype=np.float32), training.y
        feature_count = x.shape[1] - len(variances)

        def compute_scores(path: np.ndarray, rows: np.ndarray) -> np.ndarray:
            omics = x[rows, :feature_count] @ path[:feature_count]
            return np.stack([x[rows] @ path, omics], axis=1)

        path, scores = predict_out_of_fold(
            lambda rows: self._fit_path(self.outcome.likelihood(y[rows]), x[rows], variances),
            compute_scores,
            folds,
        )
        likelihood = self.outcome.likelihood(y)
        best = np.argmin([likelihood.evaluate(column).loss for column in scores[:, 0].T])
        self.weights_ = unit * path[:feature_count, best]
        return scores[:, 1, [best]]

    def _predict_omics(self, cohort: Cohort, check: bool) -> pd.DataFrame:
        x = np.hstack(self._transform_cohort(cohort, check).x)
        return pd.DataFrame({"omics": x @ self.weights_}, cohort.patients)


class CovariateCox(CoxModel):
    """`MultiOmicsCox` without its omics: the reference for the value that they add.

    Args:
        endpoint: the name in the clinical columns `<endpoint>_time` and `<endpoint>_event`.
        covariates: the clinical columns.
        random_state: the seed of the inner folds.
    """

    def __init__(
        self,
        endpoint: str = "os",
        covariates: str | Sequence[str] | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.endpoint = endpoint
        self.covariates = covariates
        self.random_state = random_state


class ClinicalCox(_LinearCovariates, CovariateCox):
    """The customary Cox model of the covariates alone. It takes the arguments of `CovariateCox`."""


class RidgeCox(_TunedLinearModel, CovariateCox):
    """A tuned ridge Cox model of all features. It takes the arguments of `CovariateCox`."""

    def _fit_path(self, likelihood: Likelihood, x: np.ndarray, variances: np.ndarray) -> np.ndarray:
        count = x.shape[1] - len(variances)
        candidates = [np.append(np.full(count, v / count), variances) for v in _RIDGE_VARIANCES]
        path = [fit_penalised_likelihood(likelihood, x, candidate) for candidate in candidates]
        return np.column_stack(path).astype(np.float32)


class CovariateRegressor(RegressionModel):
    """`MultiOmicsRegressor` without its omics: the reference for the value that they add.

    Args:
        target: the numeric clinical column to predict.
        covariates: the clinical columns.
        random_state: the seed of the inner folds.
    """

    def __init__(
        self,
        target: str,
        covariates: str | Sequence[str] | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.target = target
        self.covariates = covariates
        self.random_state = random_state


class ElasticNet(_TunedLinearModel, CovariateRegressor):
    """A tuned elastic net of all features. It takes the arguments of `CovariateRegressor`."""

    def _fit_path(self, likelihood: Likelihood, x: np.ndarray, variances: np.ndarray) -> np.ndarray:
        response = likelihood.evaluate(np.zeros(len(x))).residuals.astype(np.float32)
        x = x - x.mean(axis=0)
        alphas = _PENALTY_RATIOS * max(np.abs(response @ x).max(), 1e-6) / len(x) / _L1_RATIO
        return enet_path(x, response, l1_ratio=_L1_RATIO, alphas=alphas, tol=1e-3)[1]
