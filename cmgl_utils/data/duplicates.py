"""Find the nearly identical profiles of one omic.

Two profiles are duplicates if their correlation distance is a small fraction both of the distance
to their next neighbour and of the typical distance between neighbours in the cohort. The fraction
allowed shrinks with the omic's intrinsic dimension, since close pairs arise by chance when that
is low.

Noisier replicates are detected at the cohort level. A closed set is one whose members are each
other's nearest neighbours. If more samples are in closed sets than chance allows, the cohort has a
replicate design, and those sets are duplicates at a higher distance ratio.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import pearsonr, rankdata

from cmgl_utils.threads import limit_threads

MAX_DISTANCE_RATIO = 0.3
MAX_SET_SIZE = 12  # and at most a quarter of the cohort, so that a class is not read as one set
# Nominal rates of a chance pair per cohort. The estimate for continuous values is
# conservative, and that for discrete calls is not.
_CONTINUOUS_ALPHA, _CALL_ALPHA = 0.05, 1e-3
_MIN_FEATURES, _MAX_FEATURES = 10, 500
_MIN_RELATIVE_NORM = 0.5  # excludes flat profiles, such as those of tumours with no copy change
_MAX_CALL_LEVELS = 0.2  # distinct values per feature in a profile of calls or segments
_MIN_COPY_CORRELATION, _MAX_DISTINCT_CORRELATION = 0.995, 0.6
_MIN_RANK_CORRELATION = 0.7
_MAX_CLOSED_SET_SIZE = 4  # a larger set with a small gap may be a class
_CLOSED_SET_RATIOS = np.linspace(0.3, 1, 15)
# The fraction of distinct patients in closed sets with a distance ratio under r is about
# _CHANCE_FRACTION * r ** dimension. The margin is a constant plus a multiple of 1 / sqrt(n).
_CHANCE_FRACTION, _CONSTANT_MARGIN, _SAMPLING_MARGIN = 0.55, 0.1, 1.5
# Small classes exceed chance too, but leave more samples in no closed set than replicates do.
_MIN_DESIGN_FRACTIONS = 0.1 + 0.8 * _CLOSED_SET_RATIOS
_MIN_DESIGN_SAMPLE_COUNT, _MIN_DUPLICATE_FRACTION = 16, 0.15
_MAX_FALSE_DISCOVERY_RATE = 0.05
_MODAL_SIZE_WEIGHT = 0.8
_MIN_FEATURE_CORRELATION = 0.25
_BUCKET_SIZE = 500
_NEIGHBOUR_COUNT = 2 * MAX_SET_SIZE


class DuplicateSearch:
    """The nearest neighbours of each profile of one omic, and the duplicates among them.

    Args:
        table: patients × features.
        is_counts: whether to take logarithms first.

    Attributes:
        pairs: a pairs × 2 array of the IDs of nearly identical profiles.
    """

    def __init__(self, table: pd.DataFrame, is_counts: bool) -> None:
        self.patients, self.pairs = table.index[:0], np.empty((0, 2), object)
        if (max_partners := min(MAX_SET_SIZE, len(table) // 4) - 1) < 1:
            return
        values = _select_variable_features(table.to_numpy(), is_counts)
        if values.shape[1] < _MIN_FEATURES:
            return
        self._has_calls = has_discrete_calls(values)
        z_scores = values if self._has_calls else values - np.median(values, axis=1, keepdims=True)
        z_scores = (z_scores - z_scores.mean(axis=0)) / z_scores.std(axis=0).clip(1e-9)
        z_scores = z_scores.clip(-5, 5)
        norms = np.linalg.norm(z_scores, axis=1)
        self.patients, self._points = table.index, z_scores / norms[:, None].clip(1e-12)
        with limit_threads(z_scores.size):
            self._neighbours, distances = _find_neighbours(self._points)

        pairs = self._find_mutual_pairs(distances, max_partners)
        pairs = pairs[(norms[pairs] > _MIN_RELATIVE_NORM * np.median(norms)).all(axis=1)]
        if self._has_calls:
            pairs = pairs[[not _is_chance_agreement(values, pair) for pair in pairs]]
        elif len(pairs):
            # Ranks show whether they agree throughout, and not only in one shared deletion.
            ranks = rankdata(z_scores[pairs] - np.median(z_scores, axis=0), axis=2)
            correlations = pearsonr(ranks[:, 0], ranks[:, 1], axis=1).statistic
            pairs = pairs[correlations > _MIN_RANK_CORRELATION]
        if not self._has_calls and len(table) >= _MIN_DESIGN_SAMPLE_COUNT:
            closed_pairs = _find_design_pairs(self._neighbours, distances, len(np.unique(pairs)))
            if len(closed_pairs) and _has_broad_agreement(table, is_counts, closed_pairs):
                pairs = np.unique(np.vstack([pairs, closed_pairs]), axis=0)
        self.pairs = table.index.to_numpy()[pairs]

    def is_copy(self, pairs: np.ndarray) -> np.ndarray:
        """Return a mask of the `pairs` that correlate so highly that they are one measurement."""
        return self._compare_pairs(pairs)[0] > _MIN_COPY_CORRELATION

    def is_distinct(self, pairs: np.ndarray) -> np.ndarray:
        """Return a mask of the `pairs` of IDs that both have this omic and are dissimilar in it."""
        result = pd.DataFrame(pairs).isin(set(self.patients)).all(axis=1).to_numpy(copy=True)
        if result.any():
            correlations, is_neighbour = self._compare_pairs(pairs[result])
            result[result] = (correlations < _MAX_DISTINCT_CORRELATION) & ~is_neighbour
        return result

    def _compare_pairs(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, second = (self.patients.get_indexer(side) for side in pairs.T)
        nearest = self._neighbours[first, : min(MAX_SET_SIZE, len(self.patients) // 8)]
        correlations = (self._points[first] * self._points[second]).sum(axis=1)
        return correlations, (nearest == second[:, None]).any(axis=1)

    def _find_mutual_pairs(self, distances: np.ndarray, max_partners: int) -> np.ndarray:
        """Return the row indices of mutual neighbours that precede a gap in `distances`."""
        limit = MAX_DISTANCE_RATIO
        if not self._has_calls:  # calls are tested for chance agreement value by value
            exponent = 1 / _estimate_dimension(distances)
            limit = min(limit, (_CONTINUOUS_ALPHA / len(distances)) ** exponent)
        typical_distance = np.median(distances[:, distances.shape[1] // 2])
        next_distances = np.minimum(distances[:, 1 : max_partners + 1], typical_distance)
        has_gap = distances[:, :max_partners] < limit * next_distances
        is_partner = np.logical_or.accumulate(has_gap[:, ::-1], axis=1)[:, ::-1]
        return _select_mutual_pairs(self._neighbours, is_partner)


def has_discrete_calls(values: np.ndarray) -> bool:
    """Return whether the rows of `values` have few distinct values, as calls and segments do."""
    levels = (np.diff(np.sort(values[:: 1 + len(values) // 100]), axis=1) > 0).mean(axis=1)
    return bool(np.median(levels) < _MAX_CALL_LEVELS)


def _select_mutual_pairs(neighbours: np.ndarray, is_partner: np.ndarray) -> np.ndarray:
    """Return the pairs of rows that select each other in the rows × ranks mask `is_partner`."""
    rows, ranks = np.nonzero(is_partner)
    pairs = np.sort(np.column_stack([rows, neighbours[rows, ranks]]), axis=1)
    pairs, counts = np.unique(pairs, axis=0, return_counts=True)
    return pairs[counts == 2]


def _estimate_dimension(distances: np.ndarray) -> float:
    """Return the exponent with which the number of neighbours grows with their distance."""
    k = distances.shape[1]
    outer = distances[:, k // 2 :]
    log_ranks = np.log(k / np.arange(k // 2 + 1, k + 1)).mean()
    return float(log_ranks / max(np.median(np.log(outer[:, -1:] / outer).mean(axis=1)), 1e-9))


def _compute_closed_set_ratios(neighbours: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return the distance ratio of each row's set with its 1, 2, ... nearest neighbours.

    The ratio is the members' mean distance to their farthest partner over that to their next
    neighbour. It is infinite if the set is not closed.
    """
    ratios = np.full((len(neighbours), _MAX_CLOSED_SET_SIZE - 1), np.inf)
    for rank in range(ratios.shape[1]):
        members = np.sort(np.column_stack([np.arange(len(ratios)), neighbours[:, : rank + 1]]))
        is_closed = (members[members] == members[:, None]).all(axis=(1, 2))
        inner, outer = distances[members[is_closed], rank : rank + 2].mean(axis=1).T
        ratios[is_closed, rank] = inner / outer
    return ratios


def _find_design_pairs(
    neighbours: np.ndarray, distances: np.ndarray, duplicate_count: int
) -> np.ndarray:
    """Return the row pairs of the closed sets if the cohort has a replicate design, or none.

    The evidence is the fraction of rows in closed sets, or `duplicate_count`, the number of rows
    that are duplicates under `MAX_DISTANCE_RATIO`.
    """
    ratios = _compute_closed_set_ratios(neighbours, distances)
    min_ratios = ratios.min(axis=1)
    fractions = (min_ratios[:, None] < _CLOSED_SET_RATIOS).mean(axis=0)
    chance_rates = _CLOSED_SET_RATIOS ** _estimate_dimension(distances)
    margin = _CONSTANT_MARGIN + _SAMPLING_MARGIN / np.sqrt(len(ratios))
    thresholds = np.maximum(_CHANCE_FRACTION * chance_rates + margin, _MIN_DESIGN_FRACTIONS)
    if (fractions < thresholds).all() and duplicate_count < _MIN_DUPLICATE_FRACTION * len(ratios):
        return np.empty((0, 2), int)
    # About as many unreplicated samples are in closed sets by chance as are in none.
    false_fractions = (1 - fractions[-1]) * chance_rates
    limit = _CLOSED_SET_RATIOS[false_fractions <= _MAX_FALSE_DISCOVERY_RATE * fractions]
    is_replicated = min_ratios < limit.max(initial=0)
    # Closed sets nest. Each row takes the one with the lowest ratio, weighted to the modal size.
    modal_rank = np.bincount(ratios[is_replicated].argmin(axis=1), minlength=1).argmax()
    ratios[:, modal_rank] *= _MODAL_SIZE_WEIGHT
    is_partner = np.arange(ratios.shape[1]) <= ratios.argmin(axis=1)[:, None]
    return _select_mutual_pairs(neighbours, is_partner & is_replicated[:, None])


def _has_broad_agreement(table: pd.DataFrame, is_counts: bool, pairs: np.ndarray) -> bool:
    """Return whether the row `pairs` correlate in most of the more variable half of the features.

    Replicates do, whereas the members of a small class share only its marker features.
    """
    values = table.to_numpy()[:, :: 1 + table.shape[1] // _MAX_FEATURES]
    values = _select_variable_features(values, is_counts)
    values = values - np.median(values, axis=1, keepdims=True)
    ranks = rankdata(values[:, : (values.shape[1] + 1) // 2], axis=0)
    variances = ranks.var(axis=0).clip(1e-9)
    correlations = 1 - np.square(ranks[pairs[:, 0]] - ranks[pairs[:, 1]]).mean(0) / (2 * variances)
    return bool(np.median(correlations) > _MIN_FEATURE_CORRELATION)


def _is_chance_agreement(values: np.ndarray, pair: np.ndarray) -> bool:
    """Return whether some pair in a cohort of this size could share these rows' rare values."""
    first, second = values[pair]
    profile = np.where(first == second, first, np.nan)
    rows = np.setdiff1d(np.arange(0, len(values), 1 + len(values) // 500), pair)
    matches = values[rows] == profile
    matches = matches[:, ~np.isnan(profile) & (matches.mean(axis=0) < 0.5)].astype(np.float32)
    counts = matches.sum(axis=0)
    # Condition each value on the most predictive earlier one, so that the genes of one deletion
    # count once. The values that no other patient has also count once in total.
    conditional = np.tril(matches.T @ matches / (counts + 1), -1).max(axis=1, initial=0)
    probabilities = np.maximum(conditional, (counts + 0.5) / (len(matches) + 1))
    probabilities[np.flatnonzero(counts == 0)[1:]] = 1
    informative = probabilities[probabilities < 0.3]
    return -np.log(informative).sum() < np.log(len(values) ** 2 / _CALL_ALPHA)


def _select_variable_features(values: np.ndarray, is_counts: bool) -> np.ndarray:
    """Return the most variable columns, with each missing value replaced by its column's median."""
    values = values[:, :: 1 + values.shape[1] // (6 * _MAX_FEATURES)]
    values = np.log2(1 + values.clip(0)) if is_counts else values
    sample = pd.DataFrame(values[:: 1 + len(values) // 200])
    spread = sample.std().fillna(0).to_numpy()
    columns = np.argsort(-spread, kind="stable")[: min(_MAX_FEATURES, (spread > 0).sum())]
    values = np.ascontiguousarray(values[:, columns])
    is_missing = np.isnan(values)
    return np.where(is_missing, sample[columns].median(), values) if is_missing.any() else values


def _find_neighbours(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and the correlation distances of each row's neighbours, nearest first."""
    k = min(_NEIGHBOUR_COUNT, len(points) - 1)
    neighbours = np.zeros((len(points), k), int)
    distances = np.zeros((len(points), k), np.float32)
    for queries, candidates in _iter_buckets(points):
        block = 1 - points[queries] @ points[candidates].T
        block[queries[:, None] == candidates] = np.inf
        nearest = np.argpartition(block, k - 1, axis=1)[:, :k]
        order = np.take_along_axis(block, nearest, 1).argsort(axis=1)
        nearest = np.take_along_axis(nearest, order, 1)
        neighbours[queries] = candidates[nearest]
        distances[queries] = np.take_along_axis(block, nearest, 1)
    return neighbours, distances.clip(1e-6)


def _iter_buckets(points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield query rows and their candidate neighbours, so that the search is not quadratic.

    A row queries the bucket of its nearest anchor, and is a candidate in those of its nearest 3.
    """
    anchors = points[:: _BUCKET_SIZE // 3] if len(points) > 3 * _BUCKET_SIZE else points[:1]
    nearest = np.argsort(-points @ anchors.T, axis=1, kind="stable")[:, :3]
    for anchor in np.unique(nearest[:, 0]):
        is_candidate = (nearest == anchor).any(axis=1)
        is_candidate[: _NEIGHBOUR_COUNT + 1] = True
        queries = np.flatnonzero(nearest[:, 0] == anchor)
        for start in range(0, len(queries), _BUCKET_SIZE):
            yield queries[start : start + _BUCKET_SIZE], np.flatnonzero(is_candidate)
