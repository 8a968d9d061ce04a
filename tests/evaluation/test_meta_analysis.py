"""Estimates pooled across tasks."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cmgl_utils.evaluation import claims, compare_methods, evaluate_lead
from cmgl_utils.evaluation.meta_analysis import (
    compare_across_tasks,
    pool_estimates,
)

TEST_SIZES = (9, 15, 18, 26, 29, 37, 40, 45, 49, 49, 50, 57, 65, 70, 72, 134)  # as in the suite


def simulate_scores(rng, effect, tau, sizes=TEST_SIZES):
    """Simulate five folds per task, whose noise is correlated and larger in a small task."""
    rows = []
    for task, size in enumerate(sizes):
        skewed = rng.exponential() - 1
        noise = 0.4 / np.sqrt(size) * (rng.normal(size=5) + 0.5 * rng.normal())
        for fold, difference in enumerate(effect + tau * skewed + noise):
            rows += [(task, "reference", fold, 0.7), (task, "other", fold, 0.7 + difference)]
    return pd.DataFrame(rows, columns=["cohort", "method", "fold", "macro_f1"]).assign(seed=0)


@pytest.mark.parametrize("tau", [0.0, 0.03])
@pytest.mark.slow
def test_pooled_interval_covers_null_effect(tau):
    rng, is_covered = np.random.default_rng(0), []
    errors = 0.4 / np.sqrt(TEST_SIZES) * np.sqrt(1 / 5 + 1 / 4)
    for _ in range(1000):
        estimates = errors * rng.normal(size=16) + tau * (rng.exponential(size=16) - 1)
        pooled = pool_estimates(estimates, errors)
        is_covered.append(pooled["low"] < 0 < pooled["high"])
    assert 0.93 < np.mean(is_covered) < 0.975


def test_verdict_rejects_claim_on_null_effect_and_accepts_real_effect():
    rng = np.random.default_rng(1)
    for effect, expected in {0: claims.Verdict.FAILS, -0.08: claims.Verdict.HOLDS}.items():
        pooled = compare_across_tasks(simulate_scores(rng, effect, 0.01), "reference", 0.2)[1]
        assert claims.leads(pooled, claimed=0.08) is expected


def test_pooled_row_is_t_interval_of_task_means():
    scores = simulate_scores(np.random.default_rng(2), 0.02, 0.2)
    by_task, pooled = compare_across_tasks(scores, "reference", 0.2)
    expected = stats.ttest_1samp(by_task["difference"], 0)
    row = pooled.iloc[0]
    assert row[["low", "high"]].tolist() == pytest.approx(list(expected.confidence_interval()))
    assert (row["p"], row["tasks"]) == (pytest.approx(expected.pvalue), 16)
    assert row["i_squared"] > 0.8


def test_single_task_has_its_corrected_interval():
    scores = simulate_scores(np.random.default_rng(3), 0.02, 0, sizes=[50])
    columns = ["difference", "low", "high", "splits", "p"]
    actual = compare_across_tasks(scores, "reference", 0.2)[1].iloc[0]
    expected = compare_methods(scores, "reference", 0.2).iloc[0]
    assert actual[columns].tolist() == pytest.approx(expected[columns].tolist())


@pytest.mark.parametrize("task_count", [8, 16])
def test_required_task_count_is_first_at_which_interval_decides(task_count):
    scores = simulate_scores(np.random.default_rng(4), 0, 0.03, TEST_SIZES[:task_count])
    evidence = evaluate_lead(scores, "reference", 0.2, "macro_f1", claimed=0.015)
    leads = -evidence.by_task["difference"]
    counts = evidence.required_task_count + np.array([-1, 0])
    margins = stats.t.isf(0.025, counts - 1) * leads.std() / np.sqrt(counts)
    assert evidence.verdict is claims.Verdict.INCONCLUSIVE
    assert margins[0] >= max(leads.mean(), 0.015 - leads.mean()) > margins[1]
    assert evidence.win_count == (leads > 0).sum()
