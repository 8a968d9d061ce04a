"""The clinical table, two-sided feature tests, GSEA and gene labels."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2, chi2_contingency, kruskal

from cmgl_utils import Cohort, plots
from cmgl_utils.analysis import (
    compare_features,
    compute_marker_means,
    compute_running_scores,
    rank_by_effect_size,
    summarise_groups,
    tabulate_clinical,
)
from cmgl_utils.plots.theme import get_data, render_png, render_svg

PATIENTS = pd.Index([f"P{index}" for index in range(200)])
GENES = [f"GENE{index}X" for index in range(100)]


@pytest.fixture
def confounded():
    """Return a table, groups and studies. The study shifts 10 genes and predicts the group."""
    rng = np.random.default_rng(0)
    study = pd.Series(np.arange(200) % 2, PATIENTS)
    groups = (study ^ (rng.random(200) < 0.2)).astype(int).map({0: "a", 1: "b"})
    table = pd.DataFrame(rng.normal(size=(200, 100)), PATIENTS, GENES)
    table.iloc[:, :10] += 3 * study.to_numpy()[:, None]
    return table, groups, study


def test_clinical_tests_match_scipy_and_stratification_removes_study_effect(confounded):
    table, groups, study = confounded
    clinical = pd.DataFrame({"age": 60 + 5 * table["GENE0X"], "study": study})
    clinical["sex"] = np.where(table["GENE1X"] > 1.5, "female", "male")
    cohort = Cohort({"mrna": table}, clinical=clinical)
    p = tabulate_clinical(cohort, groups).groupby("column")["p"].first()
    expected = kruskal(*(ages for _, ages in clinical["age"].groupby(groups))).pvalue
    assert np.log(p["age"]) == pytest.approx(np.log(expected))
    statistic = chi2_contingency(pd.crosstab(clinical["sex"], groups), correction=False).statistic
    assert np.log(p["sex"]) == pytest.approx(chi2.logsf(statistic * 199 / 200, 1))
    p = tabulate_clinical(cohort, groups, study).groupby("column")["FDR-adjusted p"].first()
    assert p.index[p < 0.05].tolist() == ["study"]


def test_compare_features_finds_both_directions_and_no_study_effect(confounded):
    table, groups, study = confounded
    table["GENE50X"] += 2 * (groups == "a")
    tests = compare_features(table, groups, strata=study)
    found = tests[tests["FDR-adjusted p"] < 0.05]
    assert found["feature"].tolist() == ["GENE50X"] * 2
    assert np.sign(found["effect"]).tolist() == [1, -1]
    assert get_data(plots.plot_volcano(tests)).equals(tests)


def test_running_score_matches_gseapy_and_permutes_within_studies(confounded, tmp_path):
    import gseapy

    table, groups, study = confounded
    (library := tmp_path / "sets.gmt").write_text("\t".join(["term", "", *GENES[:10]]))
    terms = pd.DataFrame({"group": ["b"], "library": "sets.gmt", "term": "term", "p": 0.0})
    scores = compute_running_scores(table, groups, terms, [library])
    ranking = table.corrwith((groups == "b").astype(float)).sort_values(ascending=False)
    result = gseapy.prerank(ranking, {"term": GENES[:10]}, permutation_num=2, min_size=5, threads=1)
    expected = result.results["term"]["RES"]
    actual = np.interp(np.arange(1, 101), scores["rank"], scores["running score"])
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert scores["p"][0] < 0.02
    assert compute_running_scores(table, groups, terms, [library], strata=study)["p"][0] > 0.05
    assert "NES" in plots.plot_running_scores(scores).axes[0].texts[0].get_text()


def test_markers_have_symbols_and_groups_are_in_numerical_order():
    groups = pd.Series(np.where(np.arange(200) % 2, "group 10", "group 2"), PATIENTS)
    values = np.random.default_rng(0).normal(size=(200, 2)) + 3.0 * pd.get_dummies(groups)
    table = values.set_axis(["ENSG00000091831.24", "ENSG00000141510"], axis=1)
    markers = rank_by_effect_size(table, groups)
    overview = summarise_groups(groups, markers, None)
    assert list(overview["markers"].items()) == [("group 2", "TP53"), ("group 10", "ESR1")]
    means = compute_marker_means(table, groups, markers)
    assert (list(means.index), list(means)) == (["TP53", "ESR1"], ["group 2", "group 10"])


def test_heatmap_svg_has_editable_text_and_no_stamp(confounded):
    table, groups, study = confounded
    annotations = pd.DataFrame({"group": groups, "study": study, "age": table["GENE9X"][:150]})
    figure = plots.plot_patient_heatmap(table[GENES[:5]], annotations)
    render_png(figure, "my_directory")
    svg = render_svg(figure).decode()
    assert ">GENE4X</text>" in svg
    assert "my_directory" not in svg
    assert get_data(figure)["group"].is_monotonic_increasing
