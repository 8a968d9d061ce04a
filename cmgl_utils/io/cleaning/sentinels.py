"""Replace numeric codes for a missing value, such as -999, with NaN."""

import numpy as np
import pandas as pd

_MAGNITUDES = np.array([99, 999, 9999, 99999, 999999, 9999999, 999.9, 999.99, 8888])
SENTINELS = np.array([*_MAGNITUDES, *-_MAGNITUDES, -99.9, -99.99, -666, -777, -888, -998])
_MAX_LOG_VALUE = 50
# A sentinel must be this many times larger in magnitude than every other value of its sign.
_LOG_SCALE_RATIO, _CLINICAL_RATIO, _LINEAR_SCALE_RATIO = 2, 3, 9
_MIN_REFERENCE_COUNT = 5  # other values needed to judge a positive code within one column


def mask_omic_sentinels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replace the sentinels that lie far outside the other values of an omic.

    Args:
        values: patients × features. It is not modified.

    Returns:
        The values with NaN for each sentinel, and a 1-D array of the replaced values.
    """
    is_code = (values >= _MAGNITUDES.min()) | (values <= -_MAGNITUDES.min())
    is_code[is_code] = np.isin(values[is_code], SENTINELS.astype(values.dtype))
    if not is_code.any():
        return values, np.empty(0)
    others = np.where(is_code, np.nan, values)
    low, high = np.fmin.reduce(others, axis=0), np.fmax.reduce(others, axis=0)
    is_fractional = (others > np.floor(others)).any(axis=0)
    table_high = np.fmax.reduce(high)
    is_log = is_fractional.any() and table_high <= _MAX_LOG_VALUE
    upper = table_high * (_LOG_SCALE_RATIO if is_log else _LINEAR_SCALE_RATIO)
    # Each feature of a panel has a separate scale. A count may far exceed its feature's others.
    has_scale = is_fractional & (np.isfinite(others).sum(axis=0) >= 2 * _MIN_REFERENCE_COUNT)
    upper = np.where(has_scale, np.fmin(upper, _LINEAR_SCALE_RATIO * high), upper)
    lower = _LOG_SCALE_RATIO * np.fmin.reduce(low, initial=0)
    is_code &= (values > upper) | (values < lower)
    return np.where(is_code, np.nan, values), values[is_code]


def mask_clinical_sentinels(
    column: pd.Series,
    source: str,
    notes: list[str],
    minimum: float = -np.inf,
    maximum: float = np.inf,
) -> pd.Series:
    """Replace the sentinels that lie far outside the other values of a clinical column.

    Args:
        column: numeric values by patient.
        source: the file name, for the note.
        notes: receives a note if any value is replaced.
        minimum: the smallest possible value, if it is known.
        maximum: the largest possible value, if it is known.

    Returns:
        The column with NaN for each sentinel and each infinity.
    """
    is_infinite = column.isin([-np.inf, np.inf])
    is_code = column.isin(SENTINELS) | is_infinite
    others = column[~is_code].dropna()
    upper = _CLINICAL_RATIO * others.max() if len(others) >= _MIN_REFERENCE_COUNT else np.inf
    if len(others) and (column[is_code] > _LOG_SCALE_RATIO * others.max()).sum() > 1:
        upper = min(upper, max(_LOG_SCALE_RATIO * others.max(), 999))  # a repeated 9999
    lower = _CLINICAL_RATIO * others.to_numpy().min(initial=0)
    is_code &= (column > min(upper, maximum)) | (column < max(lower, minimum)) | is_infinite
    if is_code.any():
        notes.append(f"{source}, column {column.name!r}: {describe_sentinels(column[is_code])}")
    return column.mask(is_code)


def describe_sentinels(replaced: np.ndarray | pd.Series) -> str:
    """Return the text of a note about the `replaced` values."""
    codes = ", ".join(f"{code:.7g}" for code in np.unique(replaced))
    return f"read {len(replaced)} values of {codes} as missing, being far outside the other values"
