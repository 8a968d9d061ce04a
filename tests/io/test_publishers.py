"""Simulated data in the formats of its publishers."""

import gzip
import shutil

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
import xlwt
from scipy import sparse

from cmgl_utils import load_cohort

IDS = ["S1", "S2", "S3", "S4"]
GENES = pd.DataFrame([[1.5, 2, 3, 4], [5, 6.25, 7, 8], [9, 0, 1, 2]], ["TP53", "ESR1", "MYC"], IDS)
BODY = GENES.to_csv(sep="\t", header=False)
MAF = """#version 2.4
Hugo_Symbol\tEntrez_Gene_Id\tVariant_Classification\tTumor_Sample_Barcode\tt_depth
TP53\t7157\tMissense_Mutation\tS1\t30
TP53\t7157\tNonsense_Mutation\tS1\t31
KRAS\t3845\tSilent\tS2\t32
KRAS\t3845\tFrame_Shift_Del\tS3\t33
"""


def assert_omic_equal(cohort, omic="mrna"):
    expected = GENES.T.astype("float32")
    pd.testing.assert_frame_equal(cohort.omics[omic], expected, check_names=False)


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(exist_ok=True, parents=True)
        (directory / name).write_text(text)


def format_clinical_file(*rows):
    rows = [row.split() for row in rows]
    width = len(rows[0])
    head = [[name.title() for name in rows[0]]] * 2 + [["STRING"] * width, ["1"] * width]
    return "".join("#" * (n < 4) + "\t".join(row) + "\n" for n, row in enumerate(head + rows))


@pytest.mark.parametrize("zipped", [False, True])
def test_load_cbioportal_study(zipped, tmp_path):
    matrix = GENES.rename_axis("Hugo_Symbol")
    matrix.insert(0, "Entrez_Gene_Id", [7157, 2099, 4609])
    files = {
        "meta_study.txt": "cancer_study_identifier: demo\nname: A study\n",
        "meta_arms.txt": "datatype: CATEGORICAL\ndata_filename: data_arms.txt\n",
        "data_arms.txt": "ENTITY_STABLE_ID\tS1\n1p\tGain\n",
        "LICENSE": "Open.",
        "case_lists/cases_sequenced.txt": "stable_id: demo\ncase_list_ids: S1\tS2\tS3\tS4\n",
        "data_clinical_patient.txt": format_clinical_file(
            "PATIENT_ID SUBTYPE OS_STATUS OS_MONTHS",
            "A LumA 1:DECEASED 12",
            "B Basal 0:LIVING 24",
            "C NA 0:LIVING 0",
        ),
        "data_clinical_sample.txt": format_clinical_file(
            "PATIENT_ID SAMPLE_ID TMB", "A S1 1", "A S2 2", "B S3 3", "C S4 4"
        ),
        "data_mrna_seq_v2_rsem.txt": matrix.to_csv(sep="\t"),
        "data_mrna_seq_v2_rsem_zscores_ref_all_samples.txt": matrix.to_csv(sep="\t"),
        "data_rppa_zscores.txt": matrix.to_csv(sep="\t"),
        "data_mutations.txt": MAF,
        "data_cna_hg19.seg": "ID\tchrom\nS1\t1\n",
        "data_sv.txt": "Sample_Id\tSV_Status\nS1\tSOMATIC\n",
        "data_timeline_status.txt": "PATIENT_ID\tSTART_DATE\nA\t0\nA\t9\n",
    }
    write_files(tmp_path / "study", files)
    source = tmp_path / "study"
    cohort = load_cohort(
        shutil.make_archive(source, "zip", tmp_path, "study") if zipped else source
    )
    assert list(cohort.omics) == ["data_mrna_seq_v2_rsem", "data_mutations", "data_rppa_zscores"]
    assert_omic_equal(cohort, "data_mrna_seq_v2_rsem")
    mutations = cohort.omics["data_mutations"].to_dict("list")
    assert mutations == {"KRAS": [0, 0, 1, 0], "TP53": [1, 0, 0, 0]}
    assert cohort.labels.dropna().tolist() == ["LumA", "LumA", "Basal"]
    assert cohort.clinical["group"].tolist() == list("AABC")
    assert cohort.clinical["os_time"].tolist() == [365.25, 365.25, 730.5, 0]
    assert cohort.clinical["os_event"].tolist() == [1, 1, 0, 0]
    assert any(note.startswith("data_sv.txt: not read") for note in cohort.notes)


def test_model_gene_missing_from_maf_is_unmutated(tmp_path):
    (tmp_path / "calls.maf.gz").write_bytes(gzip.compress(MAF.encode()))
    table = load_cohort(tmp_path, features={"calls": pd.Index(["EGFR", "TP53"])}).omics["calls"]
    assert table.to_dict("list") == {"EGFR": [0, 0, 0], "KRAS": [0, 0, 1], "TP53": [1, 0, 0]}


def format_series_matrix(body):
    rows = [
        ["!Series_title", "A study"],
        ["!Sample_title", "a", "b", "c", "d"],
        ["!Sample_characteristics_ch1", "er status: pos", "er status: neg", "age: 50", ""],
        ["!Sample_characteristics_ch1", "age: 61", "", "er status: neg", ""],
        ["!series_matrix_table_begin"],
        ['"ID_REF"', *IDS],
    ]
    head = ("\t".join([name, *(f'"{cell}"' for cell in cells)]) for name, *cells in rows)
    return "\n".join(head) + f"\n{body}!series_matrix_table_end\n"


def test_load_geo_series_matrix(tmp_path):
    path = tmp_path / "GSE1_series_matrix.txt.gz"
    path.write_bytes(gzip.compress(format_series_matrix(BODY).encode()))
    cohort = load_cohort(path, label="er status")
    assert_omic_equal(cohort, "gse1_series_matrix")
    assert cohort.labels.dropna().tolist() == ["pos", "neg", "neg"]
    assert cohort.clinical["age"].dropna().to_dict() == {"S1": 61, "S3": 50}
    path.write_bytes(gzip.compress(format_series_matrix(BODY)[:-30].encode()))
    with pytest.raises(ValueError, match=r"GSE1_series_matrix\.txt\.gz.*cut short"):
        load_cohort(path)


def test_series_matrix_without_values_is_clinical_table(tmp_path):
    counts = GENES.set_axis(list("abcd"), axis=1).to_csv()
    write_files(tmp_path, {"GSE1_series_matrix.txt": format_series_matrix(""), "mrna.csv": counts})
    assert load_cohort(tmp_path, label="er status").labels["a"] == "pos"


def test_load_gct_1_2_and_1_3(tmp_path):
    names = "\t".join(IDS)
    body = "".join(row.replace("\t", "\t7\t", 1) for row in BODY.splitlines(True))
    write_files(tmp_path, {"mrna.gct": f"#1.2\n3\t4\nName\tDescription\t{names}\n{body}"})
    assert_omic_equal(load_cohort(tmp_path))
    head = f"#1.3\n3\t4\t1\t2\nid\tsize\t{names}\nsubtype\tna\tx\ty\tx\ty\ndose\tna\t1\t2\t3\t4\n"
    write_files(tmp_path, {"mrna.gct": head + body})
    assert_omic_equal(cohort := load_cohort(tmp_path))
    assert cohort.labels.tolist() == list("xyxy")
    write_files(tmp_path, {"mrna.gct": head + body.partition("\n")[2]})
    with pytest.raises(ValueError, match=r"mrna\.gct declares 3 rows"):
        load_cohort(tmp_path)


def test_load_maxquant_selects_lfq_intensity(tmp_path):
    annotations = {
        "Protein IDs": ["P04637", "P03372", "P01106"],
        "Peptide counts (all)": ["3", "4;1", "5"],
    }
    parts = [
        GENES.add_prefix(f"{quantity} ") * n
        for n, quantity in enumerate(["Peptides", "LFQ intensity"])
    ]
    table = pd.concat([pd.DataFrame(annotations, GENES.index), *parts], axis=1).assign(
        Score=9, Reverse=""
    )
    table.rename_axis("Gene names").to_csv(tmp_path / "proteinGroups.txt", sep="\t")
    expected = GENES.T.replace(0, np.nan).astype("float32")
    actual = load_cohort(tmp_path).omics["proteingroups"]
    pd.testing.assert_frame_equal(actual, expected, check_names=False)


@pytest.mark.parametrize("name", ["mrna.zip", "mrna.csv.zip", "mrna.csv.bz2", "mrna.csv.xz"])
def test_load_compressed_table(name, tmp_path):
    GENES.to_csv(tmp_path / name)
    assert_omic_equal(load_cohort(tmp_path))
    assert_omic_equal(load_cohort(tmp_path / name))


def test_load_xls_workbook(tmp_path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("values")
    for (row, column), cell in np.ndenumerate(
        np.array([["gene", *IDS], *GENES.itertuples()], object)
    ):
        sheet.write(row, column, cell)
    workbook.save(tmp_path / "mrna.xls")
    assert_omic_equal(load_cohort(tmp_path))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8", "utf-8-sig"])
def test_text_encoding_is_detected(encoding, tmp_path):
    labels = pd.Series(["Luminal é", "Größe", "5 µg – €", "b"], IDS, name="label")
    labels.to_csv(tmp_path / "labels.csv", encoding=encoding)
    GENES.to_csv(tmp_path / "mrna.txt", sep="\t", encoding=encoding)
    assert_omic_equal(cohort := load_cohort(tmp_path))
    assert cohort.labels.tolist() == labels.tolist()


@pytest.mark.parametrize("suffix", ["h5ad", "h5mu"])
@pytest.mark.parametrize("as_file", [False, True])
def test_load_anndata_and_mudata(suffix, as_file, tmp_path):
    obs = pd.DataFrame({"label": list("xxyy"), "donor": list("aabc")}, IDS)
    data = anndata.AnnData(sparse.csr_matrix(GENES.T), obs, pd.DataFrame(index=GENES.index))
    path = tmp_path / f"mrna.{suffix}"
    (data if suffix == "h5ad" else mudata.MuData({"mrna": data})).write(path)
    assert_omic_equal(cohort := load_cohort(path if as_file else tmp_path))
    assert cohort.labels.tolist() == list("xxyy")
    assert cohort.clinical["group"].tolist() == list("aabc")
