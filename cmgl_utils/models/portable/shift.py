"""A simulated change of platform."""

import numpy as np

# At a `magnitude` of 1:
_LOG_SLOPE_SD = 0.3  # SD of the log of each feature's sensitivity
_OFFSET_SD = 0.5  # SD of each feature's offset, relative to the SD of the feature means
_HANDLING_SCALE = 0.75  # of an added within-class residual, which models tissue handling


def simulate_platform_shift(
    centred: np.ndarray,
    feature_means: np.ndarray,
    y: np.ndarray,
    magnitude: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Simulate a different laboratory's measurement of each profile.

    Args:
        centred: patients × features, minus `feature_means`.
        feature_means: the training mean of each feature.
        y: the class indices.
        magnitude: the scale of all three components of the shift; 0 for no shift.
        rng: the random generator.

    Returns:
        The shifted profiles, centred as `centred` is.
    """
    class_means = np.stack([centred[y == label].mean(axis=0) for label in np.unique(y)])
    residuals = centred - class_means[np.unique(y, return_inverse=True)[1]]
    slopes = np.exp(magnitude * _LOG_SLOPE_SD * rng.standard_normal(centred.shape, np.float32))
    offset_sd = _OFFSET_SD * float(feature_means.std())
    offsets = offset_sd * rng.standard_normal(centred.shape, np.float32)
    return slopes * centred + magnitude * (offsets + _HANDLING_SCALE * rng.permutation(residuals))
