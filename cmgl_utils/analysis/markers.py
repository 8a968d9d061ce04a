"""Find the marker features that distinguish a group of patients from the others."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import binom, false_discovery_control, hypergeom, norm, rankdata

from cmgl_utils.analysis.symbols import label_features
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.matching import normalise_feature_names, resolve_gene_symbols
from cmgl_utils.data.ordering import sort_groups
from cmgl_utils.data.preprocess import standardise_table
from cmgl_utils.data.splits import select_one_per_group
from cmgl_utils.data.units import is_count_data
from cmgl_utils.datasets.gene_sets import load_gene_symbols
from cmgl_utils.evaluation.statistics import ALPHA

_BLOCK_SIZE = 500  # features ranked at once, to bound the memory


def select_gene_omic(cohort: Cohort) -> str:
    """Return the omic of `cohort` to use for gene-level analysis.

    The criteria, in order, are gene names as features, a name that suggests expression, and the
    number of features.
    """

    def rank_omic(omic: str) -> tuple[bool, bool, int]:
        features = cohort.omics[omic].columns
        has_gene_names = resolve_gene_symbols(features).isin(load_gene_symbols()).mean() > 0.3
        return has_gene_names, bool(re.search(r"(?<!mi)rna|expr", omic.casefold())), len(features)

    return max(cohort.omics, key=rank_omic)


def find_upregulated(
    table: pd.DataFrame,
    groups: pd.Series,
    person_ids: pd.Series | None = None,
    strata: pd.Series | None = None,
) -> pd.DataFrame:
    """Find the features that are significantly higher in a group than in the other patients.

    The false discovery rate is 5% over all groups and features together.

    Args:
        table: patients × features.
        groups: each patient's class.
        person_ids: the person that each sample is from. One person's samples count once.
        strata: each patient's batch. Patients are compared only within one.

    Returns:
        A row per group and feature, in order of Cohen's d (`effect`). `highest` says whether no
        other group has a higher mean. `symbol` is present if the features are named by gene ID.
    """
    z, membership = build_group_design(table, groups, person_ids)
    stratum_codes = get_stratum_codes(strata, z.index)
    p = compute_upregulation_p(z.to_numpy(), membership.to_numpy(), stratum_codes)
    effects = _compute_effect_sizes(z, membership)
    effects["FDR-adjusted p"] = false_discovery_control(p, axis=None).ravel()
    return _sort_by_effect(effects[effects["FDR-adjusted p"] < ALPHA])


def compare_features(
    table: pd.DataFrame,
    groups: pd.Series,
    person_ids: pd.Series | None = None,
    strata: pd.Series | None = None,
) -> pd.DataFrame:
    """Test every feature in both directions, with the arguments and test of `find_upregulated`.

    Returns:
        A row per group and feature, with Cohen's d (`effect`) and the FDR-adjusted p.
    """
    z, membership = build_group_design(table, groups, person_ids)
    sides = np.hstack([membership, ~membership]).astype(bool)
    p = compute_upregulation_p(z.to_numpy(), sides, get_stratum_codes(strata, z.index))
    effects = _compute_effect_sizes(z, membership).drop(columns="highest")
    two_sided = np.where(effects["effect"] > 0, *p.reshape(2, len(effects)))
    return effects.assign(**{"FDR-adjusted p": false_discovery_control(two_sided)})


def select_markers(upregulated: pd.DataFrame, max_rank: int = 200) -> pd.DataFrame:
    """Rank each group's first `max_rank` rows of `upregulated` that are highest in that group."""
    markers = upregulated[upregulated["highest"]].drop(columns="highest")
    markers.insert(1, "rank", markers.groupby("group", observed=True).cumcount() + 1)
    return markers[markers["rank"] <= max_rank].reset_index(drop=True)


def rank_by_effect_size(
    table: pd.DataFrame, groups: pd.Series, max_rank: int = 200
) -> pd.DataFrame:
    """Rank the `max_rank` features of `table` that are highest in each of `groups`, by Cohen's d.

    There is no test: this describes clusters derived from the same features, which differ in them
    by construction.
    """
    effects = _compute_effect_sizes(*build_group_design(table, groups))
    return select_markers(_sort_by_effect(effects), max_rank)


def get_stratum_codes(strata: pd.Series | None, patients: pd.Index) -> np.ndarray:
    """Return an integer code for the stratum of each of `patients`; all 0 without `strata`."""
    return np.zeros(len(patients), int) if strata is None else pd.factorize(strata[patients])[0]


def build_group_design(
    table: pd.DataFrame, groups: pd.Series, person_ids: pd.Series | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Build the inputs of a one-versus-rest test, with a row per person who has a group.

    Args:
        table: patients × features.
        groups: each patient's class.
        person_ids: the person that each sample is from.

    Returns:
        The z-scores, with NaN for a missing value, and the Boolean membership matrix. A group is
        omitted unless it has at least 2 members and 2 non-members.
    """
    groups = groups.reindex(table.index).dropna()
    groups = groups.loc[select_one_per_group(groups.index, person_ids)]
    membership, table = pd.get_dummies(groups.to_numpy()), table.loc[groups.index]
    membership = membership[sort_groups(membership.columns)]
    z = standardise_table(table).mask(table.isna()) if len(table) else table
    return z, membership.loc[:, membership.sum().between(2, len(membership) - 2)]


def compute_upregulation_p(
    values: np.ndarray, membership: np.ndarray, strata: np.ndarray
) -> np.ndarray:
    """Test whether each column is higher in each group than in the other patients of a stratum.

    Two tests that are valid in the far tail are run on the observed values. The Wilcoxon
    rank-sum test (van Elteren's, with several strata) has no correction for ties, with which it
    overstates sparse data. Fisher's exact test of lying above the median has the power that this
    gives up. The smaller p is doubled for the choice, and again as in a two-sided test.

    Args:
        values: patients × columns.
        membership: patients × groups, true for a member.
        strata: each patient's stratum code.

    Returns:
        Groups × columns of p-values.
    """
    p = np.ones((membership.shape[1], values.shape[1]))
    stratum_rows = [np.flatnonzero(strata == code) for code in np.unique(strata)]
    for start in range(0, values.shape[1] if len(p) else 0, _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        rank_sum, variance, overlap, expected, max_overlap = np.zeros((5, *p[:, block].shape))
        for rows in stratum_rows:
            ranks = rankdata(values[rows, block], axis=0, nan_policy="omit")
            in_group = membership[rows].T.astype(float)
            is_observed = ~np.isnan(ranks)
            total, size = is_observed.sum(axis=0), in_group @ is_observed
            centred = np.where(is_observed, ranks - (total + 1) / 2, 0)
            rank_sum += in_group @ centred / (total + 1)
            variance += size * (total - size) / (12 * (total + 1))
            high_count = (centred > 0).sum(axis=0)
            # The minimum overlap that the marginal totals imply is not evidence.
            min_overlap = np.maximum(0, size + high_count - total) * (len(stratum_rows) > 1)
            overlap += in_group @ (centred > 0) - min_overlap
            expected += size * high_count / total.clip(1) - min_overlap
            max_overlap += np.minimum(size, high_count) - min_overlap
        continuity = 0.5 / (1 + len(values) if len(stratum_rows) > 1 else 1 + total)
        rank_sum_p = norm.sf((rank_sum - continuity) / np.sqrt(variance).clip(1e-12))
        if len(stratum_rows) == 1:
            fisher_p = compute_overlap_p(overlap, total, high_count, size)
        else:  # a sum of hypergeometric counts has a lighter tail than this binomial
            rate = (expected / max_overlap.clip(1)).clip(0, 1)
            fisher_p = binom.sf(overlap - 1, max_overlap, rate)
        p[:, block] = 4 * np.fmin(rank_sum_p, fisher_p)
    return p.clip(max=1)


def compute_overlap_p(
    overlap: ArrayLike, total: ArrayLike, first_size: ArrayLike, second_size: ArrayLike
) -> np.ndarray:
    """Compute an upper bound on the upper tail of the hypergeometric distribution.

    The tail's terms decay faster than a geometric series, whose sum is close to it for a small p
    and is much faster to compute.

    Args:
        overlap: the size of the intersection of two subsets.
        total: the size of the population.
        first_size: the size of one subset.
        second_size: the size of the other.

    Returns:
        The bound on the probability of at least `overlap`.
    """
    term = hypergeom.logpmf(overlap, total, first_size, second_size)
    ratio = np.exp(hypergeom.logpmf(np.add(overlap, 1), total, first_size, second_size) - term)
    return np.where(ratio < 1, np.exp(term) / (1 - ratio).clip(1e-9), 1).clip(max=1)


def _compute_effect_sizes(z: pd.DataFrame, membership: pd.DataFrame) -> pd.DataFrame:
    """Return Cohen's d for every group and feature, with missing values imputed by the mean."""
    values, in_group = np.nan_to_num(z.to_numpy()), membership.to_numpy(np.float32).T
    n = in_group.sum(axis=1, keepdims=True)
    n_rest = len(z) - n
    mean, rest_mean = in_group @ values / n, (1 - in_group) @ values / n_rest
    sum_squares = np.square(values).sum(axis=0, dtype=float)
    variance = (sum_squares - n * mean**2 - n_rest * rest_mean**2) / (len(z) - 2)
    effect = (mean - rest_mean) / np.sqrt(variance.clip(1e-6))
    pairs = pd.MultiIndex.from_product([membership.columns, z.columns], names=["group", "feature"])
    observed_means = in_group @ values / (in_group @ z.notna().to_numpy()).clip(1)
    is_highest = observed_means >= observed_means.max(axis=0, initial=-np.inf)
    columns = {"effect": effect.ravel(), "highest": is_highest.ravel()}
    effects = pd.DataFrame(columns, pairs).reset_index()
    if (labels := label_features(z.columns)).tolist() != z.columns.tolist():
        effects.insert(2, "symbol", np.tile(labels, membership.shape[1]))
    return effects


def _sort_by_effect(effects: pd.DataFrame) -> pd.DataFrame:
    effects = effects[effects["effect"] > 0]
    order = np.lexsort([-effects["effect"], pd.factorize(effects["group"])[0]])
    return effects.iloc[order].reset_index(drop=True)


def summarise_groups(
    groups: pd.Series, markers: pd.DataFrame, terms: pd.DataFrame | None
) -> pd.DataFrame:
    """Return the size, first five `markers` and most significant of `terms` of each of `groups`."""
    table = groups.value_counts().rename_axis("group").to_frame("patients")
    table, first = table.loc[sort_groups(table.index)], markers[markers["rank"] <= 5]
    table["markers"] = first.get("symbol", first["feature"]).groupby(first["group"]).agg(", ".join)
    if terms is None or terms.empty:
        return table
    best = terms.sort_values(["FDR-adjusted p", "p"]).drop_duplicates("group").set_index("group")
    return table.join(best[["term", "FDR-adjusted p"]])


def compute_marker_means(
    table: pd.DataFrame, groups: pd.Series, markers: pd.DataFrame
) -> pd.DataFrame:
    """Return features × `groups`: the mean z-score in `table` of each group's first `markers`."""
    means = compute_marker_scores(table, markers).groupby(groups).mean()
    return means.loc[sort_groups(means.index)].T


def compute_marker_scores(table: pd.DataFrame, markers: pd.DataFrame) -> pd.DataFrame:
    """Return the z-scores in `table` of each group's first `markers`, named by gene symbol."""
    max_rank = min(6, max(1, 36 // max(1, markers["group"].nunique())))
    first = markers[markers["rank"] <= max_rank].drop_duplicates("feature")
    labels = pd.Index(first.get("symbol", first["feature"]), name=table.columns.name)
    return _compute_z_scores(table, first["feature"]).set_axis(labels, axis=1)


def score_signature(table: pd.DataFrame, genes: Iterable[str]) -> tuple[pd.Series, list[str]]:
    """Return each patient's mean z-score over the `genes` in `table`, and their column names."""
    measured = table.columns[normalise_feature_names(table.columns).isin(list(genes))]
    return _compute_z_scores(table, measured).mean(axis=1), measured.tolist()


def _compute_z_scores(table: pd.DataFrame, features: Iterable[str]) -> pd.DataFrame:
    """Return `standardise_table(table)[features]`. The other columns matter only for count data."""
    subset = table[list(features)]
    if subset.empty or any(is_count_data(part.to_numpy()) for part in (table, subset)):
        return standardise_table(table)[subset.columns]
    return standardise_table(subset)
