"""The base class of the models that predict survival or a continuous value by one score."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.covariates import CovariateEncoder, find_column, list_names
from cmgl_utils.data.endpoints import list_endpoints
from cmgl_utils.data.inputs import InputPipeline
from cmgl_utils.data.outcome_leakage import reject_outcome_copies
from cmgl_utils.data.score_outcomes import ScoreOutcome, Survival
from cmgl_utils.data.splits import INNER_FOLD_COUNT, make_inner_folds
from cmgl_utils.data.studies import get_studies
from cmgl_utils.exceptions import IncompleteWarning, ParameterError
from cmgl_utils.models.estimator import Estimator, InputRequirements, TrainingData
from cmgl_utils.models.outcomes.covariate_model import TOLERANCE, CovariateTerms
from cmgl_utils.models.plus.solvers import fit_penalised_likelihood
from cmgl_utils.models.plus.stacking import predict_out_of_fold
from cmgl_utils.models.shared_results import SharedResults

POOLED = ""  # the key of the calibration for a patient of no training study
_MIN_STUDY_SIZE = 10  # a smaller study has no calibration of its own


class ScoreModel(Estimator):
    """A model whose score is a sum of contributions: one from each omic and each covariate.

    A subclass that reads omics sets `reads_omics`, and defines `_fit_omics` and `_predict_omics`.
    """

    outcome: ScoreOutcome
    requirements = InputRequirements(balances_missingness=False)
    reads_omics: ClassVar[bool] = False
    covariates: str | Sequence[str] | None
    covariates_: CovariateEncoder
    covariate_weights_: np.ndarray
    about_: dict[str, Any]

    def fit(self, cohort: Cohort, *, shared: SharedResults | None = None) -> Self:
        """Train the model.

        Args:
            cohort: the training patients. Those whose outcome is unknown are ignored. If it has a
                study column, each study has its own baseline.
            shared: a dictionary that caches intermediate results across fits to `cohort`.

        Returns:
            The fitted model.

        Raises:
            ParameterError: if a covariate is not a clinical column, or is an outcome.
            DataError: if there are too few events or patients, the target is constant, or an omic
                feature is a copy of an outcome.
        """
        if isinstance(cohort, Cohort):
            targets = self.outcome.get_targets(cohort)
            self.outcome.require_variation(targets, cohort.name)
            self._reject_outcome_inputs(cohort, targets.index)
        return super().fit(cohort, shared=shared if self.reads_omics else None)

    def _reject_outcome_inputs(self, cohort: Cohort, patients: pd.Index) -> None:
        outcome_columns = set(self.outcome.find_columns(cohort).values())
        if isinstance(self.outcome, Survival):
            endpoints = list_endpoints(cohort.clinical)
            outcome_columns |= {f"{e}_{part}" for e in endpoints for part in ("time", "event")}
        for name in list_names(self.covariates):
            if find_column(cohort, name) in outcome_columns:
                raise ParameterError(f"covariates has {name!r}, which is an outcome. Remove it.")
        if self.reads_omics:
            outcomes = cohort.clinical.loc[patients, sorted(outcome_columns)]
            reject_outcome_copies(cohort, outcomes.astype(float))

    def _prepare_data(self, cohort: Cohort) -> tuple[np.ndarray, InputPipeline, TrainingData]:
        if not self.reads_omics:  # preprocessing them would take most of the time
            cohort = cohort.replace(omics={"none": pd.DataFrame(0.0, cohort.patients, ["none"])})
        return super()._prepare_data(cohort)

    def _fit_data(self, training: TrainingData) -> None:
        cohort, y = training.cohort, training.y
        self.covariates_ = CovariateEncoder.fit(cohort, self.covariates)
        terms = self._make_terms(cohort, check=False)
        folds = make_inner_folds(training.strata, training.groups, INNER_FOLD_COUNT, training.seed)
        # The tolerances of the solvers assume a continuous target of unit variance.
        unit = np.sqrt(self.outcome.likelihood(y).estimate_dispersion(np.zeros(len(y))))
        y = np.column_stack([y[:, 0] / unit, y[:, 1:]])
        variances = self._get_covariate_variances(terms, y)
        by_omic = self._fit_omics(replace(training, y=y), folds, terms.x, variances, unit)
        offset = np.nansum(by_omic, axis=1)

        def fit_model(rows: np.ndarray) -> np.ndarray:
            data = (self.outcome.likelihood(y[rows]), terms.x[rows], variances, offset[rows])
            return fit_penalised_likelihood(*data, TOLERANCE)

        weights, by_covariate = predict_out_of_fold(
            fit_model, lambda weights, rows: terms.split_scores(weights)[rows], folds
        )
        self.covariate_weights_ = unit * weights
        contributions = unit * np.hstack([by_omic, by_covariate])
        self.about_ = {"cohort": cohort.title, "patients": len(cohort)}
        self._calibrate_scores(self.outcome.get_targets(cohort), contributions)

    def _make_terms(self, cohort: Cohort, check: bool) -> CovariateTerms:
        encoded = self.covariates_.transform(cohort, check)
        return CovariateTerms.from_encoded(self.covariates_, encoded)

    def _get_covariate_variances(self, terms: CovariateTerms, y: np.ndarray) -> np.ndarray:
        return terms.estimate_variances(self.outcome.likelihood(y))

    def _fit_omics(
        self,
        training: TrainingData,
        folds: list[np.ndarray],
        covariates: np.ndarray,
        variances: np.ndarray,
        unit: float,
    ) -> np.ndarray:
        """Fit the omics' part of the score.

        Args:
            training: the patients, with a continuous target divided by `unit`.
            folds: the holdout mask of each inner fold.
            covariates: patients × covariate terms.
            variances: the prior variance of each term's weight.
            unit: the factor by which `_predict_omics` must multiply the fitted scores.

        Returns:
            Patients × omics: the out-of-fold contributions, and NaN for an absent omic.
        """
        return np.empty((len(covariates), 0))

    def _predict_omics(self, cohort: Cohort, check: bool) -> pd.DataFrame:
        """Return patients × omics: the contributions, and NaN for an omic that is not used."""
        return pd.DataFrame(index=cohort.patients)

    def _calibrate_scores(self, targets: pd.DataFrame, contributions: np.ndarray) -> None:
        raise NotImplementedError

    def _export_calibration(self) -> dict[str, Any]:
        raise NotImplementedError

    def _import_calibration(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def compute_contributions(self, cohort: Cohort, *, check: bool = True) -> pd.DataFrame:
        """Split each patient's score into its additive parts.

        Args:
            cohort: the patients.
            check: raise `DataError` if `cohort` is incompatible with the training data.

        Returns:
            Patients × the omics and then the covariates; missing where the patient lacks one.
        """
        self._require_cohort(cohort)
        by_covariate = self._make_terms(cohort, check).split_scores(self.covariate_weights_)
        table = pd.DataFrame(by_covariate, cohort.patients, self.covariates_.names)
        table = pd.concat([self._predict_omics(cohort, check), table], axis=1)
        if check and table.shape[1] and len(blank := table.index[table.isna().all(axis=1)]):
            warnings.warn(
                f"{cohort.name}: {len(blank)} patients, such as {blank[0]!r}, have no usable omic "
                "or covariate. Their prediction is the training average.",
                IncompleteWarning,
                stacklevel=2,
            )
        return table

    def _get_study_keys(self, cohort: Cohort, known: Mapping[str, Any]) -> pd.Series:
        """Return each patient's study if it is in `known`, and otherwise `POOLED`."""
        if (studies := get_studies(cohort)) is None:
            return pd.Series(POOLED, cohort.patients)
        return studies.where(studies.isin(list(known)), POOLED)


def list_study_rows(targets: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the row indices of all patients under `POOLED`, and of each large enough study."""
    studies = targets.groupby("study").indices if targets["study"].nunique() > 1 else {}
    large = {str(name): rows for name, rows in studies.items() if len(rows) >= _MIN_STUDY_SIZE}
    return large | {POOLED: np.arange(len(targets))}
