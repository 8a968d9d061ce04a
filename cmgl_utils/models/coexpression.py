"""A low-rank summary of an omic's correlation matrix, and its agreement with another cohort.

Correlations between features do not depend on a feature's offset or scale. They are therefore
robust to a change of platform, and differ between cancers.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import fdtri, ndtri

from cmgl_utils.data.inputs import InputPipeline, OmicArrays
from cmgl_utils.models.class_statistics import ClassStatistics, as_z_scores
from cmgl_utils.models.linear import estimate_leading_axes

MIN_FEATURES = 10
_FEATURE_COUNT_RANGE = (100, 300)  # within it, the features whose ANOVA p is below _SELECTION_ALPHA
_SELECTION_ALPHA = 0.001
_MAX_RANK = 20
_PATIENTS_PER_AXIS = 5  # bounds the rank, so that the loadings cannot reconstruct a patient
_MAX_TIED_FRACTION = 0.8  # a feature with more equal values, such as a rare mutation, is ignored
# The agreement required of a large cohort with many features, and the allowances for sampling
# error: per 1 / sqrt(patient count), and per 1 / sqrt(feature pair count).
_AGREEMENT_LIMIT, _PATIENT_ALLOWANCE, _PAIR_ALLOWANCE = 0.63, 0.25, 2.5
# The agreement that confirms the cancer. Different carcinomas can exceed _AGREEMENT_LIMIT.
_MATCH_LIMIT = 0.76
_MIN_AGREEMENT = 0.45  # a value between a lower limit and this is within sampling error
_MIN_RELIABILITY = 0.05
_MEAN_SQUARE_FLOOR = 0.01  # keeps the weight of an uncorrelated feature finite


@dataclass
class Coexpression:
    """The covariance of an omic's most class-specific features, as z-scores.

    Attributes:
        features: the feature names.
        proportions: the proportion of each class in training.
        means: classes × features.
        variances: each feature's pooled within-class variance.
        loadings: features × rank. `loadings @ loadings.T` approximates the within-class
            covariance.
        reliability: the fraction of the variance of the training correlations that is not
            sampling error, as an array of one element.
        skewness: each feature's skewness plus its within-class skewness. Unlike a correlation, it
            changes sign when the values are negated.
    """

    features: pd.Index
    proportions: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    loadings: np.ndarray
    reliability: np.ndarray
    skewness: np.ndarray

    @classmethod
    def fit(cls, features: pd.Index, z: np.ndarray, y: np.ndarray, means: np.ndarray) -> Self:
        """Summarise `z` (patients × `features`), given class indices `y` and class means."""
        within = z - means[y]
        rank = max(1, min(_MAX_RANK, len(z) // _PATIENTS_PER_AXIS, len(features)))
        axes = estimate_leading_axes(within, rank)
        loadings = axes * np.sqrt(np.square(within @ axes).mean(axis=0))
        proportions = np.bincount(y, minlength=len(means)) / len(y)
        reliability = np.array([_compute_correlations(z)[1]])
        variances = np.square(within).mean(axis=0)
        skewness = _compute_skewness(z) + _compute_skewness(within)
        return cls(features, proportions, means, variances, loadings, reliability, skewness)

    def compute_agreement(self, table: pd.DataFrame) -> tuple[float, float, float] | None:
        """Measure how well a cohort's correlation matrix agrees with the training one.

        The agreement is the Pearson correlation between the two matrices' weighted off-diagonal
        entries, corrected for attenuation by sampling error. It is maximised over subsets of the
        training classes, so a cohort without some classes still agrees.

        Args:
            table: patients × `features`, with missing values for absent features.

        Returns:
            The agreement, the limit below which the cohort is rejected, and the higher limit from
            which it is accepted. `None` if the features are too few, or their correlations are
            within sampling error.
        """
        patient_count, is_usable = len(table), _find_usable_features(table)
        if is_usable.sum() < MIN_FEATURES:
            return None
        scores = np.nan_to_num(compute_normal_scores(table.loc[:, is_usable]))
        observed, reliability = _compute_correlations(scores)
        reliabilities = [reliability, self.reliability.item()]
        if min(reliabilities) < max(_MIN_RELIABILITY, 3 * np.sqrt(2 / len(observed))):  # 3 SE
            return None
        attenuation = np.sqrt(np.prod(reliabilities))
        pair_error = np.sqrt((1 - attenuation**2) / len(observed)) / attenuation
        allowance = _PATIENT_ALLOWANCE / patient_count**0.5
        limit = _AGREEMENT_LIMIT - allowance - _PAIR_ALLOWANCE * pair_error
        agreement = min(1.0, self._optimise_agreement(observed, is_usable) / attenuation)
        if limit <= agreement < _MIN_AGREEMENT:
            return None
        return float(agreement), float(limit), _MATCH_LIMIT - allowance

    def compute_gain(self, table: pd.DataFrame, proportions: np.ndarray) -> float:
        """Return how much better `table` agrees at class `proportions` than at the training ones.

        The gain is the difference of the agreements' Fisher z, and 0 with too few features.
        """
        if (is_usable := _find_usable_features(table)).sum() < MIN_FEATURES:
            return 0.0
        scores = np.nan_to_num(compute_normal_scores(table.loc[:, is_usable]))
        observed = _compute_correlations(scores)[0]
        candidates = (self.proportions, proportions)
        before, after = (self._compare_mixture(observed, is_usable, p) for p in candidates)
        return float(np.arctanh(0.999 * after) - np.arctanh(0.999 * before))

    def _compare_mixture(
        self, observed: np.ndarray, columns: np.ndarray, proportions: np.ndarray
    ) -> float:
        """Correlate `observed` with the correlations of `columns` expected at `proportions`."""
        means, loadings = self.means[:, columns], self.loadings[columns]
        within = loadings @ loadings.T
        np.fill_diagonal(within, self.variances[columns])
        weights = proportions / proportions.sum()
        offsets = means - weights @ means
        expected = np.multiply(*_weight_correlations(within + (offsets.T * weights) @ offsets))
        return float(np.corrcoef(expected, observed)[0, 1]) if np.ptp(expected) else 0.0

    def _optimise_agreement(self, observed: np.ndarray, columns: np.ndarray) -> float:
        """Return the highest agreement found by backward elimination of classes."""

        def compute_agreement(classes: list[int]) -> float:
            is_kept = np.isin(np.arange(len(self.proportions)), classes)
            return self._compare_mixture(observed, columns, self.proportions * is_kept)

        classes = np.flatnonzero(self.proportions).tolist()
        best = compute_agreement(classes)
        while len(classes) > 1:
            subsets = [[other for other in classes if other != code] for code in classes]
            agreement, classes = max((compute_agreement(subset), subset) for subset in subsets)
            best = max(best, agreement)
        return best


def fit_coexpression(
    inputs: InputPipeline,
    data: OmicArrays,
    y: np.ndarray,
    statistics: ClassStatistics,
    available: Mapping[str, pd.Index] | None = None,
    required: Mapping[str, pd.Index] | None = None,
) -> dict[str, Coexpression]:
    """Summarise each omic on its features with the largest ANOVA F-statistic.

    Args:
        inputs: the fitted preprocessing.
        data: the training patients, transformed by `inputs`.
        y: their class indices.
        statistics: the class statistics of `data`.
        available: for the omics that it names, the features to select from.
        required: for the omics that it names, features to include in addition.

    Returns:
        A summary for each omic with at least `MIN_FEATURES` features.
    """
    summaries = {}
    for index, (omic, scaler) in enumerate(inputs.scalers.items()):
        names, is_present = inputs.features[omic][scaler.feature_indices], data.present[:, index]
        means = statistics.means[index][:, scaler.feature_indices]
        within = statistics.proportions @ statistics.variances[index][:, scaler.feature_indices]
        ratios = statistics.proportions @ np.square(means) / (within + 0.01)
        order = np.argsort(-(ratios if len(means) > 1 else scaler.scale[scaler.feature_indices]))
        order = order[scaler.scale[scaler.feature_indices][order] > 0]
        if available and omic in available:
            order = order[names[order].isin(available[omic])]
        columns = order[: _count_features(ratios[order], len(means), int(is_present.sum()))]
        if required and omic in required:
            columns = np.union1d(columns, np.flatnonzero(names.isin(required[omic])))
        if len(columns) >= MIN_FEATURES:
            z = as_z_scores(scaler, data.x[index]).take(columns, axis=1)[is_present]
            summaries[omic] = Coexpression.fit(names[columns], z, y[is_present], means[:, columns])
    return summaries


def compute_normal_scores(table: pd.DataFrame) -> np.ndarray:
    """Return the rank-based inverse normal transform of each column; missing values stay so."""
    return ndtri(((table.rank() - 0.5) / table.count()).to_numpy())


def _find_usable_features(table: pd.DataFrame) -> np.ndarray:
    is_tied = table.eq(table.median()).sum() > _MAX_TIED_FRACTION * table.count()
    return ((table.count() > len(table) / 2) & ~is_tied).to_numpy()


def _count_features(variance_ratios: np.ndarray, class_count: int, patient_count: int) -> int:
    """Return how many features to select, given their between- to within-class variance ratios."""
    if not 1 < class_count < patient_count:
        return _FEATURE_COUNT_RANGE[1]
    between, within = class_count - 1, patient_count - class_count
    critical_ratio = fdtri(between, within, 1 - _SELECTION_ALPHA) * between / within
    return int(np.clip(np.sum(variance_ratios > critical_ratio), *_FEATURE_COUNT_RANGE))


def _compute_skewness(values: np.ndarray) -> np.ndarray:
    """Return each column's skewness, several times faster than `scipy.stats.skew`."""
    centred = values - values.mean(axis=0)
    squares = np.square(centred)
    return (squares * centred).mean(axis=0) / (squares.mean(axis=0) + 1e-6) ** 1.5


def _compute_correlations(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Return weighted correlations, and the fraction of their variance beyond sampling error."""
    centred = values - values.mean(axis=0)
    correlations, weights = _weight_correlations(centred.T @ centred)
    weighted = weights * correlations
    error_variance = np.square(weights * (1 - correlations**2)).mean() / max(1, len(values) - 1)
    return weighted, float(1 - error_variance / max(weighted.var(), 1e-12))


def _weight_correlations(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the correlation of each pair of features and its weight, as vectors.

    The weights are a symmetric degree normalisation. Without it the largest module, such as
    proliferation or stroma, would dominate, and those are common to all cancers.
    """
    scales = covariance.diagonal().clip(1e-9) ** -0.5
    correlations = covariance * np.outer(scales, scales)
    np.fill_diagonal(correlations, 0)
    weights = (np.square(correlations).mean(axis=1) + _MEAN_SQUARE_FLOOR) ** -0.5
    pairs = np.tri(len(scales), k=-1, dtype=bool)
    return correlations[pairs], np.outer(weights, weights)[pairs]
