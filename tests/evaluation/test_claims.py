"""Every verdict of each rule, and the false rejection rate for equivalent methods."""

import numpy as np
import pandas as pd
import pytest

from cmgl_utils.evaluation import claims
from cmgl_utils.evaluation.claims import Verdict
from cmgl_utils.evaluation.statistics import compare_methods

HOLDS, INCONCLUSIVE, FAILS, NOT_CARRIED, UNTESTED = Verdict


def simulate_scores(deficits, noise=0.01, seed=0, count=20):
    """Return splits × methods: a reference, and baselines that score lower by `deficits`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(0, noise, (count, len(deficits) + 1))).add_prefix("baseline ")
    table = table.rename(columns={"baseline 0": "reference"}) - [0, *deficits]
    return table.add(rng.normal(0.8, noise, count), axis=0)


def make_comparison(deficits, **options):
    long = simulate_scores(deficits, **options).melt(var_name="method", ignore_index=False)
    scores = long.rename_axis("fold").reset_index().assign(cohort="c", seed=0)
    return compare_methods(scores, "reference", 0.2, "value")


@pytest.mark.parametrize(
    ("deficits", "claimed", "expected"),
    [
        ([0.1, 0.1], 0.05, HOLDS),
        ([0.05], 0.2, HOLDS),
        ([0.1, 0.0], 0.0, INCONCLUSIVE),
        ([0.1, 0.0], 0.01, INCONCLUSIVE),
        ([0.1, 0.0], 0.1, FAILS),
        ([0.1, -0.1], 0.0, FAILS),
        ([], 0.1, UNTESTED),
    ],
)
def test_leads_returns_expected_verdict(deficits, claimed, expected):
    assert claims.leads(make_comparison(deficits), claimed) is expected


@pytest.mark.parametrize("deficit", [-0.3, 0.3])
def test_leads_is_inconclusive_for_single_split(deficit):
    assert claims.leads(make_comparison([deficit], count=1), 0.05) is INCONCLUSIVE


def test_leads_is_not_refuted_by_approximate_method_or_identical_scores():
    assert claims.leads(make_comparison([0.1, -0.1]), approximate=["baseline 2"]) is INCONCLUSIVE
    assert claims.leads(make_comparison([0.0], noise=0), 0.1) is INCONCLUSIVE


@pytest.mark.parametrize("lead", [0.0, 0.03])
@pytest.mark.slow
def test_leads_false_rejection_rate_is_at_most_5_percent(lead, monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: None)  # statsmodels calls it in every adjustment
    comparisons = (make_comparison([lead] * 5, seed=seed, count=5) for seed in range(100))
    verdicts = [claims.leads(comparison, lead) for comparison in comparisons]
    assert verdicts.count(FAILS) <= 5


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(0.7, 0.8, HOLDS), (0.6, 0.8, INCONCLUSIVE), (0.5, 0.69, FAILS), (np.nan, np.nan, UNTESTED)],
)
def test_reaches_returns_expected_verdict(low, high, expected):
    assert claims.reaches(low, high, needed=0.7) is expected


def test_significant_returns_expected_verdict():
    assert [claims.significant(p) for p in (0.01, 0.9, np.nan)] == [HOLDS, INCONCLUSIVE, UNTESTED]


def test_stays_within_returns_expected_verdict():
    cases = ([0.8, 0.84], [0.8, 0.9], [0.8])
    verdicts = [claims.stays_within(pd.Series(means), 0.025) for means in cases]
    assert verdicts == [HOLDS, INCONCLUSIVE, UNTESTED]


@pytest.mark.parametrize(("factor", "expected"), [(0.2, HOLDS), (1, INCONCLUSIVE), (5, FAILS)])
def test_steadiest_returns_expected_verdict(factor, expected):
    table = simulate_scores([0, 0])
    table /= table.std()
    table["reference"] *= factor
    assert claims.steadiest(table, "reference") is expected
    assert claims.steadiest(table[:3], "reference") is UNTESTED


@pytest.mark.slow
def test_steadiest_false_rejection_rate_is_at_most_5_percent():
    verdicts = [claims.steadiest(simulate_scores([0] * 5, seed=s), "reference") for s in range(300)]
    assert verdicts.count(FAILS) <= 15


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ([FAILS, HOLDS], HOLDS),
        ([FAILS, INCONCLUSIVE], INCONCLUSIVE),
        ([FAILS, FAILS], FAILS),
        ([FAILS, UNTESTED], FAILS),
        ([], UNTESTED),
    ],
)
def test_over_readings_returns_most_favourable_verdict(verdicts, expected):
    assert claims.over_readings(verdicts) is expected


def test_on_data_weakens_rejection_on_other_data():
    assert [claims.on_data(v, papers_own=True) for v in Verdict] == list(Verdict)
    on_other_data = [claims.on_data(v, papers_own=False) for v in Verdict]
    assert on_other_data == [HOLDS, INCONCLUSIVE, NOT_CARRIED, NOT_CARRIED, UNTESTED]
