"""Negative log-likelihoods of one score per patient, with their derivatives.

Adding a constant to the scores of one study changes neither of them, so no model needs an
intercept.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

_MIN_LOG_RISK = -300.0  # relative to the largest score; keeps every sum of risks positive


class Derivatives(NamedTuple):
    """A summed loss, and its derivatives in each patient's score."""

    loss: float
    residuals: np.ndarray  # the negative gradient
    weights: np.ndarray  # an upper bound on the diagonal of the Hessian


class Likelihood(ABC):
    """The likelihood of encoded targets `y`, whose last column is each patient's study index."""

    def __init__(self, y: np.ndarray) -> None:
        self.y = y

    @abstractmethod
    def evaluate(self, scores: np.ndarray) -> Derivatives:
        """Return the negative log-likelihood of `scores`, and its derivatives."""

    def estimate_dispersion(self, scores: np.ndarray) -> float:
        """Return the factor by which the loss must be divided to be a log-likelihood."""
        return 1.0


class GaussianLikelihood(Likelihood):
    """Half the squared error, with an intercept per study. The columns of `y` are value, study."""

    def __init__(self, y: np.ndarray) -> None:
        super().__init__(y)
        _, self._studies, self._sizes = np.unique(y[:, -1], return_inverse=True, return_counts=True)

    def evaluate(self, scores: np.ndarray) -> Derivatives:
        residuals = self.y[:, 0] - scores
        residuals -= (np.bincount(self._studies, residuals) / self._sizes)[self._studies]
        return Derivatives(residuals @ residuals / 2, residuals, np.ones(len(residuals)))

    def estimate_dispersion(self, scores: np.ndarray) -> float:
        """Return the residual variance."""
        return max(2 * self.evaluate(scores).loss / len(scores), 1e-30)


class CoxLikelihood(Likelihood):
    """Cox's partial likelihood, stratified by study, with Efron's correction for tied times.

    The columns of `y` are time, event and study. The residuals are the martingale residuals.
    """

    def __init__(self, y: np.ndarray) -> None:
        super().__init__(y)
        self._strata = [_RiskSets(y, rows) for rows in map(np.flatnonzero, _list_studies(y))]

    def evaluate(self, scores: np.ndarray) -> Derivatives:
        loss, expected = 0.0, np.zeros(len(scores))
        for stratum in self._strata:
            stratum_loss, expected[stratum.rows] = stratum.evaluate(scores[stratum.rows])
            loss += stratum_loss
        return Derivatives(loss, self.y[:, 1] - expected, expected)


class _RiskSets:
    """The patients of one stratum, sorted by time, and the risk set of each event."""

    def __init__(self, y: np.ndarray, rows: np.ndarray) -> None:
        self.rows = rows[np.argsort(y[rows, 0], kind="stable")]
        times = y[self.rows, 0]
        self.events = np.flatnonzero(y[self.rows, 1])
        self.starts = np.searchsorted(times, times[self.events])  # of each event's risk set
        self.past_counts = np.searchsorted(times[self.events], times, side="right")
        _, first, self.ties, sizes = np.unique(self.starts, True, True, True)
        self.fractions = (np.arange(len(self.events)) - first[self.ties]) / sizes[self.ties]

    def evaluate(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss of the sorted `scores`, and each patient's expected number of events."""
        scores = np.maximum(scores.astype(float) - scores.max(), _MIN_LOG_RISK)
        risks = np.exp(scores)
        tied_risks = np.bincount(self.ties, risks[self.events])[self.ties]
        totals = np.cumsum(risks[::-1])[::-1][self.starts] - self.fractions * tied_risks
        hazards = np.append(0, np.cumsum(1 / totals))[self.past_counts]
        hazards[self.events] -= np.bincount(self.ties, self.fractions / totals)[self.ties]
        return np.log(totals).sum() - scores[self.events].sum(), hazards * risks


def _list_studies(y: np.ndarray) -> np.ndarray:
    return y[:, -1] == np.unique(y[:, -1])[:, None]
