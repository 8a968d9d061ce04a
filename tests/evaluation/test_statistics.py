import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from cmgl_utils.evaluation.metrics import compute_calibration_error, compute_classification_metrics
from cmgl_utils.evaluation.published_scores import load_published_scores
from cmgl_utils.evaluation.statistics import compare_methods, run_corrected_t_test

RNG = np.random.default_rng(0)


def test_classification_metrics_match_scikit_learn():
    labels = pd.Series(RNG.choice(list("abc"), 80))
    table = pd.DataFrame(RNG.dirichlet([1, 1, 1], 80), columns=list("abc"))
    predicted = table.idxmax(axis=1)
    expected = [
        metrics.accuracy_score(labels, predicted),
        metrics.f1_score(labels, predicted, average="macro"),
        metrics.f1_score(labels, predicted, average="weighted"),
        metrics.recall_score(labels, predicted, average="macro"),
        metrics.roc_auc_score(labels, table, multi_class="ovr"),
        metrics.average_precision_score(pd.get_dummies(labels), table),
    ]
    actual = compute_classification_metrics(labels, table[list("cab")])
    assert list(actual.values()) == pytest.approx(expected)


def test_calibration_error_matches_manual_calculation():
    probability, correct = pd.Series([0.65, 0.65, 0.95, 1.0]), pd.Series([True, False, True, True])
    assert compute_calibration_error(probability, correct) == pytest.approx((0.15 + 0.025) / 2)


def test_corrected_t_test_matches_formula():
    differences = np.array([0.01, 0.03, 0.02, 0.05, 0.04])
    error = np.sqrt(0.00025 * (1 / 5 + 1 / 4))
    expected = (2 * stats.t.sf(0.03 / error, 4), 2.776445 * error)
    assert run_corrected_t_test(differences, 0.2) == pytest.approx(expected)
    uncorrected_p = stats.ttest_1samp(differences, 0).pvalue
    assert run_corrected_t_test(differences, 0)[0] == pytest.approx(uncorrected_p)
    assert run_corrected_t_test(np.zeros(5), 0.2) == (1, 0)


def test_compare_methods_pairs_by_split_and_applies_holm():
    base = RNG.normal(0.8, 0.05, 10)
    values = {
        "ref": base,
        "worse": base - RNG.normal(0.05, 0.01, 10),
        "equal": base + RNG.normal(0, 0.01, 10),
    }
    scores = pd.DataFrame(values).melt(var_name="method", value_name="macro_f1", ignore_index=False)
    scores = scores.rename_axis("fold").reset_index().assign(cohort="c", seed=0)
    result = compare_methods(scores.sample(frac=1, random_state=0), "ref", 0.2).set_index("method")
    assert result.loc["worse", "p"] == pytest.approx(
        2 * run_corrected_t_test(values["worse"] - base, 0.2)[0]
    )
    assert result.loc["worse", "p_plain"] == pytest.approx(
        stats.ttest_rel(values["worse"], base).pvalue
    )


def test_published_scores_reproduce_reported_means():
    means = load_published_scores("cmgl", "2").groupby("method")[["accuracy", "macro_f1"]].mean()
    assert means.loc["cmgl-paper"].tolist() == pytest.approx([0.8598, 0.8478], abs=1e-4)
    lead = means.loc["cmgl-paper", "accuracy"] - means.loc["html", "accuracy"]
    assert lead == pytest.approx(0.0403, abs=1e-4)
