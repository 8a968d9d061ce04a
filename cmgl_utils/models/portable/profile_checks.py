"""Out-of-distribution checks of a single profile that tolerate a platform's feature offsets."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from cmgl_utils.models.plus.typicality import FEATURES_PER_AXIS

_MAX_COVARIATES, _FEATURES_PER_COVARIATE = 10, 8
_MAX_LIMIT = 0.57  # separates the same cancer on a microarray from another cancer
_RETAINED_FRACTION = 0.8  # of the correlation of the training patients' 5th percentile
_MIN_TRAINING_CORRELATION = 0.5  # below it, the mean profile does not characterise the cancer
MAX_DISPLACEMENT_AXES = 40
_SKIPPED_AXES = 3  # subtype and sample handling move a profile along the leading axes
_EXCESS_LIMIT, _WHITENED_EXCESS_LIMIT = 2.0, 0.3  # relative to the training variance per axis


def compute_baseline_correlation(
    x: Tensor, baseline: Tensor, weights: Tensor, axes: Tensor
) -> Tensor:
    """Compute each profile's partial correlation with the training mean profile.

    Args:
        x: patients × features, quantile-mapped.
        baseline: the training mean of each feature.
        weights: each feature's training standard deviation. Tissue-specific features vary most
            between tumours, whereas a platform moves all features alike.
        axes: features × principal axes. The leading ones are partialled out, so that a rare
            subtype scores as high as a common one.

    Returns:
        A correlation for each patient.
    """
    leading_axes = axes[:, : min(_MAX_COVARIATES, len(axes) // _FEATURES_PER_COVARIATE)]
    covariates = torch.cat([torch.ones_like(weights)[:, None], leading_axes], 1) * weights[:, None]
    # Double precision, so that a patient has the same flag alone or in a batch.
    basis = torch.linalg.qr(covariates.double())[0]
    profiles = (torch.cat([baseline[None], x]) * weights).double()
    residuals = normalize(profiles - profiles @ basis @ basis.T, dim=1)
    return (residuals[1:] @ residuals[0]).float()


def fit_axis_variances(centred: Tensor, axes: Tensor) -> Tensor:
    """Return the variance of `centred` on the `axes` that `detect_displacement` uses, 0-padded."""
    axis_count = min(MAX_DISPLACEMENT_AXES, len(axes) // FEATURES_PER_AXIS)
    variances = (centred @ axes[:, :axis_count]).square().mean(0)
    return pad(variances, (0, MAX_DISPLACEMENT_AXES - len(variances)))


def detect_displacement(centred: Tensor, axes: Tensor, variances: Tensor) -> Tensor:
    """Flag profiles that lie further along the minor principal axes than a platform explains.

    A platform's offsets are nearly independent between features, so they add equal variance to
    every axis, which the profile's residual measures. Another tissue moves co-expressed features
    together. The excess over the residual must be large both raw and after whitening; the second
    is small where the platform's offsets are small.

    Args:
        centred: patients × features, minus the training means.
        axes: features × principal axes.
        variances: the result of `fit_axis_variances`.

    Returns:
        A flag for each patient.
    """
    axis_count = int(variances.count_nonzero())
    if axis_count <= _SKIPPED_AXES:
        return torch.zeros(len(centred), dtype=torch.bool, device=centred.device)
    squares = (centred.double() @ axes[:, :axis_count].double()).square()
    residual = centred.double().square().sum(1) - squares.sum(1)
    offset_variance = residual / (len(axes) - axis_count)
    squares, variances = squares[:, _SKIPPED_AXES:], variances[_SKIPPED_AXES:axis_count]
    excess = squares.mean(1) - offset_variance
    whitened = (squares / (variances + offset_variance[:, None])).mean(1)
    return (excess > _EXCESS_LIMIT * variances.mean()) & (
        (whitened - 1) * offset_variance > _WHITENED_EXCESS_LIMIT * variances.mean()
    )


def select_limit(training_correlations: Tensor) -> float | None:
    """Return the out-of-distribution threshold for `training_correlations`, or `None` for none."""
    percentile = float(training_correlations.quantile(0.05))
    if percentile < _MIN_TRAINING_CORRELATION:
        return None
    return min(_MAX_LIMIT, _RETAINED_FRACTION * percentile)
