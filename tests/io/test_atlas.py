import os
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import load_cohort
from cmgl_utils.data.endpoints import list_endpoints
from cmgl_utils.datasets import entries
from cmgl_utils.datasets.catalogue import ATLAS, COHORTS, PAM50, list_cached_datasets
from cmgl_utils.datasets.download import RemoteFile
from cmgl_utils.io.publishers import atlas, conversion_cache
from cmgl_utils.io.publishers.atlas import read_atlas

DATA_DIRECTORY = os.environ.get("CMGL_DATA", "")
A, B, C, D, E = (f"TCGA-AA-000{number}" for number in range(1, 6))


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    """Return an empty cache directory, and disable downloads."""
    monkeypatch.setenv("CMGL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(RemoteFile, "fetch_file", lambda remote: remote.path)
    return tmp_path / "cache"


@pytest.fixture
def write_source(data_home, monkeypatch):
    """Return a function that writes a source file. JSON replaces RData, which requires pyreadr."""
    monkeypatch.setattr(entries, "find_spec", lambda _: True)
    monkeypatch.setattr(atlas, "_read_rda", lambda path: pd.read_json(path, dtype=False))

    def write_table(name, columns, index=None):
        path, table = data_home / name, pd.DataFrame(columns, index)
        path.parent.mkdir(exist_ok=True)
        if path.suffix == ".rda":
            table.to_json(path)
        elif path.suffix == ".xlsx":
            table.to_excel(path, index=False)
        else:
            table.to_csv(path, sep="\t" if path.suffix == ".txt" else ",", index=index is not None)

    return write_table


@pytest.fixture
def stad_sources(write_source):
    """Write the STAD sources: A to C are included, D has an excluded class, E another cancer."""
    samples = [f"{C}-01A", f"{A}-11A", f"{A}-06A", f"{A}-01A", f"{D}-01A"]
    quantities = ["read_count", "reads_per_million_miRNA_mapped", "cross-mapped"]
    write_source(
        "rtcga/STAD.miRNASeq.rda",
        {
            "machine": np.repeat(["old", "old", "old", "new", "old"], 3),
            "miRNA_ID": quantities * 5,
            "hsa-mir-1": [cell for value in "79935" for cell in ("500", value, "N")],
            "hsa-mir-2": ["500", "0.5", "N"] * 5,
        },
        [sample + suffix for sample in samples for suffix in ("", ".1", ".2")],
    )
    write_source(
        "porpoise/tcga_stad_all_clean.csv.zip",
        {"case_id": [B, B, A], "slide_id": list("xyz"), "TP53_rnaseq": [2, 2, 1], "TP53_cnv": 0},
    )
    write_source(
        "trgated/STAD.csv", {"patient": [A, B], "PFI.time": 9, "AKT": [1, 2], "BAX": [1, np.nan]}
    )
    write_source(
        "xena/tcga_chr_alteration.rda",
        {"Sample": [f"{p}-01" for p in (A, B, E)], "1p": [-1, np.nan, 0], "8q": 1, "8": 1},
    )
    write_source(
        "xena/tcga_subtypes.rda",
        {
            "sampleID": [f"{p}-01" for p in (E, D, C, B, A)],
            "Subtype_Selected": ["GI.CIN", "GI.HM-SNV", "GI.EBV", "GI.HM-indel", "GI.CIN"],
        },
    )
    write_source(
        "tcga-cdr/TCGA-CDR-SupplementalTableS1.xlsx",
        {
            "bcr_patient_barcode": [A, B, C, D, E],
            "type": ["STAD"] * 4 + ["ESCA"],
            "age_at_initial_pathologic_diagnosis": 60,
            "gender": "FEMALE",
            "histological_grade": ["G2", "High Grade", "GX", "G1", "G1"],
            "ajcc_pathologic_tumor_stage": ["Stage IIB"] + ["[Not Available]"] * 4,
            "clinical_stage": ["Stage I", "Stage IIIC1"] + ["[Not Applicable]"] * 3,
            **dict.fromkeys(["OS", "DSS", "PFI"], 1),
            **dict.fromkeys(["OS.time", "DSS.time", "PFI.time"], 300),
        },
    )


def test_read_atlas_assembles_tcga_sources(stad_sources):
    cohort = read_atlas("tcga-stad")
    assert list(cohort.labels.items()) == [(A, "CIN"), (B, "MSI"), (C, "EBV")]
    assert list(cohort.omics) == ["mrna", "mirna", "protein", "cnv"]
    assert cohort.omics["mrna"].to_dict() == {"TP53": {A: 1, B: 2}}
    assert cohort.omics["mirna"].to_dict() == {"hsa-mir-1": {A: 2, C: 3}}
    assert cohort.omics["protein"].to_dict() == {"AKT": {A: 1, B: 2}}
    np.testing.assert_array_equal(cohort.omics["cnv"], [[-1, 1], [np.nan, 1]])
    assert list_endpoints(cohort.clinical) == ["os", "dss", "pfi"]
    assert cohort.clinical["stage"].dropna().to_dict() == {A: 2, B: 3}
    assert cohort.clinical["batch"].dropna().to_dict() == {A: "new", C: "old"}


def restrict_pan_cancer(monkeypatch, *cancers):
    assembly = replace(ATLAS["tcga-pancancer"], cancers=cancers)
    monkeypatch.setitem(ATLAS, "tcga-pancancer", assembly)
    monkeypatch.setitem(COHORTS, "tcga-pancancer", assembly.make_entry())


def test_pan_cancer_uses_cancer_type_and_requires_all_omics(stad_sources, monkeypatch):
    restrict_pan_cancer(monkeypatch, "STAD")
    assert read_atlas("tcga-pancancer").labels.to_dict() == {A: "STAD"}


def test_scanb_joins_tables_on_title(write_source):
    write_source("scanb/exprBC.rda", {"F10": [1.5], "F2": [2.5]}, ["ESR1"])
    write_source(
        "scanb/samplesBC.rda",
        {
            "title": ["F2", "F10"],
            "pam50_subtype": ["LumA", "Basal"],
            "er_status": ["1", "0"],
            "age_at_diagnosis": 50,
            "overall_survival_days": [900, 100],
            "overall_survival_event": [0, 1],
        },
    )
    cohort = read_atlas("scanb")
    assert list(cohort.labels.items()) == [("F2", "Luminal A"), ("F10", "Basal-like")]
    assert cohort.omics["mrna"]["ESR1"].tolist() == [2.5, 1.5]
    clinical = cohort.clinical[["os_time", "os_event", "er_status"]]
    assert clinical.to_numpy().tolist() == [[900, 0, "positive"], [100, 1, "negative"]]


def test_read_rda_round_trips_data_frame(tmp_path):
    pyreadr = pytest.importorskip("pyreadr", reason="the atlas extra is not installed")
    table = pd.DataFrame({"Sample": [A, B], "8q": [1.0, np.nan]})
    pyreadr.write_rdata(str(tmp_path / "arms.rda"), table)
    pd.testing.assert_frame_equal(
        atlas._read_rda(tmp_path / "arms.rda").reset_index(drop=True), table
    )


def test_missing_pyreadr_hides_cohort_and_raises_install_hint(data_home, monkeypatch):
    for remote in (*COHORTS["scanb"].files, *COHORTS["oslo2"].files):
        remote.path.parent.mkdir(exist_ok=True)
        remote.path.touch()
    monkeypatch.setitem(sys.modules, "pyreadr", None)
    assert list_cached_datasets("scanb", "oslo2", "tcga-stad") == ["oslo2"]
    with pytest.raises(ValueError, match=r'pip install "\.\[atlas\]"'):
        read_atlas("scanb")


def test_second_load_returns_cached_tables(stad_sources, monkeypatch):
    first = read_atlas("tcga-stad")
    monkeypatch.delattr(atlas, "_assemble_tables")
    second = read_atlas("tcga-stad")
    assert second.compute_fingerprint() == first.compute_fingerprint()
    pd.testing.assert_frame_equal(second.clinical, first.clinical)


@pytest.mark.parametrize("change", ["source", "code", "truncated", "corrupt", "unwritable"])
def test_stale_or_corrupt_cache_entry_is_recomputed(tmp_path, cache_directory, monkeypatch, change):
    source, code, entry = tmp_path / "source", tmp_path / "code", cache_directory / "x.zip"
    source.write_text("old")
    code.write_text("old")
    monkeypatch.setattr(conversion_cache, "CODE_PATHS", [code])

    def load_value(value):
        tables = conversion_cache.load_or_convert(
            "x", [source], lambda: {"t": pd.DataFrame({"a": [value]})}
        )
        return tables["t"]["a"].item()

    assert (load_value(1), load_value(2)) == (1, 1)
    if change == "truncated":
        entry.write_bytes(entry.read_bytes()[:-99])
    elif change == "corrupt":
        entry.write_bytes(entry.read_bytes().replace(b"ARROW", b"arrow"))
    elif change == "unwritable":
        monkeypatch.setenv("CMGL_CACHE", str(source / "cache"))
    else:
        (tmp_path / change).write_text("new")
    assert (load_value(3), load_value(4)) == (3, 4 if change == "unwritable" else 3)
    assert list(cache_directory.iterdir()) == [entry]


def test_cache_key_covers_catalogue_and_readers():
    assert {"catalogue.py", "atlas.py", "patients.py"} <= {
        path.name for path in conversion_cache.CODE_PATHS
    }


def test_all_sources_have_sha256():
    for name, assembly in ATLAS.items():
        assert all(map(assembly.list_files, assembly.sources))
        assert all(len(remote.sha256) == 64 for remote in COHORTS[name].files)


@pytest.mark.parametrize(
    ("patient_count", "overrides", "expected"),
    [
        (671, {}, "like"),
        (650, {}, "like"),
        (600, {}, "smaller"),
        (672, {}, "larger"),
        (671, {"cnv": 5000}, "larger"),
        (671, {"cnv": 5000, "mrna": 500}, "smaller"),
    ],
)
def test_compare_with_paper_classifies_cohort_size(patient_count, overrides, expected):
    feature_counts = {"mrna": 5000, "mirna": 200, "methylation": 5000, "cnv": 1212} | overrides
    entry = COHORTS["mlomics-brca"]
    assert entry.compare_with_paper(patient_count, feature_counts) == expected
    assert entry.compare_with_paper(patient_count, {"mirna": 200}) == "smaller"
    assert COHORTS["rosmap"].compare_with_paper(patient_count, feature_counts) is None


@pytest.fixture
def load_downloaded(monkeypatch):
    def read_or_skip(name):
        if DATA_DIRECTORY:
            monkeypatch.setenv("CMGL_DATA", DATA_DIRECTORY)
        if not list_cached_datasets(name):
            pytest.skip(f"{name} needs `cmgl fetch {name}`, and perhaps the atlas extra")
        return load_cohort(name)

    return read_or_skip


@pytest.mark.parametrize(
    ("name", "shapes", "classes"),
    [
        (
            "tcga-crc",
            [(268, 1550), (464, 379), (389, 223), (476, 39)],
            {"CMS1": 76, "CMS2": 220, "CMS3": 72, "CMS4": 141},
        ),
        (
            "tcga-stad",
            [(319, 1558), (376, 445), (305, 217), (368, 39)],
            {"CIN": 223, "MSI": 73, "GS": 50, "EBV": 30},
        ),
        (
            "tcga-ucec",
            [(499, 478), (371, 223), (502, 39)],
            {"CN-high": 160, "CN-low": 144, "MSI": 124, "POLE": 79},
        ),
        (
            "tcga-hnsc",
            [(221, 1557), (279, 455), (191, 237), (274, 39)],
            {"Basal": 87, "Mesenchymal": 75, "Atypical": 68, "Classical": 49},
        ),
        ("scanb", [(400, 10000)], dict(zip(PAM50, [18, 63, 42, 212, 65], strict=True))),
        ("oslo2", [(102, 356)], dict(zip(PAM50[1:], [14, 7, 53, 28], strict=True))),
    ],
)
@pytest.mark.slow
def test_downloaded_cohort_has_expected_shapes_and_classes(load_downloaded, name, shapes, classes):
    cohort = load_downloaded(name)
    assert [table.shape for table in cohort.omics.values()] == shapes
    assert cohort.labels.value_counts(dropna=False).to_dict() == classes
    if "er_status" in cohort.clinical:
        esr1 = cohort.omics["mrna"]["ESR1"].groupby(cohort.clinical["er_status"]).mean()
        assert esr1["positive"] > esr1["negative"] + 2


@pytest.mark.slow
def test_downloaded_pan_cancer_has_expected_shapes_and_labels(load_downloaded, monkeypatch):
    assert len(ATLAS["tcga-pancancer"].cancers) == 32
    # pyreadr takes seconds per file, so 3 cancers are read. LAML has a different set of miRNAs.
    restrict_pan_cancer(monkeypatch, "ACC", "CHOL", "LAML")
    cohort = load_downloaded("tcga-pancancer")
    assert [table.shape for table in cohort.omics.values()] == [(232, 565), (232, 39)]
    assert cohort.labels.value_counts().to_dict() == {"LAML": 119, "ACC": 77, "CHOL": 36}
    assert cohort.omics["mirna"].notna().all().sum() == 474
    assert cohort.patients.is_monotonic_increasing
    acc_ids = cohort.patients.intersection(load_cohort("tcga-acc").patients)
    assert set(cohort.labels[acc_ids]) == {"ACC"}


def test_survival_cohort_has_all_patients_of_cancer_with_covariates(stad_sources):
    cohort = read_atlas("survival-stad")
    assert cohort.labels is None and cohort.patients.tolist() == [A, B, C, D]
    assert cohort.clinical["grade"].dropna().to_dict() == {A: 2, B: 3, D: 1}
    assert set(cohort.clinical["sex"]) == {"female"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shapes", "column", "total"),
    [
        ("survival-paad", [(166, 1553), (177, 396), (105, 218), (164, 39)], "os_event", 100),
        ("porpoise-ucec-folds", [(480, 5), (480, 1406)], "os_event", 75),
        ("gdsc", [(499, 343), (499, 426), (499, 68)], "Methotrexate", 210.238),
    ],
)
def test_downloaded_outcome_cohort_has_expected_shapes(
    load_downloaded, name, shapes, column, total
):
    cohort = load_downloaded(name)
    assert [table.shape for table in cohort.omics.values()] == shapes
    assert cohort.clinical[column].sum() == pytest.approx(total, abs=1e-3)
