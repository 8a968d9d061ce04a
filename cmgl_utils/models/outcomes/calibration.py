"""Convert scores to survival probabilities and to prediction intervals. Fitted out of fold."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cmgl_utils.models.conformal import compute_cutoffs, get_cutoffs

_MAX_KNOTS = 60
_EVENTS_PER_KNOT = 3  # so that the knots do not list the patients' event times
_MAX_LOG_HAZARD = 50.0


@dataclass(frozen=True)
class BaselineHazard:
    """Breslow's cumulative hazard at a score of 0, linear between knots.

    Attributes:
        times: the knots in days, from 0 to the end of follow-up.
        hazards: the cumulative hazard at each.
    """

    times: list[float]
    hazards: list[float]

    @classmethod
    def fit(cls, time: np.ndarray, event: np.ndarray, scores: np.ndarray) -> Self:
        """Estimate the hazard from each patient's `time`, `event` and log relative hazard."""
        order = np.argsort(time)
        time, event = time[order], event[order]
        risks = np.exp(scores[order].clip(-_MAX_LOG_HAZARD, _MAX_LOG_HAZARD))
        steps = np.cumsum(event / np.cumsum(risks[::-1])[::-1][np.searchsorted(time, time)])
        knot_count = int(np.clip(event.sum() // _EVENTS_PER_KNOT, 1, _MAX_KNOTS))
        # Each knot lies between two events, where the step function is closest to its trend.
        edges = np.unique(np.append(time[event > 0], time[-1]))
        middles = (edges[1:] + edges[:-1]) / 2
        indices = np.linspace(0, len(middles), knot_count + 1).astype(int)[1:] - 1
        knots = np.unique(np.append(middles[indices] if len(middles) else [], time[-1] or 1.0))
        hazards = steps[np.searchsorted(time, knots, side="right") - 1]
        return cls([0.0, *knots.tolist()], [0.0, *hazards.tolist()])

    def predict_survival(self, scores: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return `scores` × `times` probabilities. After the last knot, the hazard is its mean."""
        late = (times - self.times[-1]).clip(0) * self.hazards[-1] / self.times[-1]
        risks = np.exp(scores.clip(-_MAX_LOG_HAZARD, _MAX_LOG_HAZARD))
        return np.exp(-np.outer(risks, np.interp(times, self.times, self.hazards) + late))


@dataclass(frozen=True)
class ConformalIntervals:
    """Conformal intervals from absolute residuals, widened for the inputs that a patient lacks.

    Attributes:
        variance: the residual variance.
        covariance: that of the inputs' contributions to the score.
        cutoffs: the table of `compute_cutoffs`, for exp(-|normalised residual|).
    """

    variance: float
    covariance: list[list[float]]
    cutoffs: list[float]

    @classmethod
    def fit(cls, residuals: np.ndarray, contributions: np.ndarray) -> Self:
        """Fit to out-of-fold `residuals`, and `contributions` that are NaN for an absent input."""
        is_present = ~np.isnan(contributions)
        scaled = np.nan_to_num(contributions) / np.sqrt(is_present.sum(axis=0).clip(1))
        is_fullest = is_present.sum(axis=1) >= np.median(is_present.sum(axis=1))
        variance = max(float(np.mean(np.square(residuals[is_fullest]))), 1e-100)
        unfitted = cls(variance, (scaled.T @ scaled).tolist(), [])
        scores = np.exp(-np.abs(residuals) / unfitted._compute_scales(contributions))
        return cls(variance, unfitted.covariance, compute_cutoffs(scores).tolist())

    def get_half_widths(self, contributions: np.ndarray, coverage: float) -> np.ndarray:
        """Return each patient's half-width; infinite if too few patients calibrate `coverage`."""
        cutoff = get_cutoffs(np.array([self.cutoffs]), coverage).item()
        return self._compute_scales(contributions) * (-math.log(cutoff) if cutoff else np.inf)

    def _compute_scales(self, contributions: np.ndarray) -> np.ndarray:
        is_absent = np.isnan(contributions)
        input_count = is_absent.shape[1]  # 0 for a model of the intercept alone
        covariance = np.reshape(self.covariance, (input_count, input_count))
        missing_variance = (is_absent @ covariance * is_absent).sum(axis=1)
        return np.sqrt(self.variance + missing_variance.clip(0))
