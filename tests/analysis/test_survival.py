"""Survival statistics. Reference values are from R's survival package on `aml` (Miller 1997)."""

import numpy as np
import pandas as pd
import pytest
from lifelines.statistics import logrank_test
from scipy.stats import chi2

from cmgl_utils.analysis.survival import SurvivalAnalysis, compare_endpoints

WEEKS = [9, 13, 13, 18, 23, 28, 31, 34, 45, 48, 161, 5, 5, 8, 8, 12, 16, 23, 27, 30, 33, 43, 45]
EVENTS = [1, 1, 0, 1, 1, 0, 1, 1, 0, 1, 0, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1]
CLINICAL = pd.DataFrame({"os_time": np.array(WEEKS) * 365.25, "os_event": EVENTS})  # as years
GROUPS = pd.Series(["maintained"] * 11 + ["not"] * 12)


def test_statistics_match_r():
    survival = SurvivalAnalysis.from_clinical(CLINICAL, GROUPS)
    assert chi2.sf(3.39639, 1) <= survival.compute_logrank_p() < 0.09  # at least the asymptotic p
    summary = survival.summarise_groups()
    assert summary["median years"].tolist() == [31, 23]
    assert summary["5-year rate"].tolist() == pytest.approx([1, 10 / 12])
    ratio = summary.loc["maintained", ["HR", "high", "low"]].to_numpy(float)
    assert 1 / ratio == pytest.approx([2.498105, 0.9159073, 6.813496], rel=1e-4)
    assert survival.estimate_curves().query("group == 'not' and years == 12")["at risk"].item() == 8


def test_adjustment_removes_confounder_and_ph_test_flags_crossing_hazards():
    rng = np.random.default_rng(0)
    stage = rng.integers(1, 5, 600)
    groups = pd.Series(np.where(stage + rng.normal(size=600) > 3, "late", "early"))
    clinical = pd.DataFrame(
        {"os_time": rng.exponential(3000 / 2**stage), "os_event": 1, "stage": stage}
    )
    late = SurvivalAnalysis.from_clinical(clinical, groups).summarise_groups().loc["late"]
    assert late["low"] > 1.5
    assert late["covariate-adjusted low"] < 1 < late["covariate-adjusted high"]
    crossing = clinical.assign(os_time=1000 * rng.weibull(np.where(groups == "late", 0.5, 3)))
    summary = SurvivalAnalysis.from_clinical(crossing, groups).summarise_groups()
    assert summary.loc["late", "PH p"] < 1e-4


def test_degenerate_groups_give_nan_and_missing_endpoint_raises():
    censored = SurvivalAnalysis.from_clinical(CLINICAL.assign(os_event=0), GROUPS)
    assert censored.untestable_reason == "there are no events"
    assert np.isnan([censored.compute_logrank_p(), *censored.summarise_groups()["HR"]]).all()
    one_group = SurvivalAnalysis.from_clinical(CLINICAL, GROUPS[:11])
    assert "fewer than two groups" in one_group.untestable_reason
    three_groups = GROUPS.mask(CLINICAL["os_event"] == 0, "well")
    summary = SurvivalAnalysis.from_clinical(CLINICAL, three_groups).summarise_groups()
    assert summary["HR"].isna().tolist() == [False, False, True]
    with pytest.raises(ValueError, match="no dss_time"):
        SurvivalAnalysis.from_clinical(CLINICAL, GROUPS, "dss")


def test_compare_endpoints_counts_per_endpoint_and_adjusts_testable_ones():
    days = CLINICAL["os_time"]
    clinical = CLINICAL.assign(pfi_time=days[3:], pfi_event=1, dss_time=days, dss_event=0)
    table = compare_endpoints(clinical, GROUPS)
    assert table[["patients", "events"]].T.to_dict("list") == {
        "os": [23, 18],
        "pfi": [20, 20],
        "dss": [23, 0],
    }
    assert table["Holm-adjusted p"].min() == pytest.approx(2 * table["p"].min())
    assert np.isnan(table.loc["dss", "Holm-adjusted p"])
    assert compare_endpoints(pd.DataFrame(), GROUPS).empty


def test_samples_of_one_person_count_once():
    clinical = pd.concat([CLINICAL.assign(group=CLINICAL.index)] * 4, ignore_index=True)
    row = compare_endpoints(clinical, pd.concat([GROUPS] * 4, ignore_index=True)).loc["os"]
    assert row["patients"] == 23
    assert row["p"] == pytest.approx(
        SurvivalAnalysis.from_clinical(CLINICAL, GROUPS).compute_logrank_p(), abs=0.02
    )


def test_large_difference_returns_asymptotic_logrank_p():
    clinical = pd.DataFrame({"os_time": np.arange(1.0, 41), "os_event": 1})
    groups = pd.Series(["early"] * 20 + ["late"] * 20)
    expected = logrank_test(range(1, 21), range(21, 41)).p_value
    assert SurvivalAnalysis.from_clinical(clinical, groups).compute_logrank_p() == pytest.approx(
        expected
    )


def test_small_groups_do_not_inflate_false_positive_rate():
    rng, groups = np.random.default_rng(0), pd.Series([*"aabbccdd", *"e" * 52])
    false_positives = 0
    for _ in range(60):
        noise = {"os_time": rng.exponential(900, 60), "os_event": rng.random(60) < 0.4}
        false_positives += (
            SurvivalAnalysis.from_clinical(pd.DataFrame(noise), groups).compute_logrank_p() < 0.05
        )
    assert false_positives <= 3


def test_stratification_removes_study_effect_and_keeps_group_effect():
    rng, study = np.random.default_rng(0), pd.Series(np.arange(300) % 2)
    groups = (study ^ (rng.random(300) < 0.15)).astype(int).map({0: "a", 1: "b"})
    clinical = pd.DataFrame({"os_time": rng.exponential(300 + 900 * study), "os_event": 1.0})
    assert SurvivalAnalysis.from_clinical(clinical, groups).compute_logrank_p() < 1e-3
    stratified = SurvivalAnalysis.from_clinical(clinical, groups, strata=study)
    assert stratified.compute_logrank_p() > 0.05
    ratios = stratified.estimate_hazard_ratios()
    assert ratios["low"].max() < 1 < ratios["high"].max()
    confounded = SurvivalAnalysis.from_clinical(clinical, groups, strata=groups)
    assert np.isnan(confounded.compute_logrank_p())
    clinical["os_time"] *= np.where(groups == "a", 3, 1)
    assert SurvivalAnalysis.from_clinical(clinical, groups, strata=study).compute_logrank_p() < 1e-3
