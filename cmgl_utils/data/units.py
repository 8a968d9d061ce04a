"""Detect count data, which needs a log transform."""

import numpy as np

_MAX_NON_COUNT = 100  # bounds percentages, logs, z-scores and typical copy numbers


def is_count_data(values: np.ndarray) -> bool:
    """Return whether `values`, patients × features, are counts or linear intensities.

    They are if a quarter of the patients have values above 100, and almost no value is below −1,
    which batch correction can leave. Log ratios, of which 30% or more are negative, never are. The
    rule counts patients, so no single cell or profile decides. With ten features or more a patient
    needs two distinct such values, since one may be a sentinel, such as 999.
    """
    maxima = np.fmax.reduce(values, axis=1)
    is_high = maxima > _MAX_NON_COUNT
    if is_high.any() and values.shape[1] >= 10:
        is_high = ((values > _MAX_NON_COUNT) & (values < maxima[:, None])).any(axis=1)
    if is_high.sum() < max(min(2, len(values)), len(values) / 4, 1):
        return False
    is_centred = (values < 0).sum() > 0.3 * np.isfinite(values).sum()
    return not is_centred and bool((values < -1).sum() <= max(1, values.size / 100))
