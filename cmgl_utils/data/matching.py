"""Match the features of two tables by exact name, normalised name or gene identity."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cmgl_utils.data.genes import ENSEMBL, ENTREZ, OLD_SYMBOL, SYMBOL, identify_genes, match_genes
from cmgl_utils.data.names import match_pattern, normalise_column_name
from cmgl_utils.data.omic_types import infer_omic_type
from cmgl_utils.exceptions import DataError

SAME_NAME, SPELLING, NOT_FOUND = "same name", "other spelling", "not found"
MATCH_METHODS = (SAME_NAME, SPELLING, ENSEMBL, ENTREZ, OLD_SYMBOL, NOT_FOUND)
# Indices into the expected names, the actual names and MATCH_METHODS.
type _Matches = tuple[np.ndarray, np.ndarray, np.ndarray | int]
_CPG = r"cg\d{8}\w*|ch[-.]\w+[-.]\w+|rs\d+"  # the probes of a methylation array
MIN_SHARED = 50  # features that an omic needs in both cohorts
MIN_OVERLAP = 0.7  # of the features that a typical training patient had


def normalise_feature_names(names: Iterable[str]) -> pd.Index:
    """Return a key for each of `names` that is independent of case, punctuation and ID suffix.

    `hsa.let.7a.1` and `hsa-let-7a-1` share a key, as do `HLA_F|3134` and `HLA-F`.
    """
    keys = pc.utf8_upper(pc.utf8_normalize(pa.array(list(names), pa.string()), "NFD"))
    keys = _replace_pattern(keys, "|", r"\|.+$", "")
    keys = _replace_pattern(keys, "ENSG", r"^(ENSG\d{11})\.\d+$", r"\1")
    # Strip the suffix of SYMBOL_entrez, but not of gene_1, gene_2, ..., whose keys would collide.
    symbols, limit = _replace_pattern(keys, "_", r"_\d+$", ""), 0.9 * len(keys)
    if np.sum(np.asarray(pc.not_equal(symbols, keys))) > limit and len(symbols.unique()) > limit:
        keys = symbols
    return pd.Index(np.asarray(pc.replace_substring_regex(keys, r"[-._\s\pZ]+", "-")), dtype=object)


def _replace_pattern(names: pa.Array, marker: str, pattern: str, replacement: str) -> pa.Array:
    """Replace `pattern` in `names`, skipping the slow regex if no name contains `marker`."""
    if not pc.any(pc.match_substring(names, marker)).as_py():
        return names
    return pc.replace_substring_regex(names, pattern, replacement)


def resolve_gene_symbols(names: pd.Index) -> pd.Index:
    """Return the normalised `names`, with current symbols for gene IDs and old symbols.

    A name is not replaced if another feature already has its gene's current symbol.
    """
    keys = normalise_feature_names(names)
    if not len(rows := np.flatnonzero(~match_pattern(pa.array(keys, pa.string()), _CPG))):
        return keys
    symbols, existing = keys.to_numpy(copy=True), set(keys)
    for row, gene in zip(rows, identify_genes(names[rows]), strict=True):
        if gene and gene.symbol.upper() not in existing:
            symbols[row] = gene.symbol.upper()
    return pd.Index(symbols)


def match_features(expected: pd.Index, actual: pd.Index) -> np.ndarray:
    """Return the index in `actual` of each name in `expected`, or -1 if it has no match.

    The order of precedence is the same name, another spelling, another name of the same gene.
    """
    return _match_names(expected, actual)[0]


def count_matches(wanted: pd.Index, given: pd.Index) -> pd.Series:
    """Return how many of the `wanted` names each of `MATCH_METHODS` matches in `given`.

    >>> count_matches(pd.Index(["ESR1", "TP53"]), pd.Index(["ENSG00000091831.24", "TP53"]))
    matched by
    same name         1
    other spelling    0
    Ensembl ID        1
    Entrez ID         0
    old symbol        0
    not found         0
    Name: features, dtype: int64
    """
    counts = np.bincount(_match_names(wanted, given)[1], minlength=len(MATCH_METHODS))
    return pd.Series(counts, pd.Index(MATCH_METHODS, name="matched by"), name="features")


def match_omics(expected: Mapping[str, pd.Index], actual: Mapping[str, pd.Index]) -> dict[str, str]:
    """Pair omics by name, and the remaining ones by their features where that is unambiguous.

    Two omics whose names state different types, such as `mrna` and `cnv`, are never paired.

    Args:
        expected: the feature names of each omic of a model or a reference cohort.
        actual: the feature names of each omic of a new cohort.

    Returns:
        The name in `actual` of each omic of `expected` that has a match, in that order.

    >>> genes = pd.Index(["ESR1", "TP53"])
    >>> match_omics({"train": genes}, {"test": genes}), match_omics({"mrna": genes}, {"cnv": genes})
    ({'train': 'test'}, {})
    """
    by_name = {name.casefold(): name for name in actual}
    pairs = {omic: by_name[omic.casefold()] for omic in expected if omic.casefold() in by_name}
    if len(pairs) == min(len(expected), len(actual)):
        return pairs
    has_named_pair = bool(pairs)
    scores = np.array(
        [
            [_score_pair(first, second, has_named_pair) for second in actual.items()]
            for first in expected.items()
        ]
    )
    for (row, column), score in np.ndenumerate(scores):
        omic, name = list(expected)[row], list(actual)[column]
        competing = np.append(np.delete(scores[row], column), np.delete(scores[:, column], row))
        if (
            score > 2 * competing.max(initial=0)
            and omic not in pairs
            and name not in pairs.values()
        ):
            pairs[omic] = name
    return {omic: pairs[omic] for omic in expected if omic in pairs}


def _score_pair(
    expected: tuple[str, pd.Index], actual: tuple[str, pd.Index], has_named_pair: bool
) -> float:
    """Return the fraction of expected features matched, × 10 if both names state the same type.

    It is 0 for too few features. If other omics are paired by name, this table may be unrelated
    to the model, and needs `MIN_OVERLAP`.
    """
    types = [infer_omic_type(name) for name, _ in (expected, actual)]
    if all(types) and types[0] != types[1]:
        return 0.0
    matched = match_features(expected[1], actual[1]) >= 0
    min_fraction = MIN_OVERLAP if has_named_pair else min(0.5, MIN_SHARED / len(matched))
    return matched.mean() * (10 if all(types) else 1) if matched.mean() >= min_fraction else 0.0


def get_features(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.Index]:
    """Return the feature names of each omic in `tables`."""
    return {omic: table.columns for omic, table in tables.items()}


def find_shared_features(
    names: tuple[str, str], first: Mapping[str, pd.DataFrame], second: Mapping[str, pd.DataFrame]
) -> dict[str, pd.Index]:
    """Find the features that two cohorts share, in the omics that `match_omics` pairs.

    Args:
        names: the two cohorts' names, for the error message.
        first: the first cohort's tables.
        second: the second cohort's tables.

    Returns:
        The shared features under their names in `first`, for omics with `MIN_SHARED` or more.
    """
    expected, actual = get_features(first), get_features(second)
    shared = {
        omic: expected[omic][match_features(expected[omic], actual[name]) >= 0]
        for omic, name in match_omics(expected, actual).items()
    }
    counts = {omic: len(features) for omic, features in shared.items()}
    if max(counts.values(), default=0) < MIN_SHARED:
        raise DataError(
            f"Too little overlap: {names[0]} has {list(first)} and {names[1]} has {list(second)}. "
            f"They share {counts or 'no omic'}, and an omic needs {MIN_SHARED} of the same "
            "features in both. Where several tables have them, give the omics the same name."
        )
    return {omic: features for omic, features in shared.items() if len(features) >= MIN_SHARED}


def _match_names(expected: pd.Index, actual: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """Return each `expected` feature's index in `actual`, and its index in `MATCH_METHODS`."""
    indices = actual.get_indexer(expected)
    methods = np.full(len(expected), MATCH_METHODS.index(SAME_NAME))
    if (indices >= 0).all():
        return indices, methods
    methods[indices < 0] = MATCH_METHODS.index(SPELLING)
    for matcher in (_match_by_spelling, _match_by_gene):
        unused = np.ones(len(actual), bool)
        unused[indices[indices >= 0]] = False
        if unused.any() and (indices < 0).any():
            rows, columns, method = matcher(expected, actual, indices < 0, unused)
            indices[rows], methods[rows] = columns, method
    # A version-1 model distinguished `A` from `A (2)` by row order, which a new file may change.
    if stems := [name[:-4] for name in expected[indices < 0] if name.endswith(" (2)")]:
        indices[expected.isin(stems)] = -1
    methods[indices < 0] = MATCH_METHODS.index(NOT_FOUND)
    return indices, methods


def _match_by_spelling(
    expected: pd.Index, actual: pd.Index, missing: np.ndarray, unused: np.ndarray
) -> _Matches:
    queries, candidates = _find_unique_keys(expected, missing), _find_unique_keys(actual, unused)
    indices = candidates.index.get_indexer(queries.index)
    rows, columns = queries.to_numpy()[indices >= 0], candidates.to_numpy()[indices[indices >= 0]]
    pairs = zip(expected[rows], actual[columns], strict=True)
    is_match = np.array([not _is_probe_conflict(a, b) for a, b in pairs], bool)
    return rows[is_match], columns[is_match], MATCH_METHODS.index(SPELLING)


def _find_unique_keys(names: pd.Index, mask: np.ndarray) -> pd.Series:
    """Return the indices of `names[mask]` by normalised key, for the keys that are unique."""
    keys = normalise_feature_names(names)[mask].to_numpy(copy=True)
    # Otherwise `CD99|ENSG00000002586.20_PAR_Y`, which is empty, would match CD99.
    keys[np.array(["_PAR_Y" in name for name in names[mask]], bool)] += "|Y"
    indices = pd.Series(np.flatnonzero(mask), keys)
    return indices[~indices.index.duplicated(keep=False)]


def _is_probe_conflict(a: str, b: str) -> bool:
    if "|" not in a or "|" not in b:
        return False
    probe_a, probe_b = (normalise_column_name(name.partition("|")[2]) for name in (a, b))
    return bool(probe_a and probe_b and probe_a != probe_b)


def _match_by_gene(
    expected: pd.Index, actual: pd.Index, missing: np.ndarray, unused: np.ndarray
) -> _Matches:
    queries, candidates = (
        np.flatnonzero(~match_pattern(pa.array(names, pa.string()), rf"(.*\|)?({_CPG})"))
        for names in (expected, actual)
    )
    pairs = []
    if missing[queries].any() and unused[candidates].any():
        for a, b, name_type in match_genes(expected[queries], actual[candidates]):
            if missing[queries[a]] and unused[candidates[b]]:
                method = SPELLING if name_type == SYMBOL else name_type
                pairs.append((queries[a], candidates[b], MATCH_METHODS.index(method)))
    rows, columns, methods = np.array(pairs, int).reshape(-1, 3).T
    return rows, columns, methods
