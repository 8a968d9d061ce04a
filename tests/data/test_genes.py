from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import Cohort, load_cohort
from cmgl_utils.analysis.enrichment import find_enriched_sets
from cmgl_utils.analysis.markers import select_gene_omic
from cmgl_utils.data import genes
from cmgl_utils.data.genes import identify_genes
from cmgl_utils.data.matching import count_matches, match_features, resolve_gene_symbols
from cmgl_utils.datasets.catalogue import BUILTIN

SYMBOLS = ["ESR1", "TP53", "ERBB2", "ORC6", "NUF2"]
ENTREZ = ["2099", "7157", "2064", "23594", "83540"]
ENSEMBL = [f"ENSG{n:011}" for n in (91831, 141510, 141736, 91651, 143228)]
NAMES_BY_TYPE = {
    "symbol": SYMBOLS,
    "old": [*SYMBOLS[:3], "ORC6L", "CDCA1"],
    "entrez": ENTREZ,
    "spreadsheet": [f"{n}.0" for n in ENTREZ],
    "ensembl": ENSEMBL,
    "versioned": [f"{name}.12" for name in ENSEMBL],
    "symbol|entrez": list(map("{}|{}".format, SYMBOLS, ENTREZ, strict=True)),
    "symbol_entrez": list(map("{}_{}".format, SYMBOLS, ENTREZ, strict=True)),
    "ensembl|symbol": list(map("{}.3|{}".format, ENSEMBL, SYMBOLS, strict=True)),
    "symbol|ensembl": list(map("{}|{}".format, SYMBOLS, ENSEMBL, strict=True)),
}
PADDING_GENES = ["PGR", "EGFR", "MYC", "KRT5", "GATA3"]  # so that most names are current symbols


def match_names(expected, actual):
    return match_features(pd.Index(expected), pd.Index(actual)).tolist()


@pytest.fixture(scope="module")
def panel():
    """Sixty real genes."""
    table = pd.read_csv(BUILTIN / "genes.tsv.xz", sep="\t", dtype=str).dropna()
    return table[~table["ensembl"].str.contains("|", regex=False)].iloc[:18000:300]


@pytest.mark.parametrize(("expected", "actual"), list(permutations(NAMES_BY_TYPE, 2)))
def test_every_pair_of_name_types_matches(expected, actual):
    assert match_names(NAMES_BY_TYPE[expected], NAMES_BY_TYPE[actual][::-1]) == [4, 3, 2, 1, 0]


@pytest.mark.parametrize(
    ("expected", "actual", "indices"),
    [
        (["ORC6L"], ["ORC6", "orc6l", "ORC6L"], [2]),
        (["ORC6L"], ["ORC6", "orc6l"], [1]),
        ([ENSEMBL[3]], ["ORC6L", "ORC6"], [1]),
        (["ERBB2"], ["HER2", "NEU", "NGL"], [-1]),
        (["ORC6"], ["ORC6L", ENSEMBL[3]], [-1]),
        (["ORC6L", "ORC6"], [ENSEMBL[3]], [-1, 0]),
        (["ORC6L", "ORC6"], ["ORC6", ENSEMBL[3]], [-1, 0]),
        (["ORC6L", ENSEMBL[3]], ["ORC6"], [-1, -1]),
        (["NKX2-1"], ["TTF1"], [-1]),  # its alias, but another gene's symbol
        (["CDKN1A"], ["P21"], [-1]),  # an alias of several
        (["MIR21"], ["hsa-mir-21"], [-1]),
        (["ESR1"], ["LOC2099"], [0]),
        (["ORC6|ILMN_1"], ["ORC6L|ILMN_2"], [-1]),
        (["ORC6|ILMN_1"], ["ORC6L|ILMN_1"], [0]),
        (["ENSG00000000001|ESR1"], [ENSEMBL[0]], [-1]),
        (["CD99"], ["ENSG00000002586.20_PAR_Y", "ENSG00000002586.20"], [1]),
        (["CD99"], ["CD99|ENSG00000002586.20_PAR_Y", "CD99|ENSG00000002586.20"], [1]),
        (["CD99"], ["CD99|ENSG00000002586.20_PAR_Y"], [-1]),
        (["ENSG00000002586.14"], ["ENSG00000002586.20_PAR_Y"], [-1]),
    ],
)
def test_matching_follows_precedence_and_rejects_ambiguity(expected, actual, indices):
    assert match_names(expected + PADDING_GENES, actual + PADDING_GENES)[: len(expected)] == indices


@pytest.mark.parametrize(
    "names",
    [
        range(3),
        range(200),
        range(1, 20001),
        range(2001, 2100),
        [*range(1, 201), 450000],
        np.random.default_rng(0).choice(5000, 200, replace=False),
        [f"gene_{n}" for n in range(2090, 2110)],
        ["2099_at", "7157_at", "ILMN_2099", "cg00002099"],
        ["1p", "8q", "17p", "Xq"],
        ["hsa-mir-21", "hsa-let-7a-1", "miR-155"],
    ],
)
def test_identify_genes_rejects_non_gene_features(names):
    assert not any(identify_genes(map(str, names)))


def test_antibody_names_are_not_resolved_as_aliases():
    assert match_names(SYMBOLS, ["HER2", "P53", "ERALPHA", "PTEN", "AKT_pS473"]) == [-1] * 5


def test_numeric_suffix_is_entrez_id_only_if_most_match():
    assert [gene.symbol for gene in identify_genes(["ESR1|1", "TP53|2"])] == ["ESR1", "TP53"]
    assert match_names(SYMBOLS[:3], ["ESR1|2099", "TP53|7157", "?|2064"]) == [0, 1, 2]


def test_gene_table_is_loaded_lazily(monkeypatch):
    monkeypatch.setattr(genes, "_load_gene_table", None)
    probes = [f"cg{n:08}" for n in range(4)]
    assert match_names(["ESR1", "HLA-F"], ["HLA.F", "ESR1", "TP53"]) == [1, 0]
    assert match_names(probes[:3], probes[1:]) == [-1, 0, 1]


def test_count_matches_counts_each_method():
    expected = pd.Index([*SYMBOLS, "HLA-F", "PGR", "MYC"])
    actual = pd.Index([ENSEMBL[0], "ERBB2", "ORC6L", "CDCA1|83540", "HLA.F", "PGR"])
    assert count_matches(expected, actual).to_dict() == {
        "same name": 2,
        "other spelling": 1,
        "Ensembl ID": 1,
        "Entrez ID": 1,
        "old symbol": 1,
        "not found": 2,
    }


@pytest.mark.parametrize("index_label", ["", "sample", "gene_id"])
@pytest.mark.parametrize("patient", ["P{}", "{}"])
@pytest.mark.parametrize(
    ("name_type", "suffix"), [("entrez", ""), ("entrez", ".0"), ("ensembl", ".12")]
)
def test_rows_named_by_id_are_read_as_genes(
    tmp_path, panel, index_label, patient, name_type, suffix
):
    names, patients = (
        (panel[name_type] + suffix).tolist(),
        [patient.format(n) for n in range(1, 31)],
    )
    values = np.random.default_rng(0).normal(size=(len(names), len(patients)))
    pd.DataFrame(values, names, patients).to_csv(tmp_path / "mrna.csv", index_label=index_label)
    assert load_cohort(tmp_path).omics["mrna"].columns.tolist() == names


@pytest.mark.parametrize(
    ("features", "gene_set_ids"),
    [("entrez", "symbol"), ("ensembl", "symbol"), ("entrez", "entrez")],
)
def test_enrichment_reads_ids(tmp_path, panel, features, gene_set_ids):
    values = np.random.default_rng(0).normal(size=(40, len(panel)))
    values[:20, :10] += 3
    table = pd.DataFrame(values, [f"P{n}" for n in range(40)], panel[features].tolist())
    library = tmp_path / "sets.gmt"
    library.write_text("\t".join(["upregulated", "", *panel[gene_set_ids][:10]]))
    enriched = find_enriched_sets(table, pd.Series(["a"] * 20 + ["b"] * 20, table.index), [library])
    assert set(enriched["genes"].item().split(", ")) == set(panel["symbol"][:10].str.upper())
    other = table.set_axis(panel["symbol"].tolist(), axis=1)
    assert select_gene_omic(Cohort({"cnv": other, "mrna": table})) == "mrna"


def test_old_symbol_is_not_merged_with_current_symbol():
    names = pd.Index(["ORC6L", "ORC6", "CDCA1", *PADDING_GENES])
    assert resolve_gene_symbols(names)[:3].tolist() == ["ORC6L", "ORC6", "NUF2"]


def test_builtin_data_is_at_most_15_mb():
    assert sum(path.stat().st_size for path in BUILTIN.iterdir()) <= 15_000_000
