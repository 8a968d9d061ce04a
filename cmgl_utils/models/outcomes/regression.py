"""The base class of the models of a continuous value."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.score_outcomes import INTERVAL_COVERAGE, Regression
from cmgl_utils.models.outcomes.base import POOLED, ScoreModel, list_study_rows
from cmgl_utils.models.outcomes.calibration import ConformalIntervals

_WITHIN_STUDIES = "within studies"


class RegressionModel(ScoreModel):
    """A linear model of a continuous value. Its prediction is the score plus an intercept."""

    target: str
    intercepts_: dict[str, float]
    intervals_: dict[str, ConformalIntervals]  # for a known study, and under `POOLED`

    @property
    def outcome(self) -> Regression:  # type: ignore[override]
        return Regression(self.target)

    def predict(self, cohort: Cohort, *, check: bool = True) -> pd.Series:
        """Predict each patient's value.

        Args:
            cohort: the patients. One of a training study gets its intercept.
            check: raise `DataError` if `cohort` is incompatible with the training data.

        Returns:
            The predictions. A patient with no usable omic or covariate gets the training average,
            with an `IncompleteWarning`.
        """
        return self.predict_outputs(cohort, check=check)["prediction"].rename(self.target)

    def predict_interval(
        self, cohort: Cohort, coverage: float = 0.9, *, check: bool = True
    ) -> pd.DataFrame:
        """Compute conformal prediction intervals, which are wider where an input is missing.

        Args:
            cohort: the patients.
            coverage: the approximate rate at which an interval contains the true value.
            check: raise `DataError` if `cohort` is incompatible with the training data.

        Returns:
            The columns `lower` and `upper`. They are infinite if the model has too few training
            patients to calibrate `coverage`.
        """
        return self._predict_table(cohort, coverage, check)[["lower", "upper"]]

    def predict_outputs(self, cohort: Cohort, *, check: bool = True) -> pd.DataFrame:
        """Return the outputs of `Regression` for `cohort`; `check` validates it."""
        return self._predict_table(cohort, INTERVAL_COVERAGE, check)

    def score(self, cohort: Cohort) -> float:
        """Return R² on the patients of `cohort` whose target is known."""
        targets = self.outcome.get_targets(cohort)
        outputs = self.predict_outputs(cohort).loc[targets.index]
        return self.outcome.compute_metrics(targets, outputs)["r_squared"]

    def _predict_table(self, cohort: Cohort, coverage: float, check: bool) -> pd.DataFrame:
        contributions = self.compute_contributions(cohort, check=check)
        keys = self._get_study_keys(cohort, self.intercepts_)
        values = contributions.sum(axis=1) + keys.map(self.intercepts_)
        pooled, within = (
            self.intervals_[key].get_half_widths(contributions.to_numpy(float), coverage)
            for key in (POOLED, _WITHIN_STUDIES)
        )
        margin = np.where(keys == POOLED, pooled, within)
        return pd.DataFrame(
            {"prediction": values, "lower": values - margin, "upper": values + margin}
        )

    def _calibrate_scores(self, targets: pd.DataFrame, contributions: np.ndarray) -> None:
        residuals = targets["value"].to_numpy() - np.nansum(contributions, axis=1)
        studies = list_study_rows(targets)
        self.intercepts_ = {key: float(residuals[rows].mean()) for key, rows in studies.items()}
        pooled = self.intercepts_[POOLED]
        own = targets["study"].map(self.intercepts_).fillna(pooled).to_numpy()
        self.intervals_ = {
            key: ConformalIntervals.fit(residuals - intercepts, contributions)
            for key, intercepts in {POOLED: pooled, _WITHIN_STUDIES: own}.items()
        }

    def _export_calibration(self) -> dict[str, Any]:
        intervals = {key: asdict(value) for key, value in self.intervals_.items()}
        return {"intercepts": self.intercepts_, "intervals": intervals}

    def _import_calibration(self, state: dict[str, Any]) -> None:
        self.intercepts_ = state["intercepts"]
        self.intervals_ = {k: ConformalIntervals(**v) for k, v in state["intervals"].items()}
