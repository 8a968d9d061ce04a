"""The base class of the survival models."""

import warnings
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_any_real_numeric_dtype

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.score_outcomes import Survival
from cmgl_utils.data.survival_metrics import TIME_GRID, compute_c_index
from cmgl_utils.exceptions import ExtrapolationWarning, ParameterError
from cmgl_utils.models.outcomes.base import POOLED, ScoreModel, list_study_rows
from cmgl_utils.models.outcomes.calibration import BaselineHazard


class CoxModel(ScoreModel):
    """A proportional hazards model. Its score is the log relative hazard."""

    endpoint: str
    baselines_: dict[str, BaselineHazard]

    @property
    def outcome(self) -> Survival:  # type: ignore[override]
        return Survival(self.endpoint)

    @property
    def choices_(self) -> dict[str, float]:
        """The tertiles of the training patients' out-of-fold risk, which bound the risk groups."""
        return dict(
            zip(("lower_tertile", "upper_tertile"), self.about_["risk tertiles"], strict=True)
        )

    @property
    def follow_up_(self) -> float:
        """The longest follow-up of a training patient, in days."""
        return self.baselines_[POOLED].times[-1]

    def predict(self, cohort: Cohort, *, check: bool = True) -> pd.Series:
        """Predict each patient's risk.

        Args:
            cohort: the patients.
            check: raise `DataError` if `cohort` is incompatible with the training data.

        Returns:
            The log relative hazard, where higher is worse and 0 is about the training average.
            A patient with no usable omic or covariate gets 0, with an `IncompleteWarning`.
        """
        return self.compute_contributions(cohort, check=check).sum(axis=1).rename("risk")

    def predict_survival(
        self, cohort: Cohort, times: ArrayLike, *, check: bool = True
    ) -> pd.DataFrame:
        """Predict the probability of being free of the event.

        A patient of a training study gets its baseline hazard, and any other the pooled one.

        Args:
            cohort: the patients.
            times: the times in days. After the training follow-up, the mean hazard is assumed to
                continue, with an `ExtrapolationWarning`.
            check: raise `DataError` if `cohort` is incompatible with the training data.

        Returns:
            Patients × `times`.
        """
        columns = pd.Index(np.atleast_1d(times).ravel())
        if not (is_any_real_numeric_dtype(columns) and np.all((columns >= 0) & (columns < np.inf))):
            raise ParameterError(f"times must be days of 0 or more, such as [365]; got {times!r}.")
        risk = self.predict(cohort, check=check)
        if check and columns.max() > self.follow_up_:
            warnings.warn(
                f"times has {columns.max():g} days, but the training patients were followed for at "
                f"most {self.follow_up_:g}. Their mean hazard is assumed to continue.",
                ExtrapolationWarning,
                stacklevel=2,
            )
        curves = self._compute_curves(cohort, risk, columns.to_numpy(float))
        return pd.DataFrame(curves, cohort.patients, columns)

    def predict_outputs(self, cohort: Cohort, *, check: bool = True) -> pd.DataFrame:
        """Return the outputs of `Survival` for `cohort`; `check` validates it."""
        risk = self.predict(cohort, check=check)
        values = np.column_stack([risk, self._compute_curves(cohort, risk, TIME_GRID)])
        return pd.DataFrame(values, cohort.patients, list(Survival.output_names))

    def score(self, cohort: Cohort) -> float:
        """Return Harrell's C on the patients of `cohort` whose outcome is known."""
        return compute_c_index(self.outcome.get_targets(cohort), self.predict(cohort))

    def _compute_curves(self, cohort: Cohort, risk: pd.Series, times: np.ndarray) -> np.ndarray:
        keys, curves = (
            self._get_study_keys(cohort, self.baselines_),
            np.empty((len(risk), len(times))),
        )
        for key, rows in keys.groupby(keys).indices.items():
            curves[rows] = self.baselines_[str(key)].predict_survival(risk.to_numpy()[rows], times)
        return curves

    def _calibrate_scores(self, targets: pd.DataFrame, contributions: np.ndarray) -> None:
        time, event = targets["time"].to_numpy(), targets["event"].to_numpy()
        scores = np.nansum(contributions, axis=1)
        self.baselines_ = {
            key: BaselineHazard.fit(time[rows], event[rows], scores[rows])
            for key, rows in list_study_rows(targets).items()
            if event[rows].sum() >= Survival.MIN_EVENTS
        }
        tertiles = np.quantile(scores, [1 / 3, 2 / 3]).tolist()
        self.about_ |= {"events": int(event.sum()), "risk tertiles": tertiles}

    def _export_calibration(self) -> dict[str, Any]:
        return {key: asdict(baseline) for key, baseline in self.baselines_.items()}

    def _import_calibration(self, state: dict[str, Any]) -> None:
        self.baselines_ = {key: BaselineHazard(**fields) for key, fields in state.items()}
