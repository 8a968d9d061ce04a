"""Batch columns, sentinels, follow-up units and ages."""

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import Cohort
from cmgl_utils.data.endpoints import list_endpoints

RNG = np.random.default_rng(0)
IDS = pd.Index([f"P{n}" for n in range(30)])
LOGS = pd.DataFrame(RNG.normal(8, 2, (30, 12)), IDS).add_prefix("g")
EVENTS = [0, 1] * 15
AGES = list(range(40, 69))


def build_cohort(columns, labels=None, **roles):
    clinical = pd.DataFrame(columns)
    clinical.index = IDS[: len(clinical)]
    return Cohort({"mrna": LOGS[: len(clinical)]}, labels, clinical, **roles)


def test_batch_columns_are_recognised():
    batches = ["batch_id", "Seq.Batch", "Sample_Plate", "tissue_source_site", "Centre", "study_id"]
    batches += ["sequencing_run", "FlowCell", "platform", "dataset", "site"]
    batches += ["RPPA plate", "Biobank", "Site of collection", "96-well plate", "Batch2", "Source"]
    others = ["tumor_site", "biopsy_site", "primary_site", "platelets", "site_of_resection"]
    others += ["study_arm", "days_on_study", "source_name_ch1", "lab_result", "Primary Site"]
    cohort = build_cohort({name: [1, 2, 3] * 10 for name in batches + others})
    assert list(cohort.batches) == batches


def test_identifier_anatomical_site_and_label_are_not_batches():
    columns = {"study_id": range(30), "site": ["Liver", "lymph_node"] * 15, "study": EVENTS}
    assert build_cohort(columns, pd.Series(EVENTS, IDS, name="study")).batch_columns == ()


def test_batch_levels_ignore_case_and_spaces():
    cohort = build_cohort({"plate": ["Plate 1", "Plate 1", "plate1", " PLATE  1", "B"] * 6})
    assert cohort.batches["plate"].value_counts().to_dict() == {"Plate 1": 24, "B": 6}


@pytest.mark.parametrize("patient_count", [1, 30])
@pytest.mark.parametrize("sentinel", [-999, -9999, 9999, 999, -99, -666])
def test_omic_sentinel_is_missing(sentinel, patient_count):
    omic = LOGS[:patient_count].astype("float32")
    omic.iloc[0, 3] = sentinel
    cohort = Cohort({"mrna": omic})
    assert cohort.omics["mrna"].equals(omic.mask(omic == sentinel))
    assert f"1 values of {sentinel} as missing" in cohort.notes[0]
    assert omic.iloc[0, 3] == sentinel


@pytest.mark.parametrize("patient_count", [1, 30])
def test_count_of_999_is_not_masked(patient_count):
    counts = (2**LOGS).round().assign(g0=999, g1=-999)[:patient_count]
    first = Cohort({"mrna": counts}).omics["mrna"].iloc[0]
    assert first["g0"] == 999
    assert np.isnan(first["g1"])


@pytest.mark.parametrize("patient_count", [1, 30])
def test_clinical_sentinels_are_missing(patient_count):
    columns = {"age": [999, *AGES], "os_time": [-999, *range(100, 3000, 100)], "bmi": [-99, *AGES]}
    columns["os_event"] = [99, *EVENTS[1:]]
    clinical = build_cohort(pd.DataFrame(columns)[:patient_count]).clinical
    assert clinical.iloc[0].isna().all()
    assert clinical.iloc[1:].notna().all(axis=None)


def test_plausible_clinical_values_are_not_masked():
    columns = {"age": [99, *AGES], "os_time": [999, *range(20, 600, 20)], "os_event": EVENTS}
    assert build_cohort(columns).clinical.iloc[0].tolist() == [999, 0, 99]


@pytest.mark.parametrize(
    ("name", "times", "time_unit", "days_per_unit"),
    [
        ("OS.time", np.linspace(1, 118.4, 30), None, 30.4375),
        ("os_time", np.linspace(1, 355.2, 30), None, 30.4375),
        ("os_time", np.linspace(1, 3000, 30), None, 1),
        ("os_time", np.arange(30) * 10, None, 1),
        ("os_time", np.arange(30) * 3, "days", 1),
        ("os_days", np.arange(30) * 3, "months", 1),
        ("OS time (months)", np.arange(30) * 3, None, 30.4375),
        ("os_time", np.linspace(0.1, 9.8, 30), "years", 365.25),
    ],
)
def test_follow_up_is_converted_to_days(name, times, time_unit, days_per_unit):
    cohort = build_cohort({name: times, "os_event": EVENTS}, time_unit=time_unit)
    np.testing.assert_allclose(cohort.clinical["os_time"], times * days_per_unit)


def test_inferred_unit_is_noted():
    (note,) = build_cohort({"OS.time": np.linspace(1, 118.4, 30), "OS": EVENTS}).notes
    assert "read as months. Set time_unit" in note


@pytest.mark.parametrize("times", [np.arange(30) * 4, np.linspace(0.1, 9.8, 30)])
def test_ambiguous_follow_up_is_not_an_endpoint(times):
    cohort = build_cohort({"os_time": times, "os_event": EVENTS})
    assert list_endpoints(cohort.clinical) == []
    assert cohort.clinical["os_time_unknown_unit"].tolist() == times.tolist()
    assert "Set time_unit" in cohort.notes[0]


def test_short_endpoint_inherits_unit_from_other_endpoint():
    columns = {"OS.time": np.arange(30) * 90, "PFI.time": range(30), "OS": EVENTS, "PFI": EVENTS}
    assert build_cohort(columns).clinical["pfi_time"].tolist() == list(range(30))


@pytest.mark.parametrize(
    ("text", "expected"),
    [(">89", 89), ("90+", 90), ("<1", 1), ("65 years", 65), ("6 months", 0.5), ("adult", np.nan)],
)
def test_age_with_text_is_parsed_as_numeric(text, expected):
    ages = build_cohort({"AGE": [text, *AGES]}).clinical["age"]
    np.testing.assert_allclose(ages, [expected, *AGES])


@pytest.mark.parametrize(
    ("name", "scale"), [("Age at Diagnosis", 1), ("age_at_diagnosis", 365.25), ("age_months", 12)]
)
def test_age_is_converted_to_years(name, scale):
    clinical = build_cohort({name: np.array(AGES) * scale}).clinical
    np.testing.assert_allclose(clinical["age"], AGES)
    np.testing.assert_allclose(clinical[name], np.array(AGES) * scale)


def test_alphanumeric_categories_are_parsed_as_text():
    classes = [*map(str, range(1, 9)), "4a", "4b"] * 3
    assert build_cohort({"cluster": classes}).clinical["cluster"].tolist() == classes


def test_covariates_with_text_are_parsed_by_majority_type():
    columns = {"psa": ["<0.1", "refused", *AGES[1:]], "grade": ["high", 1, 2, 3, 3, 2] * 5}
    clinical = build_cohort(columns | {"age": ["60-69", "70+", "50-59"] * 10}).clinical
    np.testing.assert_allclose(clinical["psa"], [0.1, np.nan, *AGES[1:]])
    assert clinical.loc["P0", ["grade", "age"]].tolist() == ["high", "60-69"]
