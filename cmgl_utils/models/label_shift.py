"""Estimate the class proportions of a cohort that was measured on another platform."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.special import ndtr

from cmgl_utils.data.inputs import InputPipeline
from cmgl_utils.data.matching import match_features
from cmgl_utils.data.omic_types import EXPRESSION, infer_omic_type
from cmgl_utils.data.preprocess import Scaler
from cmgl_utils.exceptions import DataError, ParameterError
from cmgl_utils.models.class_statistics import ClassStatistics
from cmgl_utils.models.coexpression import Coexpression

_ITERATION_COUNT = 10
_BLOCK_COUNT = 10  # the feature blocks of the jackknife standard error
_MIN_FEATURES = 15
_EM_WEIGHT = 0.4  # against the estimate from feature means, which alone detects an absent class
# The shift of the mean profile, relative to the RMS distance of the class means from it. A change
# of platform explains up to the first value; from the second, the estimate is not shrunk.
_SHRINKAGE_RANGE = (0.15, 0.35)
# The evidence that a shift is one of class proportions, from no support to full support: the
# correlation of the predicted with the observed change in the features' means and in their log SDs,
# and the gain in the Fisher z of the co-expression agreement.
_MEAN_SUPPORT_RANGE, _SD_SUPPORT_RANGE, _GAIN_SUPPORT_RANGE = (0.35, 0.5), (0.25, 0.4), (0.03, 0.08)
MAX_STANDARD_ERROR = 0.15  # of a class proportion; above it, the estimate is not used
# The between-class SD of ESR1 that marks an omic as expression: in raw units, and as a z-score.
# Copy number, methylation beta values and mutations are below the first.
_MIN_ESR1_SEPARATION = 0.5
_POSITIVE = "positive pos + 1 1.0 true yes".split()
_NEGATIVE = "negative neg - 0 0.0 false no".split()


def is_centred(values: np.ndarray) -> bool:
    """Return whether the column means or medians of `values` vary less than by sampling error."""
    table = pd.DataFrame(values)
    table = table.loc[:, table.std() > 0]
    errors = table.std() / np.sqrt(table.count())
    distances = [((c - c.median()).abs() / errors).median() for c in (table.mean(), table.median())]
    return table.shape[1] > 1 and min(distances) < 0.3  # in a random sample it is 0.67


def has_unmatched_baselines(values: np.ndarray, scaler: Scaler) -> bool:
    """Return whether `values` has per-feature baselines, and `scaler` was fitted without them.

    The expected baselines are then unknown, and would be misread as class proportions.
    """
    table = pd.DataFrame(values)
    is_training_centred = scaler.mean.std() < 0.15 * np.median(scaler.scale)
    return bool(is_training_centred and table.mean().std() > 0.75 * table.std().median())


def estimate_proportions(
    values: np.ndarray, scaler: Scaler, statistics: ClassStatistics, index: int
) -> tuple[np.ndarray, float]:
    """Estimate the class proportions that best explain the feature means.

    A platform gives each feature an offset, which its training mean and SD predict only on average.
    The residuals of that trend are fitted as a convex combination of the class means.

    Args:
        values: patients × the model's features, after any log transform.
        scaler: the omic's fitted preprocessing.
        statistics: the training class statistics.
        index: the omic's index in `statistics`.

    Returns:
        The proportions, and the largest jackknife standard error among them.
    """
    table = pd.DataFrame(values)
    means, deviations = table.mean().to_numpy(float), table.std().to_numpy(float)
    usable = np.flatnonzero((deviations > 0) & (scaler.scale > 0))
    if len(usable) < _MIN_FEATURES:
        return statistics.proportions, np.inf
    trend = _make_trend(scaler)

    def solve_proportions(columns: np.ndarray) -> np.ndarray:
        basis, estimate = np.linalg.qr(trend[columns])[0], statistics.proportions
        for _ in range(_ITERATION_COUNT):
            slopes = deviations[columns] / statistics.compute_moments(index, estimate)[1][columns]
            # Column c holds the residuals if all patients were of class c.
            residuals = means[columns, None] - slopes[:, None] * statistics.means[index].T[columns]
            residuals -= basis @ (basis.T @ residuals)
            estimate = (estimate + _solve_simplex(residuals)) / 2
        return estimate

    subsets = (np.delete(usable, slice(k, None, _BLOCK_COUNT)) for k in range(_BLOCK_COUNT))
    variances = (_BLOCK_COUNT - 1) * np.array(
        [solve_proportions(subset) for subset in subsets]
    ).var(axis=0)
    return solve_proportions(usable), float(np.sqrt(variances).max())


def refine_with_em(
    initial: np.ndarray, scores: np.ndarray, statistics: ClassStatistics, index: int
) -> np.ndarray:
    """Move an estimate towards the proportions of a nearest-class-mean assignment.

    Feature means separate similar classes poorly; the variation between patients adds information.

    Args:
        initial: the proportions from `estimate_proportions`.
        scores: the patients' normal scores, with missing values for absent features.
        statistics: the training class statistics.
        index: the omic's index in `statistics`.

    Returns:
        The refined proportions.
    """
    means = statistics.means[index]
    within = statistics.proportions @ statistics.variances[index] + 0.05
    weights = np.isfinite(scores).any(axis=0) * means.var(axis=0) / within**2
    current, scores = initial, np.nan_to_num(scores)
    for _ in range(2):
        mean, deviation = statistics.compute_moments(index, current)
        similarity = (weights * (mean + deviation * scores)) @ means.T - means**2 @ weights / 2
        assigned = np.bincount(similarity.argmax(axis=1), minlength=len(initial)) / len(scores)
        current = (1 - _EM_WEIGHT) * initial + _EM_WEIGHT * assigned
    return current


def measure_support(
    estimate: np.ndarray,
    table: pd.DataFrame,
    scaler: Scaler,
    statistics: ClassStatistics,
    index: int,
    summary: Coexpression | None,
) -> float:
    """Measure the evidence that a cohort's class proportions differ from the training ones.

    A platform moves co-expressed features together, which can mimic a change of proportions in the
    means. A real change also alters the features' variances and correlations as predicted.

    Args:
        estimate: the estimated proportions.
        table: patients × the model's features, after any log transform.
        scaler: the omic's fitted preprocessing.
        statistics: the training class statistics.
        index: the omic's index in `statistics`.
        summary: the omic's training co-expression, if there is one.

    Returns:
        The strongest of the three kinds of support, from 0 to 1.
    """
    deviations = table.std().to_numpy(float)
    usable = (deviations > 0) & (scaler.scale > 0)
    basis = np.linalg.qr(_make_trend(scaler)[usable])[0]

    def correlate_residuals(*profiles: np.ndarray) -> float:
        first, second = (p[usable] - basis @ (basis.T @ p[usable]) for p in profiles)
        return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-12))

    mean, deviation = statistics.compute_moments(index, estimate)
    prior_mean, prior_deviation = statistics.compute_moments(index, statistics.proportions)
    by_means = correlate_residuals(table.mean().to_numpy(float), (mean - prior_mean) * scaler.scale)
    by_sds = correlate_residuals(np.log(deviations + 1e-9), np.log(deviation / prior_deviation))
    gain = summary.compute_gain(table[summary.features], estimate) if summary else 0.0
    ranges = (_MEAN_SUPPORT_RANGE, _SD_SUPPORT_RANGE, _GAIN_SUPPORT_RANGE)
    pairs = zip((by_means, by_sds, gain), ranges, strict=True)
    return max(float(np.interp(value, bounds, (0, 1))) for value, bounds in pairs)


def shrink_to_training_prior(
    estimate: np.ndarray, statistics: ClassStatistics, index: int, support: float
) -> np.ndarray:
    """Return `estimate`, shrunk to the training proportions as far as a platform explains it.

    The shift is measured in omic `index` of `statistics`. `support`, from `measure_support`,
    scales the weight of `estimate`.
    """
    means = statistics.means[index]
    shift = np.square((estimate - statistics.proportions) @ means).sum()
    distance = np.sqrt(shift / (statistics.proportions @ np.square(means).sum(axis=1) + 1e-9))
    weight = support * np.interp(distance, _SHRINKAGE_RANGE, (0, 1))
    return weight * estimate + (1 - weight) * statistics.proportions


def _make_trend(scaler: Scaler) -> np.ndarray:
    """Return features × the covariates that predict a platform's average effect on a feature."""
    baseline = scaler.mean.astype(float)
    return np.column_stack([baseline**0, baseline, baseline**2, np.log(scaler.scale.clip(1e-9))])


def _solve_simplex(columns: np.ndarray) -> np.ndarray:
    """Return the convex weights that minimise the norm of the weighted sum of `columns`."""
    system = np.vstack([columns / (np.linalg.norm(columns) or 1), np.ones(columns.shape[1])])
    weights = nnls(system, np.append(np.zeros(len(columns)), 1))[0]
    return weights / weights.sum()


def parse_proportions(mix: Mapping | pd.Series, classes: list) -> np.ndarray:
    """Return the proportions of `classes` from `mix`, which maps names to proportions or counts.

    A class that `mix` omits gets 0.
    """
    names = [str(name).casefold() for name in classes]
    by_name = {str(name).strip().casefold(): value for name, value in mix.items()}
    if unknown := set(by_name) - set(names):
        raise ParameterError(f"mix names {min(unknown)!r}, but the subtypes are {classes}.")
    values = pd.to_numeric(pd.Series(by_name), errors="coerce").reindex(names, fill_value=0)
    if not (values.between(0, np.inf, "left").all() and values.sum() > 0):
        raise ParameterError(f"mix must hold shares or counts, none negative; got {dict(mix)}.")
    return (values / values.sum()).to_numpy(float)


def compute_anchored_proportions(levels: pd.Series, crosstab: pd.DataFrame) -> np.ndarray:
    """Average the training class proportions of each anchor level over a cohort.

    Args:
        levels: each patient's level of the anchor.
        crosstab: levels × classes, as counts or joint proportions of the training patients.

    Returns:
        The cohort's class proportions.
    """
    frequencies = levels[levels.isin(crosstab.index)].value_counts(normalize=True)
    if frequencies.empty or levels.isin(crosstab.index).mean() < 0.5:
        raise DataError(
            f"anchor={levels.name!r} must be one of {list(crosstab.index)} for at least half of "
            f"the patients; its values include {list(levels.dropna().unique()[:5])}."
        )
    conditional = crosstab.div(crosstab.sum(axis=1), axis=0).loc[frequencies.index]
    return frequencies.to_numpy() @ conditional.to_numpy(float)


def normalise_anchor(column: pd.Series) -> pd.Series:
    """Return `column` as lower-case text, with one spelling each of positive and negative."""
    text = column.dropna().astype(str).str.strip().str.casefold()
    text = text.str.replace(r"^er ?(?=[-+]|pos|neg)", "", regex=True)
    text = text.mask(text.isin(_POSITIVE), "positive").mask(text.isin(_NEGATIVE), "negative")
    return text.reindex(column.index)


def estimate_receptor_status(
    inputs: InputPipeline, statistics: ClassStatistics
) -> pd.DataFrame | None:
    """Estimate the training patients' oestrogen receptor status from their expression of ESR1.

    An omic whose name states another type is never read. Of the others, one in which ESR1 separates
    the classes as expression does comes first, and then one whose name states expression.

    Args:
        inputs: the training features and their fitted preprocessing.
        statistics: the class statistics.

    Returns:
        The joint proportions of status × class; `None` if no expression omic has ESR1.
    """
    candidates = []
    for index, (omic, names) in enumerate(inputs.features.items()):
        (gene,) = match_features(pd.Index(["ESR1"]), names)
        if gene < 0 or (omic_type := infer_omic_type(omic)) not in (EXPRESSION, None):
            continue
        separation = np.sqrt(statistics.proportions @ statistics.means[index][:, gene] ** 2)
        raw_separation = separation * inputs.scalers[omic].scale[gene]
        is_separated = min(separation, raw_separation) >= _MIN_ESR1_SEPARATION
        if is_separated or omic_type:
            candidates.append((is_separated, bool(omic_type), raw_separation, index, gene))
    if not candidates:
        return None
    *_, index, gene = max(candidates)
    means, variances = statistics.means[index][:, gene], statistics.variances[index][:, gene]
    positive = ndtr((means - (means.min() + means.max()) / 2) / (variances**0.5).clip(1e-3))
    proportions = np.stack([positive, 1 - positive]) * statistics.proportions
    return pd.DataFrame(proportions, ["positive", "negative"])
