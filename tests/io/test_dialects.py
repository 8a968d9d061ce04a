"""CSV dialects, layouts and file types load as the same cohort, and invalid files raise."""

import gzip

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmgl_utils import limits, load_cohort
from cmgl_utils.exceptions import CmglError, ParameterError
from cmgl_utils.io.cleaning.sentinels import SENTINELS

IDS = ["007", "P2", "P3", "P10"]
MRNA = pd.DataFrame(
    [[1.5, -2.25, 3], [4, np.nan, 6.125], [7.75, 8, 0.001], [1e4, 0, 12.5]],
    IDS,
    ["TP53", "HLA-A", "NA"],
)
MIRNA = pd.DataFrame([[0.5, 1], [2.5, 3], [4.5, 5]], ["007", "P3", "P10"], ["mir-1", "mir-2"])
LABELS = "patient,label\n007,Basal\nP2,None\nP3,Luminal A\nP10,\n"
ROWS, COLUMNS = MRNA.to_csv(), MRNA.T.to_csv()


def load_files(directory, **files):
    files = {"mrna_csv": ROWS, "mirna_csv": MIRNA.to_csv(), "labels_csv": LABELS} | files
    for name, content in files.items():
        path = directory / name.replace("_", ".")
        if callable(content):
            content(path)
        elif content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_cohort(directory)


def assert_cohort_equal(cohort):
    assert cohort.patients.tolist() == IDS
    for name, table in {"mrna": MRNA, "mirna": MIRNA}.items():
        pd.testing.assert_frame_equal(
            cohort.omics[name], table.astype("float32"), check_names=False
        )
    expected = ["Basal", "None", "Luminal A", "unlabelled"]
    assert cohort.labels.fillna("unlabelled").tolist() == expected


def map_lines(text, transform):
    return "".join(transform(n, line) + "\n" for n, line in enumerate(text.splitlines()))


def insert_column(text, name, make_cell):
    return map_lines(text, lambda n, line: line.replace(",", f",{make_cell(n) if n else name},", 1))


WRITERS = {
    "clean": lambda t: t.to_csv(),
    "tabs": lambda t: t.to_csv(sep="\t", na_rep="NA"),
    "semicolons and decimal commas": lambda t: t.to_csv(sep=";", decimal=","),
    "tabs and decimal commas": lambda t: t.to_csv(sep="\t", decimal=","),
    "quoted decimal commas": lambda t: t.to_csv(decimal=","),
    "byte-order mark and CRLF": lambda t: "\ufeff" + t.to_csv(lineterminator="\r\n"),
    "CR": lambda t: t.to_csv(lineterminator="\r"),
    "title": lambda t: "Expression, second batch\n\n" + t.to_csv(),
    "padded title": lambda t: "Expression" + "," * t.shape[1] + "\n" + t.to_csv(),
    "comment": lambda t: "# made by a pipeline\n" + t.to_csv(sep="\t"),
    "empty rows": lambda t: map_lines(t.to_csv(), lambda n, x: f"{x}\n{',' * t.shape[1]}\n  \n"),
    "footnote": lambda t: t.to_csv() + "\nValues are logs\n",
    "padded footnote": lambda t: t.to_csv() + "Values are logs" + "," * t.shape[1] + "\n",
    "R's short header": lambda t: t.to_csv(sep="\t", index_label=False, na_rep="NA"),
    "R's write.table": lambda t: t.to_csv(sep=" ", index_label=False, na_rep="NA", quoting=2),
    "trailing separators": lambda t: map_lines(t.to_csv(), lambda n, x: x + ","),
    "trailing separators in the body": lambda t: map_lines(
        t.to_csv(), lambda n, x: x + "," * (n > 0)
    ),
    "empty first column": lambda t: map_lines(t.to_csv(), lambda n, x: "," + x),
    "spaces": lambda t: t.to_csv(na_rep=" n/a ").replace(",", " , "),
    "typographic minus": lambda t: t.to_csv().replace(",-", ",−"),
    "totals": lambda t: pd.concat([t, t.sum().to_frame("Total").T]).assign(Sum=1).to_csv(),
    "names last": lambda t: t.assign(**{"gene" if "TP53" in t.index else "sample": t.index}).to_csv(
        index=False
    ),
    "row numbers": lambda t: t.rename_axis("name").reset_index().to_csv(),
}


@pytest.mark.parametrize("dialect", WRITERS)
@pytest.mark.parametrize("table", [MRNA[::-1], MRNA.T], ids=["rows", "columns"])
def test_text_dialect_loads_same_cohort(dialect, table, tmp_path):
    assert_cohort_equal(load_files(tmp_path, mrna_csv=WRITERS[dialect](table)))


@pytest.mark.parametrize("table", [MRNA, MRNA.T], ids=["rows", "columns"])
@pytest.mark.parametrize("file_name", ["MRNA_TSV_GZ", "mrna_txt", "mrna_xlsx", "mrna_parquet"])
def test_file_type_loads_same_cohort(table, file_name, tmp_path):
    content = {
        "MRNA_TSV_GZ": gzip.compress(table.to_csv(sep="\t").encode()),
        "mrna_txt": table.to_csv(sep="\t"),
        "mrna_xlsx": lambda path: table.to_excel(path, startrow=2, startcol=1),
        "mrna_parquet": table.to_parquet,
    }
    assert_cohort_equal(
        load_files(tmp_path, mrna_csv=None, README_txt="Notes", **{file_name: content[file_name]})
    )


def test_annotation_columns_and_unit_row_are_skipped(tmp_path):
    annotated = insert_column("Hugo_Symbol" + COLUMNS, "Entrez_Gene_Id", lambda n: 7150 + n)
    assert_cohort_equal(
        load_files(tmp_path, mrna_csv=insert_column(annotated, "Remark", lambda n: "some text"))
    )
    entrez_first = map_lines("Hugo_Symbol" + COLUMNS, lambda n, x: f"{n or 'Entrez_Gene_Id'},{x}")
    assert_cohort_equal(load_files(tmp_path, mrna_csv=entrez_first))
    units = COLUMNS.replace("\n", "\ngene_id" + ",normalized_count" * 4 + "\n", 1)
    assert_cohort_equal(load_files(tmp_path, mrna_csv=units))


@pytest.mark.parametrize(
    "labels",
    [
        LABELS.partition("\n")[2],
        "Labels of the study\n" + LABELS.replace(",", ";"),
        "Labels, 2024\n" + LABELS,
        "#Patient Identifier,Subtype\n#STRING,STRING\n" + LABELS,
        "#" + LABELS,
        "PAM50,Sample ID\nBasal,007\nNone,P2\nLuminal  A ,P3\n,\n",
        ",patient,Age,Subtype\n0,007,50,Basal\n1,P2,61,None\n2,P3,3,Luminal A\n3,P99,4,x\n",
        "x\n007,Basal\nP2,None\nP3,Luminal A\n",
    ],
)
def test_label_file_layout_loads_same_labels(labels, tmp_path):
    assert_cohort_equal(load_files(tmp_path, labels_csv=labels))


def test_ids_that_differ_by_case_are_matched_and_counted(tmp_path):
    cohort = load_files(tmp_path, mirna_csv=MIRNA.rename(index=str.lower).to_csv())
    assert_cohort_equal(cohort)
    assert "matched 2 IDs that differ only by case or punctuation" in cohort.notes


def test_shared_ids_determine_orientation_despite_shared_genes(tmp_path):
    cohort = load_files(tmp_path, mrna_csv=COLUMNS, cnv_csv=COLUMNS, labels_csv=None)
    assert cohort.omics["cnv"].index.tolist() == IDS
    assert cohort.labels is None


@pytest.mark.parametrize("dialect", ["clean", "title", "R's short header", "padded title"])
@pytest.mark.parametrize("transposed", [False, True])
def test_model_features_orient_single_patient(dialect, transposed, tmp_path):
    expected = pd.DataFrame([[1.5, 2, 3.5, 4]], ["new"], list("wxyz"))
    (tmp_path / "a.csv").write_text(WRITERS[dialect](expected.T if transposed else expected))
    table = load_cohort(tmp_path, features={"a": pd.Index(list("zyxwv"))}).omics["a"]
    pd.testing.assert_frame_equal(table, expected.astype("float32"), check_names=False)


def test_decimal_comma_is_detected_after_integer_rows(tmp_path):
    table = pd.DataFrame(1, [f"g{n}" for n in range(100)], [101, 102], dtype=object)
    table.iloc[99, 1] = "2,5"
    (tmp_path / "a.csv").write_text(table.rename_axis("gene").to_csv(sep=";"))
    assert load_cohort(tmp_path).omics["a"].loc["102", "g99"] == 2.5


MEASUREMENTS = st.floats(-1e6, 1e6, width=32).filter(
    lambda x: x not in SENTINELS.astype(np.float32)
)


@given(
    st.lists(st.lists(MEASUREMENTS, min_size=3, max_size=3), min_size=1, max_size=5),
    st.sampled_from([(",", "."), ("\t", "."), (";", ",")]),
    st.booleans(),
)
def test_float32_values_round_trip_exactly(tmp_path_factory, values, dialect, transposed):
    table = pd.DataFrame(values, [f"P{n}" for n in range(len(values))], list("abc"))
    saved = table.T.rename_axis("feature") if transposed else table.rename_axis("patient")
    directory = tmp_path_factory.mktemp("cohort")
    saved.to_csv(directory / "x.csv", sep=dialect[0], decimal=dialect[1])
    np.testing.assert_array_equal(load_cohort(directory).omics["x"], table)


def test_h5mu_loads_omics_and_global_obs(tmp_path):
    data = mudata.MuData({"mRNA": anndata.AnnData(MRNA), "mirna": anndata.AnnData(MIRNA)})
    data.obs["Subtype"] = pd.Series(["Basal", "None", "Luminal A"], IDS[:3])
    data.write(tmp_path / "cohort.h5mu")
    assert_cohort_equal(load_cohort(tmp_path / "cohort.h5mu"))


def write_two_sheets(path):
    with pd.ExcelWriter(path) as writer:
        MRNA.to_excel(writer, sheet_name="old")
        MRNA.to_excel(writer, sheet_name="new")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"mrna_csv": ROWS.replace("7.75", "high")},
            r"mrna.csv: 'high' in row 'P3', column 'TP53'",
        ),
        (
            {"mrna_csv": ROWS.replace("7.75", "-Inf")},
            r"mrna.csv: '-inf' for patient 'P3'.*infinite",
        ),
        ({"mrna_csv": ROWS + "P3,1,2,3\n"}, r"mrna.csv: patient 'P3' is a duplicate"),
        ({"labels_csv": LABELS + "P2,other\n"}, r"labels.csv: patient 'P2' is a duplicate"),
        ({"mrna_csv": ROWS + "P11,1\n"}, r"mrna.csv: the row that starts 'P11,1' has 2 cells"),
        ({"mrna_csv": ROWS + ",1,2,3\n"}, r"mrna.csv: patient number 5 has no ID"),
        ({"mrna_csv": ROWS.replace("007", "7")}, r"'007' where mrna.csv has '7'.*leading zeros"),
        ({"mrna_csv": "patient,a\nx,1\ny,2\n"}, r"mrna.csv has no shared patient IDs"),
        ({"mrna_csv": ",a,b\nx,1,2\ny,2,3\n"}, r"mrna.csv: cannot tell whether patients"),
        ({"labels_csv": "patient,label\nx,a\n"}, r"labels.csv has no shared patient IDs"),
        ({"labels_csv": "label\na\nb\nb\na\n"}, r"labels.csv has a single column"),
        ({"labels_csv": "patient,a,b\nP2,x,y\n"}, r"labels.csv has several columns"),
        ({"mrna_csv": "id\ta\tb\nP2\t1,234\t5\nP3\t12,000\t7\n"}, r"'1,234' could be a decimal"),
        ({"mrna_csv": "id;a;b\nP2;1.234;5\nP3;12.000;7\n"}, r"'1.234' could be a decimal"),
        ({"mrna_csv": "id;a;b\nP2;1,5;2.5\n"}, r"mixes commas and points"),
        ({"mrna_csv": MRNA.T.to_csv(index=False)}, r"mrna.csv has no column of feature names"),
        ({"mrna_csv": ""}, r"mrna.csv is empty"),
        ({"mrna_tsv": ROWS}, r"mrna.csv and mrna.tsv are both"),
        ({"cnv_csv_gz": gzip.compress(ROWS.encode())[:-20]}, r"cnv.csv.gz is damaged"),
        ({"cnv_xlsx": ROWS}, r"cnv.xlsx is damaged"),
        ({"cnv_xlsx": write_two_sheets}, r"several sheets \(old, new\)"),
        ({"cnv_parquet": ROWS}, r"cnv.parquet is not a whole Parquet"),
        ({"cnv_xls": ROWS}, r"cnv.xls is damaged"),
        ({"cnv_zip": ROWS}, r"cnv.zip is damaged"),
        ({"cnv_h5ad": ROWS}, r"cnv.h5ad is not a whole"),
        ({"cnv_rds": ROWS}, r"cnv.rds is in a format that is not read"),
        ({"cnv_tar_gz": ROWS}, r"cnv.tar.gz is in a format that is not read"),
        ({"cnv_vcf": ROWS}, r"cnv.vcf is in a format that is not read"),
    ],
)
def test_invalid_file_error_names_file_and_cause(files, message, tmp_path):
    with pytest.raises(CmglError, match=message):
        load_files(tmp_path, **files)


def test_oversized_file_raises_before_reading(tmp_path):
    with (tmp_path / "mrna.csv").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)  # a sparse file, which allocates no blocks
    with pytest.raises(ValueError, match=r"mrna.csv is too large"):
        load_cohort(tmp_path)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_VALUES", "MAX_COLUMNS"])
def test_size_limits_apply_to_decompressed_content(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, limit, 1000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress((b"1," * 2000 + b"1\n") * 5))
    with pytest.raises(ValueError, match="too large"):
        load_cohort(tmp_path)


def test_label_parameter_selects_clinical_column(tmp_path):
    load_files(tmp_path, clinical_csv="patient,ER status\nP2,pos\nP3,neg\n")
    assert load_cohort(tmp_path, label="er_status").classes == ["neg", "pos"]
    with pytest.raises(ParameterError, match=r"no label column 'grade'.*ER status"):
        load_cohort(tmp_path, label="grade")
