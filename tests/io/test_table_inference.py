"""Inference of each table's role and orientation, and of its ID and label columns."""

import gzip

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import limits, load_cohort
from cmgl_utils.data.matching import normalise_feature_names
from cmgl_utils.datasets.gene_sets import load_gene_symbols
from cmgl_utils.io import content, sheets

IDS = pd.Index([f"P{n}" for n in range(30)], name="patient")
X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 40)).round(3), IDS).add_prefix("g")
CODES = pd.Series(np.arange(30) % 3, IDS, name="label")
LABELS = CODES.map(dict(enumerate("ABC")))
WRITERS = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}


def load_tables(directory, label=None, **tables):
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv")
    return load_cohort(directory, label)


def assert_only_mrna(cohort):
    assert list(cohort.omics) == ["mrna"]
    pd.testing.assert_frame_equal(cohort.omics["mrna"], X.astype("float32"), check_names=False)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("column", [{"label": CODES}, {"Subtype": LABELS}, {"z": 5 - CODES}])
def test_label_column_is_removed_from_omic(column, transposed, tmp_path):
    table = X.assign(**column)
    cohort = load_tables(tmp_path, mrna=table.T if transposed else table, labels=LABELS)
    assert_only_mrna(cohort)
    assert cohort.labels.equals(LABELS)


@pytest.mark.parametrize(
    "tables",
    [
        {"target": CODES.rename("target")},
        {"y": CODES.rename(0)},
        {"labels_old": LABELS[::-1].set_axis(IDS)},
        {"extra": pd.get_dummies(LABELS).astype(int)},
        {"extra": pd.get_dummies(LABELS).astype(int).T},
    ],
)
def test_label_copies_are_not_omics(tables, tmp_path):
    cohort = load_tables(tmp_path, mrna=X, labels=LABELS, **tables)
    assert_only_mrna(cohort)
    assert cohort.labels.equals(LABELS)


@pytest.mark.parametrize("names", [("BRCA.survival", "BRCA.GDC_phenotype"), ("a", "b")])
def test_clinical_tables_are_recognised_and_joined(names, tmp_path):
    survival = pd.DataFrame({"OS": CODES % 2, "_PATIENT": IDS, "OS.time": range(0, 900, 30)})
    phenotype = pd.DataFrame({"gender": "f", "site": IDS + "x", "bmi": X["g0"] + 25})
    tables = (table.rename_axis("sample") for table in (survival, phenotype))
    age = pd.DataFrame({"age": range(40, 70)}, IDS)
    cohort = load_tables(tmp_path, mrna=X, clinical=age, **dict(zip(names, tables, strict=True)))
    assert_only_mrna(cohort)
    row = cohort.clinical.loc["P1", ["os_time", "os_event", "age", "site"]]
    assert row.tolist() == [30, 1, 41, "P1x"]


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(
    ("column_name", "labels", "label"),
    [("label", LABELS, None), ("Class", CODES, None), ("risk", CODES, "risk"), ("x", LABELS, "x")],
)
def test_combined_table_is_split_by_column_role(
    suffix, as_file, column_name, labels, label, tmp_path
):
    table = X.assign(**{column_name: labels}, batch="b7", donor=[f"d{n // 2}" for n in range(30)])
    path = tmp_path / f"mrna.{suffix}"
    getattr(table.rename_axis("sample"), WRITERS[suffix])(path)
    cohort = load_cohort(path if as_file else tmp_path, label)
    assert_only_mrna(cohort)
    assert cohort.labels.astype(str).equals(labels.astype(str))
    assert cohort.clinical.loc["P3", ["group", "batch"]].tolist() == ["d1", "b7"]


@pytest.mark.parametrize("transposed", [False, True])
def test_label_axis_determines_orientation(transposed, tmp_path):
    table = X.assign(risk=CODES).rename_axis(None)
    cohort = load_tables(tmp_path, "risk", mrna=table.T if transposed else table)
    assert_only_mrna(cohort)
    assert cohort.labels.astype(int).equals(CODES)


def test_protein_named_like_label_column_is_retained(tmp_path):
    cohort = load_tables(tmp_path, "ER", rppa=X.assign(ER=X["g0"]), clinical=LABELS.rename("ER"))
    assert "ER" in cohort.omics["rppa"]


def test_combined_table_without_ids_raises(tmp_path):
    X.assign(label=LABELS).to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(ValueError, match=r"data\.csv has no column of IDs"):
        load_cohort(tmp_path)


@pytest.mark.parametrize("column_name", ["group", "patient", "Subject ID"])
def test_other_columns_of_labels_file_are_clinical(column_name, tmp_path):
    columns = {column_name: np.arange(30) // 3, "label": LABELS, "os_time": 5, "os_event": 1}
    cohort = load_tables(tmp_path, mrna=X, labels=pd.DataFrame(columns).rename_axis("sample"))
    assert cohort.clinical["group"].tolist() == [str(n // 3) for n in range(30)]
    assert cohort.clinical["os_time"].sum() == 150


def test_single_group_column_is_label(tmp_path):
    cohort = load_tables(tmp_path, mrna=X, labels=LABELS.rename("group"))
    assert cohort.labels.equals(LABELS)
    assert "group" not in cohort.clinical


@pytest.mark.parametrize("with_ids", [False, True])
def test_probe_names_are_independent_of_row_order(with_ids, tmp_path):
    table = X.T.set_axis([f"cg{n:08}" for n in range(40)]).rename_axis("ID_REF")
    table.insert(0, "Gene_Symbol", [f"GENE{n // 2}" for n in range(40)])
    table = table if with_ids else table.set_index("Gene_Symbol")
    first, second = (
        load_tables(tmp_path, meth=rows).omics["meth"] for rows in (table, table[::-1])
    )
    pd.testing.assert_frame_equal(first, second, check_like=True)
    assert first.columns[0] == ("GENE0|cg00000000" if with_ids else "GENE0")
    assert set(normalise_feature_names(first.columns)) == {f"GENE{n}" for n in range(20)}


@pytest.mark.parametrize("transposed", [False, True])
def test_numeric_axes_are_oriented_by_label_ids(transposed, tmp_path):
    labels = pd.Series(np.arange(100) % 3, range(1, 101), name="label").rename_axis("patient")
    table = X.set_axis(range(1, 31)).set_axis(range(61, 181, 3), axis=1)
    assert len(load_tables(tmp_path, mrna=table.T if transposed else table, labels=labels)) == 30
    with pytest.raises(ValueError, match=r"mrna\.csv: cannot tell"):
        load_tables(tmp_path, mrna=table.set_axis(range(1, 41), axis=1))


def test_column_named_sample_may_contain_genes(tmp_path):
    genes = X.set_axis(sorted(load_gene_symbols())[:4000:100], axis=1)
    assert load_tables(tmp_path, mrna=genes.T.rename_axis("sample")).patients.equals(IDS)
    assert_only_mrna(load_tables(tmp_path, mrna=X.rename_axis("sample")))
    with pytest.raises(ValueError, match=r"mrna\.csv: cannot tell"):
        load_tables(tmp_path, mrna=X.T.rename_axis("sample"))
    with pytest.raises(ValueError, match=r"mrna\.csv: cannot tell"):
        load_tables(tmp_path, mrna=pd.DataFrame(X.T.to_numpy()).rename_axis("sample"))


@pytest.mark.parametrize("column_name", ["patient", "code"])
def test_times_equal_to_gene_ids_are_not_patient_ids(column_name, tmp_path):
    ids = pd.Index([f"P{n}" for n in range(40)], name=column_name)
    clinical = pd.DataFrame({"os_time": range(40), "os_event": 1, "days": range(40)}, ids)
    mrna = X.T.set_axis(range(40)).rename_axis("Entrez_Gene_Id")
    cohort = load_tables(
        tmp_path, mrna=mrna, clinical=clinical.rename(columns={"os_time": "os_days"})
    )
    assert cohort.clinical.loc["P7", "os_time"] == 7


@pytest.mark.parametrize(
    "columns",
    [
        {"Peptides": 3, "Score": 99.5, "id": range(40), "Mol. weight [kDa]": 50, "Q-value": 0},
        {"baseMean": X.mean(), "log2FoldChange": X.iloc[0], "padj": 0.5},
        {"Chr": 1, "Start": 10, "End": 90, "Length": 80, "exon count": range(40)},
    ],
)
def test_annotation_columns_are_not_samples(columns, tmp_path):
    assert_only_mrna(load_tables(tmp_path, mrna=X.T.rename_axis("gene").assign(**columns)))


def test_unlabelled_patient_with_digitless_id_is_retained(tmp_path):
    table = X.rename(index={"P29": "newcomer"}).T
    assert "newcomer" in load_tables(tmp_path, mrna=table, labels=LABELS).patients


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"quoting": 2}])
def test_row_parser_reads_wide_table(options, tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "_MAX_COLUMNWISE_WIDTH", 10)
    table = X.mask(X > 1.5)
    text = table.assign(label=LABELS).to_csv(lineterminator="\r\n", **options)
    (tmp_path / "mrna.csv").write_text(text + "\nValues are logs\n")
    cohort = load_cohort(tmp_path)
    np.testing.assert_array_equal(cohort.omics["mrna"], table.astype("float32"))
    assert cohort.labels.equals(LABELS)
    (tmp_path / "mrna.csv").write_text(text[:-40])
    with pytest.raises(ValueError, match=r"mrna\.csv: the row that starts .*P29"):
        load_cohort(tmp_path)


def test_multi_chunk_stream_is_checked_against_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(content, "_CHUNK_BYTES", 1000)
    (tmp_path / "mrna.csv.gz").write_bytes(gzip.compress(X.to_csv().encode()))
    assert_only_mrna(load_cohort(tmp_path))
    monkeypatch.setattr(limits, "MAX_VALUES", 500)
    with pytest.raises(ValueError, match=r"mrna\.csv\.gz is too large"):
        content.read_content(tmp_path / "mrna.csv.gz")
