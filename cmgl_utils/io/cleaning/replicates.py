"""Group technical replicates: samples with different IDs that measure the same material."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cmgl_utils.data.duplicates import DuplicateSearch, has_discrete_calls
from cmgl_utils.data.studies import find_study_column, format_levels

# The replicate token of an ID such as `M01_rep1`, `M01Rep2`, `S3-techrep.2` or `rep1_M01`.
_REPLICATE_TOKEN = re.compile(
    r"(?:^|[\W_]+|(?<=\d))(?P<technical>tech(?:nical)?[\W_]*)?"
    r"(?<!bio[\W_])(?<!biological[\W_])rep(?:l|licate)?(?:[\W_]*\d+|[\W_]*[a-f]$|$)(?![^\W_])",
    re.IGNORECASE,
)
# Fewer or larger stems name conditions, as in `tumour_rep1` to `tumour_rep20`.
_MIN_STEM_COUNT, _MAX_STEM_SIZE = 10, 6
_MAX_SMALL_BATCH_SIZE = 6  # a batch up to this size resembles a set of replicates
_MIN_STUDY_SIZE = 10  # to standardise the features of a study


def group_replicates(
    omics: Mapping[str, pd.DataFrame],
    count_omics: Collection[str],
    clinical: pd.DataFrame,
    batch_columns: Collection[str],
    notes: list[str],
) -> pd.DataFrame:
    """Give the replicates of one sample the same value in the `group` column.

    Two samples are replicates if their IDs differ only in a replicate number, or if they are nearly
    identical in one omic. Unless that profile is an almost exact copy, no other omic may show them
    to be different patients. With several studies, the search is repeated on z-scores within each
    study, which finds a sample that two studies normalised differently.

    Args:
        omics: tables of patients × features.
        count_omics: the names of those that hold counts.
        clinical: a row for every patient. Its existing groups are kept, or merged.
        batch_columns: its batch columns. A tiny batch is not taken for a set of replicates.
        notes: receives a note for the IDs, and for each omic, that show replicates.

    Returns:
        `clinical`, unchanged if every set of replicates already shares a group.
    """
    clinical = _group_profiles(omics, count_omics, clinical, batch_columns, notes)
    column = find_study_column(batch_columns)
    if column is None or column not in clinical or clinical[column].nunique() < 2:
        return clinical
    studies = format_levels(clinical[column])
    tables = {
        omic: _standardise_studies(table, studies, omic in count_omics)
        for omic, table in omics.items()
    }
    return _group_profiles(tables, (), clinical, batch_columns, notes)


def _standardise_studies(table: pd.DataFrame, studies: pd.Series, is_counts: bool) -> pd.DataFrame:
    """Return z-scores within `studies`, without small studies. Discrete calls are unchanged."""
    table = table.iloc[:, :: 1 + table.shape[1] // 3000]
    values = table.to_numpy(np.float32, copy=True)
    values = np.log2(1 + values.clip(0)) if is_counts else values
    is_kept = np.ones(len(table), bool)
    if values.size and table.shape[1] > 1 and not has_discrete_calls(values):
        for rows in table.groupby(studies[table.index]).indices.values():
            part = pd.DataFrame(values[rows])
            values[rows] = ((part - part.mean()) / part.std().clip(1e-6)).to_numpy()
            is_kept[rows] = len(rows) >= _MIN_STUDY_SIZE
    return pd.DataFrame(values, table.index)[is_kept]


def _group_profiles(
    omics: Mapping[str, pd.DataFrame],
    count_omics: Collection[str],
    clinical: pd.DataFrame,
    batch_columns: Collection[str],
    notes: list[str],
) -> pd.DataFrame:
    """Run one search of `group_replicates`, whose arguments it takes."""
    groups = clinical.get("group", pd.Series(np.nan, clinical.index)).astype(object)
    searches = {omic: DuplicateSearch(table, omic in count_omics) for omic, table in omics.items()}
    edges = []
    pairs = _find_id_pairs(clinical.index)
    if len(pairs := pairs[groups.to_numpy()[pairs[:, 0]] != groups.to_numpy()[pairs[:, 1]]]):
        edges.append(pairs)
        first, second = clinical.index[pairs[0]]
        notes.append(
            f"{len(np.unique(pairs))} samples, such as {first!r} and {second!r}, have IDs that "
            "differ only in a replicate number. As technical replicates they get the same "
            "`group`, and share a fold"
        )
    for omic, search in searches.items():
        if not len(pairs := search.pairs):
            continue
        is_distinct = np.any([other.is_distinct(pairs) for other in searches.values()], axis=0)
        for _, levels in clinical.filter(batch_columns).items():
            small_levels = levels.where(levels.map(levels.value_counts()) <= _MAX_SMALL_BATCH_SIZE)
            first, second = (small_levels.loc[samples].to_numpy() for samples in pairs.T)
            is_distinct |= pd.notna(first) & (first == second)
        is_grouped = groups[pairs[:, 0]].to_numpy() == groups[pairs[:, 1]].to_numpy()
        if len(pairs := pairs[(search.is_copy(pairs) | ~is_distinct) & ~is_grouped]):
            edges.append(clinical.index.get_indexer(pairs.ravel()).reshape(-1, 2))
            notes.append(
                f"{omic}: {len(np.unique(edges[-1]))} samples, such as {pairs[0, 0]!r} and "
                f"{pairs[0, 1]!r}, have a nearly identical profile. As technical replicates they "
                "get the same `group`, and share a fold"
            )
    if not edges:
        return clinical
    rows = pd.Series(np.arange(len(clinical)), clinical.index)
    edges.append(np.column_stack([rows, rows.groupby(groups).transform("first").fillna(rows)]))
    components = label_components(np.vstack(edges).astype(int), len(rows))
    default_names = ("replicates of " + clinical.index.to_series()).groupby(components)
    default_names = default_names.transform("first").where(np.bincount(components)[components] > 1)
    names = groups.groupby(components).transform("first")
    return clinical.assign(group=names.where(names.notna(), default_names))


def _find_id_pairs(samples: pd.Index) -> np.ndarray:
    """Return pairs of indices that connect the `samples` whose IDs share a replicate stem."""
    stems, is_technical = [], []
    for sample in map(str, samples):
        token = [None, *_REPLICATE_TOKEN.finditer(sample)][-1]
        stems.append(sample[: token.start()] + sample[token.end() :] if token else sample)
        is_technical.append(bool(token and token["technical"] and stems[-1]))
    _, first_rows, codes, sizes = np.unique(
        stems, return_index=True, return_inverse=True, return_counts=True
    )
    is_sample_stem = (sizes <= _MAX_STEM_SIZE) & (len(sizes) >= _MIN_STEM_COUNT)
    is_sample_stem[codes[is_technical]] = True
    pairs = np.column_stack([first_rows[codes], np.arange(len(codes))])
    return pairs[is_sample_stem[codes] & (pairs[:, 0] != pairs[:, 1])]


def label_components(pairs: np.ndarray, row_count: int) -> np.ndarray:
    """Return a code for each row, shared by the rows that `pairs` of indices connect."""
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (row_count, row_count))
    return connected_components(graph, directed=False)[1]
