"""Metrics of predicted survival. `targets` has the columns `time` (days), `event` and `study`."""

import numpy as np
import pandas as pd
from scipy import optimize, stats

from cmgl_utils.data.endpoints import DAYS_PER_YEAR
from cmgl_utils.data.likelihoods import CoxLikelihood

# The times at which cross-validation stores each survival curve: 1 day to 40 years.
TIME_GRID = np.unique(np.round(DAYS_PER_YEAR * 2 ** np.arange(-9, 5.5, 1 / 3)))
SURVIVAL_COLUMNS = [f"survival at day {time:.0f}" for time in TIME_GRID]
BRIER_HORIZON = 5 * DAYS_PER_YEAR
_FOLLOW_UP_QUANTILE = 0.9  # few patients are at risk later, so censoring weights are unstable
_BRIER_STEP_COUNT = 50


def compute_c_index(targets: pd.DataFrame, risk: pd.Series) -> float:
    """Return Harrell's C of `risk` within studies, weighted by events; NaN if no pair compares."""
    from lifelines.utils import concordance_index  # slow to import

    values, weights = [], []
    for _, study in targets.groupby("study"):
        time, is_event = study["time"], study["event"] > 0
        first = time[is_event].min()
        if ((time > first) | ((time == first) & ~is_event)).any():
            values.append(concordance_index(time, -risk[study.index], is_event))
            weights.append(is_event.sum())
    return float(np.average(values, weights=weights)) if values else np.nan


def interpolate_survival(predictions: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    """Return patients × `times`, linearly interpolated from the `SURVIVAL_COLUMNS`."""
    curves = np.column_stack([np.ones(len(predictions)), predictions[SURVIVAL_COLUMNS]])
    grid = np.append(0, TIME_GRID)
    return curves @ np.stack([np.interp(times, grid, row) for row in np.eye(len(grid))])


def compute_censoring_weights(targets: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    """Return patients × `times` inverse probability of censoring weights (Graf et al. 1999).

    A patient who was censored by a time has a weight of 0 at it.
    """
    time, is_event = targets["time"].to_numpy(), targets["event"].to_numpy() > 0
    follow_up = stats.ecdf(stats.CensoredData.right_censored(time, is_event)).sf
    until_event = is_event / follow_up.evaluate(np.nextafter(time, -np.inf)).clip(1e-6)
    until_horizon = 1 / follow_up.evaluate(times).clip(1e-6)
    return np.where(time[:, None] > times, until_horizon, until_event[:, None])


def get_last_horizon(targets: pd.DataFrame) -> float:
    """Return the latest time at which `targets` can assess a prediction."""
    return float(targets["time"].quantile(_FOLLOW_UP_QUANTILE))


def compute_integrated_brier(targets: pd.DataFrame, predictions: pd.DataFrame) -> float:
    """Return the mean Brier score up to `BRIER_HORIZON`, or to the last horizon if earlier."""
    end = min(BRIER_HORIZON, get_last_horizon(targets))
    times = end * (np.arange(_BRIER_STEP_COUNT) + 0.5) / _BRIER_STEP_COUNT
    is_event_free = targets["time"].to_numpy()[:, None] > times
    errors = np.square(is_event_free - interpolate_survival(predictions, times))
    return float(np.mean(compute_censoring_weights(targets, times) * errors))


def compute_calibration_slope(y: np.ndarray, risk: np.ndarray) -> float:
    """Return the Cox coefficient of `risk` for the encoded targets `y`, from -10 to 10."""
    if not np.ptp(risk) or not y[:, 1].any():
        return np.nan
    likelihood = CoxLikelihood(y)
    result = optimize.minimize_scalar(
        lambda slope: likelihood.evaluate(slope * risk).loss, bounds=(-10, 10)
    )
    return float(result.x)
