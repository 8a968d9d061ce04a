"""The outcomes that a model predicts by one score per patient: survival, and a continuous value."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from cmgl_utils.data import survival_metrics
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.covariates import require_column
from cmgl_utils.data.endpoints import list_endpoints
from cmgl_utils.data.likelihoods import CoxLikelihood, GaussianLikelihood, Likelihood
from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.data.outcomes import Outcome
from cmgl_utils.data.studies import get_studies
from cmgl_utils.exceptions import DataError, ParameterError

if TYPE_CHECKING:
    from torch import Tensor

MIN_STRATUM_SIZE = 10  # with a smaller stratum, splits are not stratified
INTERVAL_COVERAGE = 0.9  # of the prediction intervals that cross-validation scores
_QUANTILE_COUNT = 4  # the strata of a continuous target


class ScoreOutcome(Outcome):
    """An outcome in clinical columns. Targets are a table whose last column is `study`."""

    likelihood: ClassVar[type[Likelihood]]
    output_names: ClassVar[tuple[str, ...]]
    chance_discrimination: ClassVar[float]

    @abstractmethod
    def find_columns(self, cohort: Cohort) -> dict[str, str]:
        """Return the clinical column of `cohort` behind each column of the targets."""

    @abstractmethod
    def require_variation(self, targets: pd.DataFrame, cohort_name: str) -> None:
        """Raise `DataError` if no model can be fitted to `targets`."""

    @abstractmethod
    def compute_discrimination(self, targets: pd.DataFrame, scores: pd.Series) -> float:
        """Return the first metric: how well `scores` order the patients of each study."""

    @abstractmethod
    def _get_levels(self, targets: pd.DataFrame) -> pd.Series:
        """Return the strata of `targets`, whatever their sizes."""

    def get_targets(self, cohort: Cohort) -> pd.DataFrame:
        columns = self.find_columns(cohort)
        table = cohort.clinical[list(columns.values())].set_axis(list(columns), axis=1)
        studies = get_studies(cohort)
        table = table.astype(float).replace([np.inf, -np.inf], np.nan).dropna()
        if table.empty:
            self.require_variation(table, cohort.name)
        return table.assign(study="" if studies is None else studies[table.index])

    def mask_targets(self, cohort: Cohort, patients: pd.Index) -> Cohort:
        clinical = cohort.clinical.copy()
        for name in self.find_columns(cohort).values():
            clinical[name] = clinical[name].astype(float).mask(cohort.patients.isin(patients))
        return cohort.replace(clinical=clinical)

    def get_strata(self, targets: pd.DataFrame) -> pd.Series:
        levels = self._get_levels(targets)
        if levels.value_counts().min() >= MIN_STRATUM_SIZE:
            return levels
        return pd.Series("all patients", targets.index)

    def encode_targets(self, targets: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        y = targets.assign(study=pd.factorize(targets["study"], sort=True)[0]).to_numpy(float)
        return np.array(self.output_names), y

    def score_features(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the score statistic of each column of `x`, which must be centred."""
        _, residuals, weights = self.likelihood(y).evaluate(np.zeros(len(y)))
        return compute_score_statistics(x, residuals, weights)

    def compute_loss(self, scores: Tensor, y: Tensor, reduction: str = "mean") -> Tensor:
        """Compute the loss. A likelihood has no term per patient, so each patient gets its mean."""
        import torch  # splitting a cohort needs no PyTorch

        likelihood, losses = self.likelihood(y.numpy()), []
        for variant in scores[:, 0].reshape(-1, len(y)):
            loss, residuals, _ = likelihood.evaluate(variant.detach().numpy())
            # Its value is `loss`, and its gradient is that of the likelihood.
            losses.append(
                loss - (variant - variant.detach()).double() @ torch.from_numpy(residuals)
            )
        means = torch.stack(losses) / len(y)
        return means.mean() if reduction == "mean" else means[:, None].expand(-1, len(y))

    def tabulate_predictions(
        self, targets: pd.DataFrame, predictions: pd.DataFrame
    ) -> pd.DataFrame:
        return targets.drop(columns="study").join(predictions)


@dataclass(frozen=True)
class Survival(ScoreOutcome):
    """The right-censored time to an event, in the columns `<endpoint>_time` and `_event`.

    The outputs are `risk`, the log relative hazard, and the survival probability at each of
    `survival_metrics.TIME_GRID`. The strata separate events from censored patients.
    """

    endpoint: str = "os"
    likelihood = CoxLikelihood
    metric_names = ("c_index", "integrated_brier", "calibration_slope")
    output_names = ("risk", *survival_metrics.SURVIVAL_COLUMNS)
    chance_discrimination = 0.5
    MIN_EVENTS = 5

    def find_columns(self, cohort: Cohort) -> dict[str, str]:
        name = normalise_column_name(self.endpoint)
        if f"{name}_time_unknown_unit" in cohort.clinical:
            raise DataError(
                f"{cohort.name}: the times of endpoint {name!r} may be days, months or years. Set "
                "time_unit."
            )
        if not {f"{name}_time", f"{name}_event"} <= set(cohort.clinical):
            raise DataError(
                f"{cohort.name} has no endpoint {self.endpoint!r}; it has "
                f"{list_endpoints(cohort.clinical) or 'none'}. An endpoint needs the clinical "
                f"columns `{name}_time` and `{name}_event`."
            )
        return {"time": f"{name}_time", "event": f"{name}_event"}

    def require_variation(self, targets: pd.DataFrame, cohort_name: str) -> None:
        if (event_count := int(targets["event"].sum())) < self.MIN_EVENTS:
            raise DataError(
                f"{cohort_name}: too few events. Endpoint {self.endpoint!r} has {event_count} "
                f"among {len(targets)} patients, and a Cox model needs "
                f"{self.MIN_EVENTS}. Add patients or follow-up, or check that 1 marks an event."
            )
        if targets["time"].nunique() < 2:
            raise DataError(f"{cohort_name}: the time of endpoint {self.endpoint!r} is constant.")

    def compute_discrimination(self, targets: pd.DataFrame, scores: pd.Series) -> float:
        return survival_metrics.compute_c_index(targets, scores)

    def compute_metrics(self, targets: pd.DataFrame, predictions: pd.DataFrame) -> dict[str, float]:
        values = [
            self.compute_discrimination(targets, predictions["risk"]),
            survival_metrics.compute_integrated_brier(targets, predictions),
            survival_metrics.compute_calibration_slope(
                self.encode_targets(targets)[1], predictions["risk"].to_numpy()
            ),
        ]
        return dict(zip(self.metric_names, values, strict=True))

    def _get_levels(self, targets: pd.DataFrame) -> pd.Series:
        return targets["event"].map({0: "censored", 1: "event"})


@dataclass(frozen=True)
class Regression(ScoreOutcome):
    """The numeric clinical column `target`.

    The outputs are the `prediction`, and the `lower` and `upper` ends of its 90% interval. The
    strata are quartiles.
    """

    target: str
    likelihood = GaussianLikelihood
    metric_names = ("pearson_r", "r_squared", "rmse", "coverage")
    output_names = ("prediction", "lower", "upper")
    chance_discrimination = 0.0
    MIN_PATIENTS = 10

    def find_columns(self, cohort: Cohort) -> dict[str, str]:
        if not isinstance(self.target, str):
            raise ParameterError(f"target must name a clinical column, got {self.target!r}.")
        column = cohort.clinical[name := require_column(cohort, self.target)].dropna()
        if (is_text := pd.to_numeric(column, errors="coerce").isna()).any():
            raise DataError(
                f"{cohort.name}: the target {name!r} is not numeric: patient {is_text.idxmax()!r} "
                f"has {column[is_text].iloc[0]!r}. To predict categories, use it as the label of "
                "CMGL."
            )
        return {"value": name}

    def require_variation(self, targets: pd.DataFrame, cohort_name: str) -> None:
        if len(targets) < self.MIN_PATIENTS:
            raise DataError(
                f"{cohort_name}: too few patients. {len(targets)} patients have a value "
                f"of {self.target!r}, and a model needs {self.MIN_PATIENTS}."
            )
        if (targets.groupby("study")["value"].nunique() < 2).all():
            scope = " within each study" * (targets["value"].nunique() > 1)
            raise DataError(
                f"{cohort_name}: the target {self.target!r} is constant{scope}, so there is "
                "nothing to predict."
            )

    def compute_discrimination(self, targets: pd.DataFrame, scores: pd.Series) -> float:
        """Return Pearson's r within studies; 0 if the scores or the values are constant."""
        pair = targets[["value"]].assign(score=scores)
        by_study = pair.groupby(targets["study"])
        if by_study.nunique().max().min() < 2:
            return 0.0
        return float(np.corrcoef((pair - by_study.transform("mean")).T)[0, 1])

    def compute_metrics(self, targets: pd.DataFrame, predictions: pd.DataFrame) -> dict[str, float]:
        actual, predicted = targets["value"], predictions["prediction"]
        error = np.mean((actual - predicted) ** 2)
        values = [
            self.compute_discrimination(targets, predicted),
            1 - error / (actual.var(ddof=0) or np.nan),
            np.sqrt(error),
            actual.between(predictions["lower"], predictions["upper"]).mean(),
        ]
        return dict(zip(self.metric_names, map(float, values), strict=True))

    def _get_levels(self, targets: pd.DataFrame) -> pd.Series:
        ranks = targets["value"].rank(method="first") - 1
        return (ranks * _QUANTILE_COUNT // max(1, len(ranks))).astype(int)


def compute_score_statistics(
    x: np.ndarray, residuals: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return each centred column's chi-squared score statistic, given a model's derivatives."""
    information = np.einsum("i,ij,ij->j", weights.astype(x.dtype), x, x)
    return np.square(residuals.astype(x.dtype) @ x) / (information + 1e-6)
