"""Location and scale correction for studies and batches, fitted on training patients alone.

As in ComBat, each level of a batch column has an offset and a slope per feature, which are shrunk
by empirical Bayes. Class effects are estimated within levels, so a level's class proportions are
not mistaken for its offset. Applying a correction reads no label and no other patient.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import linalg

from cmgl_utils.data.class_effects import EFFECT_ALPHA, compute_shrinkage, has_sparse_effect
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.outcomes import CLASSIFICATION, Outcome
from cmgl_utils.data.preprocess import Preprocessing, Scaler
from cmgl_utils.data.studies import find_study_column, format_levels

MIN_LEVEL_SIZE = 5  # a smaller level is not corrected: its stored mean would nearly be a profile
# A batch column is corrected if it explains this fraction of an omic's variance, beyond chance.
MIN_BATCH_VARIANCE = 0.05
_ITERATION_COUNT = 3
_MAX_MATCH_FEATURES = 1000
_MAX_PERMUTED_FEATURES = 2000
_PERMUTATION_COUNT = 199
# The deviance per feature by which a level must fit a profile better than no correction does.
_MATCH_MARGIN = 0.25


@dataclass
class BatchCorrection:
    """The correction of one omic for one batch column: `values * slopes + intercepts`.

    Attributes:
        columns: the clinical columns whose combined values are the levels.
        levels: the names of the corrected levels.
        slopes: levels × features.
        intercepts: levels × features.
        mean: each feature's mean after correction.
        scale: each feature's standard deviation after correction.
        mean_log_counts: the reference for sequencing depth; empty unless the omic holds counts.
    """

    columns: list[str]
    levels: list[str]
    slopes: np.ndarray
    intercepts: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    mean_log_counts: np.ndarray

    @property
    def is_study(self) -> bool:
        """Whether the levels are studies."""
        return find_study_column(self.columns[-1:]) is not None

    @classmethod
    def fit(
        cls, table: pd.DataFrame, batches: pd.DataFrame, strata: pd.Series, is_counts: bool
    ) -> Self | None:
        """Estimate the effect of each level.

        Args:
            table: patients × features.
            batches: the batch column, preceded by the study column if it is nested in one.
            strata: the class or outcome stratum of the patients for whom it is known.
            is_counts: whether the correction applies to the logarithms of `table`.

        Returns:
            The correction; `None` if under two levels are large enough, or the effect of a column
            other than the study is below `MIN_BATCH_VARIANCE`.
        """
        names = _join_levels(batches.loc[table.index])
        classes = pd.factorize(strata.reindex(table.index))[0]
        members = {}
        for name, rows in sorted(names.groupby(names).indices.items()):
            known = rows[classes[rows] >= 0]
            if len(rows) >= MIN_LEVEL_SIZE:
                members[str(name)] = known if len(known) >= MIN_LEVEL_SIZE else rows
        if len(members) < 2:
            return None
        values, depth = table.to_numpy(), Scaler(Preprocessing(log=is_counts))
        if is_counts:
            values = depth.fit(values).normalise_values(values)
        *arrays, explained = _estimate_effects(values, classes, list(members.values()))
        if explained < MIN_BATCH_VARIANCE and not find_study_column(batches.columns[-1:]):
            return None
        slopes, intercepts, mean, scale = (array.astype(np.float32) for array in arrays)
        columns = list(batches.columns)
        return cls(columns, list(members), slopes, intercepts, mean, scale, depth.mean_log_counts)

    def apply(self, table: pd.DataFrame, clinical: pd.DataFrame) -> pd.DataFrame:
        """Return `table`, with each row corrected for its level in `clinical` or its nearest."""
        depth = Scaler(Preprocessing(), self.mean_log_counts)
        values = depth.normalise_values(table.to_numpy()).astype(np.float32)
        names = _join_levels(clinical.reindex(table.index, columns=self.columns))
        codes = self._match_levels(values, pd.Index(self.levels).get_indexer(pd.Index(names)))
        for code in np.unique(codes[codes >= 0]):
            rows = codes == code
            values[rows] = values[rows] * self.slopes[code] + self.intercepts[code]
        values = np.exp2(values.clip(0)) - 1 if self.mean_log_counts.size else values
        return pd.DataFrame(values, table.index, table.columns)

    def _match_levels(self, values: np.ndarray, stated: np.ndarray) -> np.ndarray:
        """Return the index of each profile's level, or -1 for no correction.

        The `stated` level is used unless another fits the profile far better, since a new cohort
        may lack the column, or reuse a name such as `batch 1`.
        """
        columns = np.flatnonzero(self.scale > 0)
        columns = columns[:: 1 + len(columns) // _MAX_MATCH_FEATURES]
        values, mean, scale = values[:, columns], self.mean[columns], self.scale[columns]
        is_observed = np.isfinite(values)
        slopes = np.vstack([np.ones(len(columns), np.float32), self.slopes[:, columns]])
        intercepts = np.vstack([np.zeros_like(slopes[0]), self.intercepts[:, columns]])
        deviances = np.empty((len(values), len(slopes)))
        for index, (slope, intercept) in enumerate(zip(slopes, intercepts, strict=True)):
            z = (values * slope + intercept - mean) / scale
            terms = 9 * np.log1p(np.square(z) / 8) - 2 * np.log(slope)  # Student's t, 8 df
            deviances[:, index] = terms.sum(axis=1, where=is_observed, dtype=float)
        deviances /= is_observed.sum(axis=1, keepdims=True).clip(1)
        deviances[:, 0] -= _MATCH_MARGIN
        rows = np.flatnonzero(stated >= 0)
        deviances[rows, stated[rows] + 1] -= 4 * _MATCH_MARGIN
        return deviances.argmin(axis=1) - 1


def correct_batches(
    cohort: Cohort, outcome: Outcome = CLASSIFICATION
) -> tuple[dict[str, pd.DataFrame], dict[str, list[BatchCorrection]]]:
    """Correct every omic for the study, and then for each other batch column within studies.

    Args:
        cohort: the training patients.
        outcome: differences between its strata, such as classes, are preserved.

    Returns:
        The corrected tables, and the corrections of each omic that has any, in order.
    """
    batches, tables = cohort.batches, dict(cohort.omics)
    study = find_study_column(cohort.batch_columns)
    outer = [study] if study is not None and study in batches else []
    stages = [outer] * bool(outer) + [[*outer, name] for name in batches if name != study]
    corrections: dict[str, list[BatchCorrection]] = {}
    strata = pd.Series()
    if stages and (outcome != CLASSIFICATION or len(cohort.classes) > 1):
        strata = outcome.get_strata(outcome.get_targets(cohort))
    for omic in tables:
        for columns in stages:
            is_counts = omic in cohort.counts
            if correction := BatchCorrection.fit(tables[omic], batches[columns], strata, is_counts):
                tables[omic] = correction.apply(tables[omic], batches)
                corrections.setdefault(omic, []).append(correction)
    return tables, corrections


def compute_class_imbalance(cohort: Cohort, corrections: Iterable[BatchCorrection]) -> float:
    """Return the largest fraction of the label's variance that one of `corrections` explains."""
    labels = cohort.get_known_labels()
    indicators = pd.get_dummies(labels, dtype=float)
    fractions = []
    for columns in {tuple(correction.columns) for correction in corrections}:
        levels = _join_levels(cohort.batches.loc[labels.index, list(columns)])
        levels = levels.where(levels.groupby(levels).transform("size") >= MIN_LEVEL_SIZE, "")
        means = indicators.groupby(levels).transform("mean")
        fractions.append(float(means.var().sum() / indicators.var().sum()))
    return max(fractions, default=0.0)


def _join_levels(batches: pd.DataFrame) -> pd.Series:
    first, *others = (format_levels(column) for _, column in batches.items())
    return first.str.cat(others, sep=" / ") if others else first


def _estimate_effects(
    values: np.ndarray, classes: np.ndarray, members: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
    """Fit `values = offset[level] + slope[level] * (class mean + noise)` for each feature.

    Args:
        values: patients × features, with missing values.
        classes: each patient's class index, or -1 if it is unknown.
        members: the row indices of each level.

    Returns:
        The `slopes`, `intercepts`, `mean` and `scale` of a `BatchCorrection`, and the fraction of
        the variance that it removes.
    """
    indicators = (classes[:, None] == np.arange(max(1, classes.max() + 1))).astype(float)
    prior = (indicators.sum(axis=0) + 1e-9) / (indicators.sum(axis=0) + 1e-9).sum()
    indicators[classes < 0] = prior
    proportions = np.stack([indicators[rows].mean(axis=0) for rows in members])
    designs = [indicators[rows] - row for rows, row in zip(members, proportions, strict=True)]
    summaries = map(_summarise_level, (values[rows] for rows in members), designs, strict=True)
    counts, means, deviations, products = map(np.stack, zip(*summaries, strict=True))
    # The common scale is the average of the labelled levels that measured a feature.
    sizes = counts * np.array([[1e-6 + (classes[rows] >= 0).mean()] for rows in members])
    weights, scale_weights = _normalise_columns(sizes), _normalise_columns(sizes * (deviations > 0))
    gram = sum(design.T @ design for design in designs)
    inverse = linalg.pinvh(gram, atol=1e-6)
    shrinkage, rank = np.zeros(values.shape[1]), round(np.trace(inverse @ gram))
    totals, degrees = products.sum(axis=0), (counts * (deviations > 0) - 1).clip(0).sum(axis=0)
    if rank and (is_testable := degrees > rank).any():
        r_squared = (((inverse @ totals) * totals).sum(axis=0) / degrees.clip(1)).clip(0, 1)
        fits = (r_squared[is_testable], degrees[is_testable], rank)
        if has_sparse_effect(*fits) or _has_dense_effect(values, members, designs, inverse):
            shrinkage[is_testable] = compute_shrinkage(*fits)

    # Class effects, and each level's expected SD, in units of the within-class SD.
    ratios = np.ones_like(means)
    for _ in range(_ITERATION_COUNT):
        totals = np.einsum("gkp,gp->kp", products, ratios)
        effects = shrinkage * (inverse @ totals)
        residual = (counts * ratios**2).sum(axis=0) - (effects * totals).sum(axis=0)
        effects /= np.sqrt((residual / counts.sum(axis=0).clip(1)).clip(0.01))
        ratios = np.sqrt(1 + proportions @ effects**2 - (proportions @ effects) ** 2)
    log_slopes = np.log(np.where(deviations > 0, deviations / ratios, 1))
    unit = np.exp((scale_weights * log_slopes).sum(axis=0))
    # The sampling variance of a log SD is 1 / 2n for normal values, and more for real ones.
    log_slopes = _shrink_effects(log_slopes - np.log(unit), deviations > 0, 1 / counts.clip(1))
    gains = np.exp(np.median(log_slopes, axis=1, keepdims=True))

    class_shifts = unit * ((proportions - prior) @ effects)
    baselines = (means - np.exp(log_slopes) * class_shifts) / gains
    # Classes that share no level cannot be told from their levels: those differences are kept.
    confounded = (proportions - prior) @ (np.eye(len(prior)) - inverse @ gram)
    mean = (weights * baselines).sum(axis=0)
    kept = confounded @ linalg.pinv(confounded, atol=1e-6) @ ((baselines - mean) * (counts > 0))
    expected = mean + class_shifts + kept
    scale = unit * np.sqrt(1 + prior @ effects**2 - (prior @ effects) ** 2)
    errors = (1 - weights) / counts.clip(1)
    offsets = _shrink_effects((means / gains - expected) / unit, counts > 0, errors)
    slopes = np.exp(-log_slopes)
    intercepts = np.where(counts > 0, means / gains - unit * offsets - slopes * means, 0)
    squares = (offsets * unit / scale) ** 2 + np.log(gains) ** 2
    removed = (_normalise_columns(counts) * squares).sum(axis=0)
    explained = (removed / (1 + removed)).mean()
    scale = np.sqrt(scale**2 + (weights * kept**2).sum(axis=0)) * deviations.any(axis=0)
    return slopes, intercepts, mean, scale, float(explained)


def _has_dense_effect(
    values: np.ndarray, members: list[np.ndarray], designs: list[np.ndarray], inverse: np.ndarray
) -> bool:
    """Return whether the between-class sum of squares exceeds that of permutations in levels."""
    values = values[:, :: 1 + values.shape[1] // _MAX_PERMUTED_FEATURES]
    rng, totals = np.random.default_rng(0), 0.0
    for rows, design in zip(members, designs, strict=True):
        orders = [np.arange(len(rows))]
        orders += [rng.permutation(len(rows)) for _ in range(_PERMUTATION_COUNT)]
        totals += _summarise_level(values[rows], np.hstack([design[order] for order in orders]))[3]
    stacked = np.reshape(totals, (1 + _PERMUTATION_COUNT, len(inverse), -1))
    squares = ((inverse @ stacked) * stacked).sum(axis=(1, 2))
    return bool((squares >= squares[0]).mean() <= EFFECT_ALPHA)


def _summarise_level(values: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each feature's count, mean and SD, and the product of `design` with its z-scores."""
    is_observed = np.isfinite(values)
    counts = is_observed.sum(axis=0)
    means = values.sum(axis=0, where=is_observed, dtype=float) / counts.clip(1)
    centred = np.where(is_observed, values - means, 0)
    deviations = np.sqrt(np.square(centred).sum(axis=0) / (counts - 1).clip(1))
    deviations[deviations <= 1e-6 * np.abs(means)] = 0
    products = design.T @ centred / np.where(deviations > 0, deviations, np.inf)
    return counts, means, deviations, products


def _normalise_columns(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=0).clip(1e-12)


def _shrink_effects(effects: np.ndarray, mask: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Shrink each row of `effects` to its mean over `mask`, given sampling variances `errors`."""
    weights = mask / mask.sum(axis=1, keepdims=True).clip(1)
    centre = (weights * effects).sum(axis=1, keepdims=True)
    variance = (weights * ((effects - centre) ** 2 - errors)).sum(axis=1, keepdims=True).clip(0)
    return centre + mask * (effects - centre) * variance / (variance + errors + 1e-12)
