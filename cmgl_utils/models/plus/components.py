"""The principal components of one omic, in sample and out of fold."""

from dataclasses import dataclass

import numpy as np

from cmgl_utils.models.linear import compute_principal_axes, estimate_leading_axes

_MAX_BASIS_PATIENTS = 1024  # the basis spans at most this many; beyond it, the cost is linear
MAX_AXES = 80
_PATIENTS_PER_AXIS = 5  # so that the saved axes do not reconstruct any one patient


@dataclass
class PCABasis:
    """Profiles in an orthonormal basis with far fewer dimensions than features, and little loss."""

    axes: np.ndarray  # features × basis, by decreasing variance
    coordinates: np.ndarray  # patients × basis


def compute_basis_axes(x: np.ndarray) -> np.ndarray:
    """Return the principal axes of at most `_MAX_BASIS_PATIENTS` evenly spaced rows of `x`."""
    return compute_principal_axes(x[:: 1 + (len(x) - 1) // _MAX_BASIS_PATIENTS])


def fit_pca_basis(x: np.ndarray) -> PCABasis:
    """Return the principal axes of the profiles `x`, and their coordinates on those axes."""
    axes = compute_basis_axes(x)
    return PCABasis(axes, x @ axes)


@dataclass
class Components:
    """The inputs of the per-patient checks. The rows of a patient without the omic are zero."""

    axes: np.ndarray  # features × components
    in_sample: np.ndarray  # patients × components
    by_fold: list[np.ndarray]  # the same, on the axes fitted without each fold
    out_of_fold: np.ndarray  # each patient's components on the axes fitted without their fold
    squared_norms: np.ndarray  # one per profile


def fit_components(
    basis: PCABasis,
    folds: list[np.ndarray],
    is_observed: np.ndarray,
    simulated: np.ndarray | None,
    x: np.ndarray,
    max_axes: int = MAX_AXES,
) -> Components:
    """Fit the leading principal axes of one omic to all patients, and without each fold.

    Args:
        basis: the PCA basis of `x`.
        folds: a holdout mask over all patients for each fold.
        is_observed: a mask of the patients who have the omic.
        simulated: the profiles that replace `x` for held-out patients, or `None` to use `x`.
        x: the profiles of the patients in `is_observed`.
        max_axes: the maximum number of axes.

    Returns:
        The axes, and the components of all patients.
    """
    axis_count = max(1, min(max_axes, len(x) // _PATIENTS_PER_AXIS, basis.axes.shape[1]))
    points = np.zeros((len(is_observed), basis.axes.shape[1]), np.float32)
    points[is_observed] = basis.coordinates
    test_points, squared_norms = points, np.zeros(len(is_observed), np.float32)
    if simulated is not None:
        x, test_points = simulated, np.zeros_like(points)
        test_points[is_observed] = x @ basis.axes
    squared_norms[is_observed] = np.einsum("ij,ij->i", x, x)

    by_fold, out_of_fold = [], np.zeros((len(is_observed), axis_count), np.float32)
    for fold in folds:
        rotation = estimate_leading_axes(points[~fold], axis_count)
        by_fold.append(points @ rotation)
        out_of_fold[fold] = test_points[fold] @ rotation
    rotation = estimate_leading_axes(points, axis_count)
    return Components(basis.axes @ rotation, points @ rotation, by_fold, out_of_fold, squared_norms)


def compute_leave_one_out_z(z: np.ndarray, patient_count: int, clip: float | None) -> np.ndarray:
    """Return the z-scores `z` as if each row were excluded from the mean and standard deviation.

    Args:
        z: patients × features, standardised.
        patient_count: the number of patients from whom the mean and standard deviation came.
        clip: the maximum absolute value of the result, or `None` for no limit.
    """
    inflation = patient_count / (patient_count - 1)
    variance = inflation * (1 - np.square(z) / (patient_count - 1))
    limit = clip or np.inf
    return (inflation * z / np.sqrt(variance.clip(1e-4))).clip(-limit, limit)
