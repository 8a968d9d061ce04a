"""Find the gene sets that are upregulated in a group and enriched in its markers, offline."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control
from sklearn.preprocessing import MultiLabelBinarizer

from cmgl_utils.analysis.markers import (
    build_group_design,
    compute_upregulation_p,
    find_upregulated,
    get_stratum_codes,
)
from cmgl_utils.data.matching import normalise_feature_names, resolve_gene_symbols
from cmgl_utils.data.preprocess import standardise_table
from cmgl_utils.datasets.catalogue import list_cached_datasets
from cmgl_utils.datasets.gene_sets import GENE_ONTOLOGY, load_gene_sets
from cmgl_utils.evaluation.statistics import ALPHA
from cmgl_utils.exceptions import UnknownGenesError

_SET_SIZES = range(5, 501)  # in measured genes
_COLUMNS = ["group", "library", "term", "overlap", "size", "p", "FDR-adjusted p", "genes"]


def list_default_libraries() -> list[str]:
    """Return the built-in Gene Ontology libraries, with KEGG and Hallmark if downloaded."""
    return [*GENE_ONTOLOGY, *list_cached_datasets("kegg", "hallmark")]


def find_enriched_sets(
    table: pd.DataFrame,
    groups: pd.Series,
    libraries: Iterable[str | Path],
    person_ids: pd.Series | None = None,
    alpha: float = ALPHA,
    markers: pd.DataFrame | None = None,
    strata: pd.Series | None = None,
) -> pd.DataFrame:
    """Find each group's enriched gene sets.

    A term's p is the larger of two. One is gseapy's hypergeometric test of the group's significant
    markers against the measured genes. It assumes independent genes, so the other tests whether the
    set's mean z-score is upregulated in the group, with patients as the sample. Benjamini–Hochberg
    runs over every group, library and set, including those with no marker.

    Args:
        table: patients × features.
        groups: each patient's class.
        libraries: the names or GMT files of the gene-set libraries.
        person_ids: as for `find_upregulated`.
        alpha: the maximum FDR-adjusted p.
        markers: the result of `find_upregulated`, if it is already computed.
        strata: as for `find_upregulated`.

    Returns:
        A row per group and significant term, with its upregulated genes.

    Raises:
        UnknownGenesError: no feature is a gene of the libraries.
    """
    symbols = pd.Series(resolve_gene_symbols(table.columns), table.columns)
    sets = _select_measured_sets(libraries, symbols)
    if markers is None:
        markers = find_upregulated(table, groups, person_ids, strata)
    if markers.empty or sets.empty:
        return pd.DataFrame(columns=_COLUMNS).astype({"p": float, "FDR-adjusted p": float})
    z, membership = build_group_design(table, groups, person_ids)
    set_scores = _compute_set_scores(z, symbols, sets["genes"])
    stratum_codes = get_stratum_codes(strata, z.index)
    set_p = compute_upregulation_p(set_scores, membership.to_numpy(), stratum_codes)
    size, parts = sets["genes"].map(len), []
    for group, patient_p in zip(membership.columns, set_p, strict=True):
        marker_genes = symbols.loc[markers.loc[markers["group"] == group, "feature"]]
        rank = {gene: index for index, gene in enumerate(marker_genes.unique())}
        hits = sets["genes"].map(set(rank).intersection).apply(sorted, key=rank.get)
        overlap, genes = hits.map(len), hits.map(", ".join)
        # A term whose patient-level p exceeds `alpha` cannot be reported, nor change the
        # adjusted p of one that is, so only the others need the second test.
        p, is_tested = np.ones(len(sets)), (patient_p <= alpha) & (overlap > 0).to_numpy()
        # gseapy tests one set at a time, and the p-value depends only on the overlap and the size.
        keys = np.column_stack([overlap, size])[is_tested]
        _, first_rows, codes = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        distinct_sets = sets["genes"][is_tested].iloc[first_rows]
        overlap_p = _test_overrepresentation(rank, distinct_sets, symbols.nunique())[codes]
        p[is_tested] = np.maximum(patient_p[is_tested], overlap_p)
        parts.append(sets.assign(group=group, overlap=overlap, size=size, p=p, genes=genes))
    tests = pd.concat(parts)
    tests["FDR-adjusted p"] = false_discovery_control(tests["p"])
    is_significant = (tests["FDR-adjusted p"] <= alpha) & (tests["overlap"] > 0)
    tests["order"] = pd.factorize(tests["group"])[0]
    return tests[is_significant].sort_values(["order", "p", "term"], ignore_index=True)[_COLUMNS]


def score_gene_sets(table: pd.DataFrame, libraries: Iterable[str | Path]) -> pd.DataFrame:
    """Return patients × terms: the mean z-score in `table` of each gene set of `libraries`."""
    symbols = pd.Series(resolve_gene_symbols(table.columns), table.columns)
    sets = _select_measured_sets(libraries, symbols).drop_duplicates("term")
    z = standardise_table(table).mask(table.isna())
    scores = _compute_set_scores(z, symbols, sets["genes"])
    return pd.DataFrame(scores, table.index, sets["term"].to_numpy())


def _test_overrepresentation(
    markers: Iterable[str], gene_sets: pd.Series, background_size: int
) -> np.ndarray:
    """Return gseapy's hypergeometric p-value for each of `gene_sets`, which all have a marker."""
    if gene_sets.empty:
        return np.ones(0)
    import gseapy  # slow to import

    # A dictionary of sets keeps gseapy offline. The prefix stops it from parsing a numeric name.
    library = {str(row): [f"G:{gene}" for gene in genes] for row, genes in enumerate(gene_sets)}
    gene_list = [f"G:{gene}" for gene in markers]
    results = gseapy.enrich(gene_list, library, background=background_size, no_plot=True).results
    return results.set_index("Term").loc[list(library), "P-value"].to_numpy()


def _select_measured_sets(libraries: Iterable[str | Path], symbols: pd.Series) -> pd.DataFrame:
    """Return the library, term and measured genes of each set whose size is in `_SET_SIZES`."""
    # A library may list a gene under its current symbol, or under its name in the table.
    measured = dict(zip(normalise_feature_names(symbols.index), symbols, strict=True))
    measured |= {symbol: symbol for symbol in symbols}
    rows = [
        (Path(library).name, term, {measured[gene] for gene in genes if gene in measured})
        for library in libraries
        for term, genes in load_gene_sets(library).items()
    ]
    if not any(genes for *_, genes in rows):
        raise UnknownGenesError(
            f"None of the features, such as {symbols.index[0]!r}, is a gene of these sets. "
            "Enrichment needs features named by gene symbol, Ensembl ID or Entrez ID."
        )
    sets = pd.DataFrame(rows, columns=["library", "term", "genes"])
    return sets[sets["genes"].map(len).isin(_SET_SIZES)]


def _compute_set_scores(z: pd.DataFrame, symbols: pd.Series, sets: pd.Series) -> np.ndarray:
    """Return patients × sets: the mean of the observed z-scores, or NaN if there are none."""
    codes, genes = pd.factorize(symbols)
    indicator = MultiLabelBinarizer(classes=genes, sparse_output=True).fit_transform(sets)
    indicator = indicator[:, codes].T.astype(np.float32)
    counts = z.notna().to_numpy() @ indicator
    return np.nan_to_num(z.to_numpy()) @ indicator / np.where(counts > 0, counts, np.nan)
