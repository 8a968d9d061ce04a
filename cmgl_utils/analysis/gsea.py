"""Gene set enrichment analysis (GSEA) by phenotype permutation within batches.

The scores equal gseapy's for the same ranking. gseapy cannot restrict its permutations to a batch.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from cmgl_utils.analysis.markers import build_group_design, get_stratum_codes
from cmgl_utils.data.matching import normalise_feature_names, resolve_gene_symbols
from cmgl_utils.datasets.gene_sets import load_gene_sets

PERMUTATION_COUNT = 199
_MAX_GROUP_COUNT = 6


def compute_running_scores(
    table: pd.DataFrame,
    groups: pd.Series,
    terms: pd.DataFrame,
    libraries: Iterable[str | Path],
    person_ids: pd.Series | None = None,
    strata: pd.Series | None = None,
) -> pd.DataFrame:
    """Compute the GSEA running score of each group's most significant term, for up to 6 groups.

    Genes are ranked by their correlation with membership of the group, within strata.

    Args:
        table: patients × features.
        groups: each patient's class.
        terms: a non-empty result of `find_enriched_sets`.
        libraries: the libraries that `terms` came from.
        person_ids: as for `find_upregulated`.
        strata: as for `find_upregulated`.

    Returns:
        The vertices of each running score: `group`, `term`, `rank`, `running score`, and `feature`
        where a gene of the set raises it. `ES` is the enrichment score, `NES` its ratio to the mean
        of the permuted scores of its sign, and `p` their fraction that is as extreme.
    """
    z, membership = build_group_design(table, groups, person_ids)
    codes, rng = get_stratum_codes(strata, z.index), np.random.default_rng(0)
    values = np.nan_to_num((z - z.groupby(codes).transform("mean")).to_numpy(np.float32))
    values /= np.linalg.norm(values, axis=0).clip(1e-9)
    orders = np.tile(np.arange(len(z)), (1 + PERMUTATION_COUNT, 1))
    for rows in pd.Series(codes).groupby(codes).indices.values():
        orders[1:, rows] = rng.permuted(orders[1:, rows], axis=1)

    paths = {Path(library).name: library for library in libraries}
    names = resolve_gene_symbols(z.columns), normalise_feature_names(z.columns)
    best = terms.sort_values("p", kind="stable").drop_duplicates("group").head(_MAX_GROUP_COUNT)
    parts = []
    for group, library, term in best.sort_index()[["group", "library", "term"]].to_numpy():
        genes = load_gene_sets(paths[library])[term]
        in_set = names[0].isin(genes) | names[1].isin(genes)
        metrics = membership[group].to_numpy(np.float32)[orders] @ values
        part = _test_set(metrics, in_set, z.columns)
        parts.append(part.assign(group=group, term=term))
    return pd.concat(parts, ignore_index=True)


def _test_set(metrics: np.ndarray, in_set: np.ndarray, features: pd.Index) -> pd.DataFrame:
    """Return one group's rows. The first row of `metrics` is observed, and the rest permuted."""
    order = np.argsort(-metrics, axis=1)
    ranks = np.nonzero(in_set[order])[1].reshape(len(metrics), -1)
    hits = np.take_along_axis(order, ranks, axis=1)
    weights = np.abs(np.take_along_axis(metrics, hits, axis=1)) + 1e-12
    weights /= weights.sum(axis=1, keepdims=True)
    # The running score is piecewise linear, with a vertex before and after each hit.
    after = weights.cumsum(axis=1) - (ranks - np.arange(ranks.shape[1])) / max(1, (~in_set).sum())
    vertices = np.stack([after - weights, after], axis=2).reshape(len(metrics), -1)
    scores = vertices[np.arange(len(metrics)), np.abs(vertices).argmax(axis=1)]
    null = np.abs(scores[1:][scores[1:] * scores[0] > 0])
    names = np.column_stack([np.full(ranks.shape[1], None), features[hits[0]]]).ravel()
    return pd.DataFrame(
        {
            "rank": np.r_[0, np.column_stack([ranks[0], ranks[0] + 1]).ravel(), len(in_set)],
            "running score": np.r_[0, vertices[0], 0],
            "feature": [None, *names, None],
            "ES": scores[0],
            "NES": scores[0] / null.mean() if len(null) else np.nan,
            "p": (1 + (null >= abs(scores[0])).sum()) / (1 + len(null)),
        }
    )
