"""Remove batch effects from one omic before clustering. Labels are not used."""

import numpy as np
import pandas as pd

MIN_LEVEL_SIZE = 10  # patients needed to estimate a level's mean and standard deviation
_MIN_SHARED_FEATURES = 20
_MIN_PILLAI_TRACE = 0.5  # two equal levels are bimodal above it, and fully separated at 1
_BACKFIT_PASSES = 3


def encode_batches(batches: pd.DataFrame) -> list[np.ndarray]:
    """Encode the batch columns as integer levels. Missing values form one more level.

    Args:
        batches: patients × batch columns.

    Returns:
        The level codes of each column that varies, ordered by level count, so that a study is
        removed before the plates that are nested in it.
    """
    columns = (pd.factorize(column, use_na_sentinel=False)[0] for _, column in batches.items())
    return sorted((codes for codes in columns if codes.any()), key=np.max)


def compute_explained_variance(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Compute the adjusted R² of a one-way ANOVA of each column.

    Args:
        values: patients × columns, none constant and with no missing value.
        codes: each patient's level.

    Returns:
        A value per column, which is 0 on average if the levels have no effect.
    """
    table = pd.DataFrame(values, dtype=float)
    if not (degrees_of_freedom := len(codes) - len(np.unique(codes))):
        return np.zeros(table.shape[1])
    residuals = table - table.groupby(codes).transform("mean")
    return (1 - (residuals**2).sum() / degrees_of_freedom / table.var()).to_numpy()


def has_batch_effect(values: np.ndarray, components: np.ndarray, codes: np.ndarray) -> bool:
    """Decide whether a batch column could form groups in an omic.

    Removing a column that has no effect would only erase the biology that is correlated with it.

    Args:
        values: patients × features, with NaN for a missing value.
        components: the omic's principal components, before any adjustment.
        codes: each patient's level.

    Returns:
        True if the levels explain the components, or if a level is missing some features.
    """
    pillai_trace = compute_explained_variance(components, codes).sum()
    is_complete = select_shared_features(values, [codes]).shape == values.shape
    return bool(pillai_trace >= _MIN_PILLAI_TRACE or not is_complete)


def select_shared_features(values: np.ndarray, batches: list[np.ndarray]) -> np.ndarray:
    """Drop the features that are missing in an entire level: once imputed, they identify it.

    Args:
        values: patients × features, with NaN for a missing value.
        batches: the result of `encode_batches`.

    Returns:
        The columns of `values` that every level of `MIN_LEVEL_SIZE` patients has observed, or
        all columns if fewer than `_MIN_SHARED_FEATURES` would remain.
    """
    is_observed, is_shared = np.isfinite(values), np.ones(values.shape[1], bool)
    for codes in batches:
        for level in np.flatnonzero(np.bincount(codes) >= MIN_LEVEL_SIZE):
            is_shared &= is_observed[codes == level].any(axis=0)
    return values[:, is_shared] if is_shared.sum() >= _MIN_SHARED_FEATURES else values


def remove_batch_effects(values: np.ndarray, batches: list[np.ndarray]) -> np.ndarray:
    """Equalise each feature's mean and standard deviation across the levels of each batch column.

    Args:
        values: patients × features, with NaN for a missing value.
        batches: the result of `encode_batches`. Several columns are removed by backfitting.

    Returns:
        The adjusted values, with NaN where `values` has it.
    """
    for codes in batches * (_BACKFIT_PASSES if len(batches) > 1 else 1):
        values = _adjust_levels(values, codes)
    return values


def _adjust_levels(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Standardise the large levels, and subtract a random-effects estimate from the small ones.

    The plain mean of a small level is mostly its patients' biology, so it is shrunk by the
    feature's variance components from a one-way ANOVA.
    """
    membership = np.eye(codes.max() + 1, dtype=np.float32)[codes].T
    is_observed = np.isfinite(values)
    counts = membership @ is_observed
    total, level_count = counts.sum(axis=0).clip(1), (counts > 0).sum(axis=0)
    centred = np.where(is_observed, values - np.nansum(values, axis=0, dtype=float) / total, 0)
    means = membership @ centred / counts.clip(1)
    residual_ss = membership @ np.square((centred - means[codes]) * is_observed)

    within = residual_ss.sum(axis=0) / (total - level_count).clip(1)
    excess = (counts * means**2).sum(axis=0) - (level_count - 1) * within
    between = excess.clip(0) / (total - (counts**2).sum(axis=0) / total).clip(1)
    is_large = counts >= MIN_LEVEL_SIZE
    shrinkage = np.where(is_large, 1, counts * between / (counts * between + within).clip(1e-30))

    deviations = np.sqrt(residual_ss / (counts - 1).clip(1))
    pooled = (deviations * counts * is_large).sum(axis=0) / (counts * is_large).sum(axis=0).clip(1)
    is_scaled = is_large & (deviations > 1e-4 * pooled)
    factors = np.divide(pooled, deviations, out=np.ones_like(deviations), where=is_scaled)
    adjusted = (centred - (shrinkage * means)[codes]) * factors[codes]
    # Rounding error is all that remains of a feature that is constant within every level.
    adjusted[:, (total > level_count) & (within <= 1e-10 * between)] = 0
    return np.where(is_observed, adjusted, np.nan).astype(np.float32)
