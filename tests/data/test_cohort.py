import numpy as np
import pandas as pd
import pytest

from cmgl_utils import Cohort
from cmgl_utils.data.matching import match_features


def make_table(*ids):
    return pd.DataFrame({"g": np.arange(len(ids))}, ids)


def test_cohort_joins_on_id_and_keeps_incomplete_patients():
    labels = pd.Series({"c": "x", "a": "y", "z": "y"})
    cohort = Cohort({"m": make_table("a", "b"), "n": make_table("c", "a")}, labels)
    assert cohort.patients.tolist() == ["a", "b", "c"]
    assert cohort.omics["n"]["g"].to_dict() == {"a": 1, "c": 0}
    assert cohort.labels.dropna().to_dict() == {"a": "y", "c": "x"}
    assert cohort.notes == ["labels: dropped 1 patients who have no omic"]
    subset = cohort.subset(["c", "b"])
    assert subset.presence.to_numpy().tolist() == [[False, True], [True, False]]
    assert len(cohort) == 3
    with pytest.raises(ValueError, match="no patient 'z'"):
        cohort.subset(["z"])


def test_tcga_barcodes_select_same_tumour_sample_in_every_omic():
    mrna = make_table(
        "TCGA.A1.0001.11A",  # normal tissue
        "TCGA.A1.0001.06A",  # a metastasis
        "TCGA.A1.0001.01B.11R.A00Z.07",
        "TCGA.A1.0001.01A.11R.A00Z.07",
        "TCGA.A1.0002.11A",
        "tcga.a1.0003.01",
    )
    cohort = Cohort(
        {"mrna": mrna, "cnv": make_table("TCGA-A1-0001-06", "TCGA-A1-0002", "TCGA-A1-0003-01A")},
        pd.Series({"TCGA-A1-0001-11": "Normal", "TCGA-A1-0001-01": "LumA"}),
    )
    assert cohort.omics["mrna"]["g"].to_dict() == {"TCGA-A1-0001": 3, "TCGA-A1-0003": 5}
    assert set(cohort.omics["cnv"].index) == {"TCGA-A1-0002", "TCGA-A1-0003"}
    assert cohort.classes == ["LumA"]
    assert "mrna: dropped 2 normal-tissue or control samples" in cohort.notes
    assert "mrna: dropped 2 further tumour samples of the same patients" in cohort.notes


def test_ids_distinct_within_a_table_are_not_merged():
    assert len(Cohort({"m": make_table("a1", "A1", "07", "7"), "n": make_table("A1", "7")})) == 4


def test_labels_merge_by_case_and_spaces():
    labels = pd.Series(["Lum A", " lum  a", "Lum A", "BASAL", " "], list("abcde"))
    cohort = Cohort({"m": make_table(*"abcde")}, labels)
    assert cohort.labels.value_counts().to_dict() == {"Lum A": 3, "BASAL": 1}
    assert cohort.notes == ["labels: read 'lum a' as 'Lum A'"]


def test_duplicate_features_are_averaged_and_duplicate_rows_dropped():
    frame = pd.DataFrame([[1, 2], [1, 2], [3, 4]], list("aab"), ["1-Mar", "1-Mar"])
    cohort = Cohort({"m": frame})
    assert cohort.omics["m"].to_dict("list") == {"1-Mar": [1.5, 3.5]}
    assert len(cohort.notes) == 2


def test_non_numeric_cell_error_names_patient_and_feature():
    with pytest.raises(ValueError, match="m: 'low' for patient 'b', feature 'g' is not a number"):
        Cohort({"m": pd.DataFrame({"g": [1, "low"]}, ["a", "b"])})


@pytest.mark.parametrize(
    "columns",
    [
        {"os_time": [365.25, np.nan], "os_event": [1, 0]},
        {"OS.time": ["365.25", "[Not Available]"], "OS": ["1", "0"]},
        {"OS_MONTHS": ["12,0", "NA"], "OS_STATUS": ["1:DECEASED", "0:LIVING"]},
        {"Time": [365.25, None], "Event": ["Dead", "alive"]},
    ],
)
def test_clinical_columns_are_converted_to_schema(columns):
    extra = {"Stage": ["Stage IIIB", "Stage X"], "AGE": ["61", ""], "Batch": ["007", "NA"]}
    clinical = Cohort(
        {"m": make_table("a", "b")}, clinical=pd.DataFrame(columns | extra, ["a", "b"])
    ).clinical
    expected = {"os_time": 365.25, "os_event": 1, "stage": 3, "age": 61, "batch": "007"}
    assert clinical.loc["a"].to_dict() == expected
    assert clinical.loc["b"].dropna().to_dict() == {"os_event": 0}


@pytest.mark.parametrize(
    ("time", "event"), [("-3", "1"), ("soon", "1"), ("5", "2"), ("1,200", "1")]
)
def test_invalid_survival_value_error_names_column(time, event):
    clinical = pd.DataFrame({"os_time": [time], "os_event": [event]}, ["a"])
    with pytest.raises(ValueError, match=r"clinical.*column 'os_"):
        Cohort({"m": make_table("a")}, clinical=clinical)


@pytest.mark.parametrize(
    ("expected", "actual", "indices"),
    [
        (["hsa-let-7a-1", "hsa-mir-21"], ["hsa.mir.21", "HSA_let_7a_1"], [1, 0]),
        (["HLA-F", "TP53", "ESR1"], ["TP53_7157", "HLA_F_3134"], [1, 0, -1]),
        (["TP53", "ENSG00000161896"], ["ENSG00000161896.6", "tp53|7157"], [1, 0]),
        (["gene_1", "gene_2"], ["gene_3", "Gene_2"], [-1, 1]),
        (["a-b"], ["A.B", "a_b"], [-1]),
        (["A|cg1", "A|cg2", "B|cg3"], ["A|cg2", "A|cg9", "B"], [-1, 0, 2]),
        (["A", "A (2)"], ["A (2)", "A"], [1, 0]),
    ],
)
def test_match_features_accepts_only_unambiguous_spellings(expected, actual, indices):
    assert match_features(pd.Index(expected), pd.Index(actual)).tolist() == indices


@pytest.mark.parametrize("actual", [["A", "B"], ["A|cg1", "A|cg2", "B"]])
def test_match_features_rejects_names_numbered_by_row_order(actual):
    indices = match_features(pd.Index(["A", "A (2)", "B"]), pd.Index(actual))
    assert indices.tolist() == [-1, -1, len(actual) - 1]


@pytest.mark.parametrize(
    ("mrna", "mirna", "expected"),
    [
        (["01A", "01B"], ["01B"], "01B"),
        (["01A-11R", "01B-11R"], ["01B-21D", "01C-21D"], "01B-11R"),
        (["01A", "06A"], ["06A"], "06A"),
        (["01B", "01A", "06A"], ["06A", "01"], "01A"),
    ],
)
def test_selected_tcga_sample_is_common_to_all_omics(mrna, mirna, expected):
    omics = [make_table(*(f"TCGA-AB-0001-{sample}" for sample in omic)) for omic in (mrna, mirna)]
    cohort = Cohort(dict(zip("mn", omics, strict=True)))
    assert cohort.omics["m"].iat[0, 0] == mrna.index(expected)
    assert len(cohort.omics["n"]) == 1


@pytest.mark.parametrize(
    "marker",
    ["NA", "n/a", "NaN", "Unknown", "[Not Available]", "[Discrepancy]", "not reported", "-"],
)
def test_missing_value_marker_is_not_a_class(marker):
    labels = pd.Series(["None", marker, "Other"], list("abc"))
    assert Cohort({"m": make_table(*"abc")}, labels).classes == ["None", "Other"]


def test_minus_is_a_class_if_plus_is_present():
    assert Cohort({"m": make_table(*"ab")}, pd.Series(["+", "-"], list("ab"))).classes == ["+", "-"]


def make_cohort(columns, labels=None):
    ids = [f"s{n}" for n in range(len(next(iter(columns.values()))))]
    labels = None if labels is None else pd.Series(labels, ids)
    return Cohort({"m": make_table(*ids)}, labels, pd.DataFrame(columns, ids))


@pytest.mark.parametrize(
    "columns",
    [
        {"overall_survival_months": [5, 9], "overall_survival": [1, 0]},
        {"time": [5, 9], "status": [1, 2]},
        {"time": [5, 9], "status": [1, 0]},
        {"os_time": [5, 9], "os_status": [1, 2]},
        {"smoking_years": [5, 0], "smoking": ["yes", "no"]},
        {"smoking_years": [5, 0], "smoking_status": ["former", "never"]},
        {"chemo_months": [5, 0], "chemo_status": [1, 0]},
    ],
)
def test_ambiguous_columns_are_not_parsed_as_survival(columns):
    assert make_cohort(columns).clinical.to_dict("list") == columns


def test_unparsed_survival_note_names_expected_columns():
    notes = make_cohort({"overall_survival_months": [5, 9], "overall_survival": [1, 0]}).notes
    assert "`os_event`" in notes[0]


@pytest.mark.parametrize(
    ("columns", "endpoint"),
    [
        ({"relapse_time": [365.25, 0], "relapse_event": ["yes", "no"]}, "relapse"),
        ({"DFS_MONTHS": [12, 0], "DFS_STATUS": ["Recurred/Progressed", "DiseaseFree"]}, "dfs"),
        ({"DSS_MONTHS": [12, 0], "DSS_STATUS": ["1:DEAD WITH TUMOR", "0:ALIVE OR DEAD"]}, "dss"),
        ({"survival_years": [1, 0], "survival": ["Deceased", "Living"]}, "survival"),
        ({"time": [365.25, 0], "status": ["dead", "alive"]}, "os"),
    ],
)
def test_unambiguous_columns_are_parsed_as_survival(columns, endpoint):
    expected = {f"{endpoint}_time": [365.25, 0], f"{endpoint}_event": [1, 0]}
    assert make_cohort(columns).clinical.to_dict("list") == expected


PERSON_IDS = [f"p{n // 2}" for n in range(20)]


@pytest.mark.parametrize(
    "column_name", ["group", "Patient", "PATIENT_ID", "subject id", "donor", "case"]
)
def test_person_id_column_defines_groups(column_name):
    assert make_cohort({column_name: PERSON_IDS}).clinical["group"].tolist() == PERSON_IDS


def test_class_or_treatment_arm_is_not_a_group():
    arms, classes = ["drug", "placebo"] * 10, list("abcde") * 4
    assert list(make_cohort({"group": arms}).clinical) == ["arm"]
    assert list(make_cohort({"group": classes}, classes).clinical) == ["arm"]
    assert (
        make_cohort({"group": arms, "donor": PERSON_IDS}).clinical["group"].tolist() == PERSON_IDS
    )


def test_ids_and_features_match_across_unicode_normal_forms():
    composed, decomposed = "Jos\u00e9", "Jose\u0301"
    table = pd.DataFrame({"a": [1.5, 2.5, 0.1], "b": [0.2, 3.3, 1.1]}, [composed, "P2", "P3"])
    cohort = Cohort({"mrna": table}, pd.Series(["x", "y", "y"], [decomposed, "P2", "P3"]))
    assert cohort.labels.tolist() == ["x", "y", "y"]
    assert match_features(pd.Index([composed]), pd.Index(["other", decomposed])).tolist() == [1]
