"""Test whether patients form groups or a continuum. No test draws random numbers.

Stability cannot decide this, because a skewed continuum is cut at the same boundaries in every
subsample. The thresholds were set on simulated Gaussian, skewed and uniform continua.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtr, xlogy
from scipy.stats import norm

from cmgl_utils.graphs.profiles import Profiles

# Any one score at its threshold is evidence of groups.
THRESHOLDS = {"density dip": 3.0, "mixture": 3.5, "simplex": 1.75}
MAX_AXES = 6
_WINDOW_RADII = (1 / 8, 1 / 6, 1 / 4)  # as fractions of the distance between two centres
_MAX_DIP_RATIO = 0.5  # a shallower dip is ignored, however many patients make it significant
_MAX_SAMPLE_SIZE = 500  # caps the power, so that a slight departure from the null does not pass
_MIN_COMPONENT_SIZE, _EM_ITERATION_COUNT = 3, 25
# The shape parameters of the unimodal distributions, as columns.
_SKEW_NORMAL_DELTAS = np.linspace(0, 0.995, 15)[:, None]
_LOG_NORMAL_OFFSETS = np.array([0.05, 0.1, 0.2, 0.5, 1, 2, 5])[:, None]
_UNIFORM_NOISE_SDS = np.array([0.05, 0.1, 0.2, 0.3, 0.5])[:, None]


def compute_dip_score(profiles: Profiles, partitions: Iterable[np.ndarray]) -> float:
    """Measure the deepest drop in density between any group and the other patients.

    A unimodal density is no lower between two points than at both. Patients are counted in
    windows of equal width at the two centres and between them.

    Args:
        profiles: the patients.
        partitions: for each clustering, every patient's group index.

    Returns:
        The largest signed root of the Poisson likelihood-ratio statistic, or 0 if none has a dip.
    """
    scores = [0.0]
    for is_member in (groups == group for groups in partitions for group in np.unique(groups)):
        coordinates = _project_patients(profiles, is_member)
        for radius in _WINDOW_RADII:
            centres = np.r_[0, 1, np.linspace(2 * radius, 1 - 2 * radius, 5)]
            counts = (np.abs(coordinates[:, None] - centres) < radius).sum(axis=0)
            peak, dip = pair = np.array([counts[:2].min(), counts[2:].min()])
            if peak and dip <= _MAX_DIP_RATIO * peak:
                scores.append(np.sqrt(2 * xlogy(pair, pair / pair.mean()).sum()))
    return float(max(scores))


def compute_mixture_score(profiles: Profiles, groups: np.ndarray) -> float:
    """Compare two Gaussians with unimodal distributions, along the axis between two groups.

    Two overlapping groups form no simplex and may leave no dip, but fit a mixture better than
    any skew-normal, log-normal or uniform distribution.

    Args:
        profiles: the patients.
        groups: each patient's group index, 0 or 1.

    Returns:
        The root of the likelihood-ratio statistic, or 0 if a unimodal distribution fits better.
    """
    coordinates = _project_patients(profiles, groups == 0)
    assignments = np.stack([coordinates <= 0.5, coordinates > 0.5])
    if assignments.sum(axis=1).min() < _MIN_COMPONENT_SIZE:
        return 0.0
    z = (coordinates - coordinates.mean()) / coordinates.std()
    log_ratio = _fit_two_gaussians(z, assignments) - _fit_unimodal(z)
    return float(np.sqrt(2 * min(len(z), _MAX_SAMPLE_SIZE) * max(log_ratio, 0)))


def compute_simplex_score(profiles: Profiles) -> float:
    """Measure how far patients concentrate at the vertices of a simplex, as overlapping groups do.

    With d + 1 tight groups in d dimensions, every quadratic function of the coordinates is linear
    in them. Two moment statistics of the whitened leading axes must both show this:

    - Mardia's kurtosis minus his skewness is the variance of the quadratic terms that the linear
      ones do not explain. Groups lower it, and long tails raise it.
    - Mardia's skewness minus the Móri–Rohatgi–Székely skewness is 0 for independent axes of any
      shape, such as uniform ones, and positive for a simplex.

    A small sample of a skewed continuum can show both by chance. The score is therefore reduced by
    the root mean square of the Móri–Rohatgi–Székely skewness vector, which is 0 for equal groups.

    Args:
        profiles: the profiles from z-scores. Normal scores can bend a skewed continuum into a
            simplex.

    Returns:
        A penalised z-score against a Gaussian: the largest over 2 to `MAX_AXES` axes.
    """
    points, n = profiles.impute_omics(), len(profiles)
    axes, singular_values, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    rank = min(MAX_AXES, n - 2, (singular_values > 1e-4 * singular_values[0]).sum())
    effective_n = min(n, _MAX_SAMPLE_SIZE)
    scores: list[float] = []
    for d in range(2, rank + 1):
        whitened = axes[:, :d] * np.sqrt(n)
        residual, dependence = compute_moment_statistics(whitened)
        skewness_vector = np.square(whitened).sum(axis=1) @ whitened / n

        # Means and standard deviations of the two statistics in a Gaussian sample.
        null_skewness = d * (d + 2) * ((n + 1) * (d + 1) - 6) / ((n + 1) * (n + 3))
        null_residual = d * (d + 2) * (n - 1) / (n + 1) - null_skewness - d
        log_residual_sd = np.sqrt(8 * d * (d + 2) / effective_n) / (d * (d + 1))
        null_dependence = d * (d - 1) * (d + 2) / n
        dependence_sd = np.sqrt(12 * d * (d - 1) * (d + 4)) / effective_n

        residual_z = np.log(null_residual / max(residual, 1e-9)) / log_residual_sd
        # Skewed axes widen the null distribution of `dependence`, so its deviation is doubled.
        dependence_z = (dependence - null_dependence) / (2 * dependence_sd)
        scores.append(min(residual_z, dependence_z) - np.sqrt(np.square(skewness_vector).mean()))
    return float(max(scores, default=0))


def compute_moment_statistics(axes: np.ndarray) -> tuple[float, float]:
    """Compute the two statistics of `compute_simplex_score`.

    Args:
        axes: patients × axes, with mean 0 and identity covariance.

    Returns:
        The residual variance of the quadratic terms, and the difference of the two skewnesses.
    """
    third_moments = np.einsum("ni,nj,nk->ijk", axes, axes, axes) / len(axes)
    skewness = np.square(third_moments).sum()
    kurtosis = np.square(np.square(axes).sum(axis=1)).mean()
    return kurtosis - skewness - axes.shape[1], skewness - np.square(np.trace(third_moments)).sum()


def _project_patients(profiles: Profiles, is_member: np.ndarray) -> np.ndarray:
    """Return coordinates on the line from the group's centre (0) to the other patients' centre (1).

    The centres are leave-one-out: in many dimensions, in-sample centres create a spurious dip.
    """
    centres = []
    for mask in (is_member[:, None], ~is_member[:, None]):
        values, counts = profiles.values * mask, profiles.is_observed * mask
        centres.append((values.sum(axis=0) - values) / (counts.sum(axis=0) - counts).clip(1))
    direction = (centres[1] - centres[0]) * profiles.is_observed
    lengths = np.square(direction).sum(axis=1).clip(1e-12)
    return ((profiles.values - centres[0]) * direction).sum(axis=1) / lengths


def _fit_two_gaussians(z: np.ndarray, assignments: np.ndarray) -> float:
    """Return the mean log-likelihood of `z` under a mixture with one variance, fitted by EM."""
    posteriors = assignments.astype(float)
    for _ in range(_EM_ITERATION_COUNT):
        sizes = posteriors.sum(axis=1, keepdims=True).clip(1e-6)
        residuals = z - posteriors @ z[:, None] / sizes
        sd = np.sqrt((posteriors * residuals**2).sum() / len(z) + 1e-12)
        log_joint = np.log(sizes / len(z)) + norm.logpdf(residuals, scale=sd)
        log_density = logsumexp(log_joint, axis=0)
        posteriors = np.exp(log_joint - log_density)
    return float(log_density.mean())


def _fit_unimodal(z: np.ndarray) -> float:
    """Return the best mean log-likelihood of standardised `z` among three unimodal families."""
    z = z if (z**3).mean() >= 0 else -z
    shift = _SKEW_NORMAL_DELTAS * np.sqrt(2 / np.pi)
    scale = 1 / np.sqrt(1 - shift**2)
    shape = _SKEW_NORMAL_DELTAS / np.sqrt(1 - _SKEW_NORMAL_DELTAS**2)
    x = z / scale + shift
    skew_normal = np.log(2 / scale) + norm.logpdf(x) + log_ndtr(shape * x)

    logs = np.log(z - z.min() + _LOG_NORMAL_OFFSETS)
    log_normal = norm.logpdf(logs, logs.mean(axis=1)[:, None], logs.std(axis=1)[:, None]) - logs

    sd = _UNIFORM_NOISE_SDS
    radius = np.sqrt(3 * (1 - sd**2))
    mass = ndtr((radius - np.abs(z)) / sd) - ndtr((-radius - np.abs(z)) / sd)
    noisy_uniform = np.log(mass.clip(1e-300) / (2 * radius))
    return float(np.vstack([skew_normal, log_normal, noisy_uniform]).mean(axis=1).max())
