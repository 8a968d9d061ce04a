"""Find the technical variables from which discovered groups cannot be separated."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.graphs.batch_removal import compute_explained_variance

MAX_MUTUAL_INFORMATION = 0.25
MAX_EXPLAINED_VARIANCE = 0.5
_MIN_LEVEL_SIZE = 5  # smaller levels of an inferred variable are pooled
_MIN_BLOCK_WIDTH = 5  # features that are missing in exactly the same patients
_MIN_ACCESSION_GAP = 200  # between consecutive ID numbers of two submissions
_PREFIX_PATTERNS = (r"^(\D*)", r"^([^-_. ]+)[-_. ]", r"^([^-_. ]+[-_. ][^-_. ]+)[-_. ]")


def find_confounders(cohort: Cohort, groups: pd.Series) -> pd.DataFrame:
    """Compare the groups with the batch columns, the sample IDs and the missingness patterns.

    Args:
        cohort: the patients.
        groups: the group of each of `cohort.patients`.

    Returns:
        A row per confounding variable, the strongest first; empty if there is none.
        `mutual information` is its adjusted mutual information with `groups`, and
        `explained variance` the largest adjusted R² of one group's indicator on its levels.
        A variable is listed if either exceeds its `MAX_*` threshold.
    """
    indicators = pd.get_dummies(groups).to_numpy()
    rows = []
    for name, codes in _list_variables(cohort) if groups.nunique() > 1 else ():
        if 1 < len(np.unique(codes)) < len(codes):
            information = adjusted_mutual_info_score(codes, groups)
            explained = compute_explained_variance(indicators, codes).max()
            if information > MAX_MUTUAL_INFORMATION or explained > MAX_EXPLAINED_VARIANCE:
                rows.append((name, information, explained))
    table = pd.DataFrame(rows, columns=["variable", "mutual information", "explained variance"])
    table = table.sort_values("mutual information", ascending=False, kind="stable")
    return table.drop_duplicates("variable").set_index("variable")


def _list_variables(cohort: Cohort) -> list[tuple[str, np.ndarray]]:
    """Return a description and the level codes of each candidate. Descriptions can repeat."""
    ids = pd.Series(cohort.patients.astype(str))
    prefixes = [ids.str.extract(pattern)[0] for pattern in _PREFIX_PATTERNS]
    inferred = [("which omics were measured", _encode_rows(cohort.presence.to_numpy()))]
    inferred += [("the sample ID prefix", key) for key in (*prefixes, _find_accession_runs(ids))]
    for omic, table in cohort.omics.items():
        patterns = pd.Series(_find_missing_blocks(table.to_numpy()), table.index)
        if patterns.nunique() > 1:
            inferred.append((f"which features of {omic} are missing", patterns.reindex(ids)))
    variables = [
        (f"the column {name!r}", pd.factorize(column)[0]) for name, column in cohort.batches.items()
    ]
    for name, levels in inferred:
        codes = pd.factorize(levels, use_na_sentinel=False)[0]
        variables.append((name, np.where(np.bincount(codes)[codes] < _MIN_LEVEL_SIZE, -1, codes)))
    return variables


def _find_accession_runs(ids: pd.Series) -> pd.Series:
    """Label the runs of IDs with one prefix and nearby numbers, as in a GEO series."""
    parts = ids.str.extract(r"^(?P<prefix>\D*)(?P<number>[0-9]*)")
    parts = parts.assign(number=pd.to_numeric(parts["number"].str[:15], errors="coerce"))
    parts = parts.sort_values(["prefix", "number"])
    is_start = (parts["prefix"] != parts["prefix"].shift()) | (
        parts["number"].diff() > _MIN_ACCESSION_GAP
    )
    return is_start.cumsum().sort_index()


def _find_missing_blocks(values: np.ndarray) -> np.ndarray:
    """Encode each patient's missing feature blocks. Sporadic missing values form no block."""
    is_missing = np.isnan(values)
    is_missing = is_missing[:, is_missing.sum(axis=0) >= _MIN_LEVEL_SIZE]
    _, starts, widths = np.unique(_encode_rows(is_missing.T), return_index=True, return_counts=True)
    return _encode_rows(is_missing[:, starts[widths >= _MIN_BLOCK_WIDTH]])


def _encode_rows(mask: np.ndarray) -> np.ndarray:
    """Return one integer per row of a Boolean matrix, equal for equal rows."""
    return pd.factorize(pd.Series([row.tobytes() for row in mask], dtype=object))[0]
