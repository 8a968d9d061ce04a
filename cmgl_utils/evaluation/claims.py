"""The decision rules that turn scores into a verdict on a paper's claim. Each is a pure function.

A claim *holds* if its effect is significant in the claimed direction under some interpretation of
the paper. It is rejected only if, under every interpretation, the confidence interval excludes the
claimed effect.
"""

from collections.abc import Iterable, Sequence
from enum import StrEnum

import numpy as np
import pandas as pd
from scipy import stats

from cmgl_utils.evaluation.statistics import ALPHA


class Verdict(StrEnum):
    """The outcome of a rule. `over_readings` prefers the earlier members."""

    HOLDS = "holds"
    INCONCLUSIVE = "inconclusive"
    FAILS = "does not hold"
    NOT_CARRIED_OVER = "does not carry over"
    UNTESTED = "could not be tested"


def on_data(verdict: Verdict, papers_own: bool) -> Verdict:
    """Weaken a rejection that rests on other data than the paper's, which cannot refute it.

    Args:
        verdict: the verdict on the data at hand.
        papers_own: whether that data is the paper's.

    Returns:
        `NOT_CARRIED_OVER` for `FAILS` on other data, and otherwise `verdict`.
    """
    return Verdict.NOT_CARRIED_OVER if verdict is Verdict.FAILS and not papers_own else verdict


def over_readings(verdicts: Iterable[Verdict]) -> Verdict:
    """Combine the verdicts of several interpretations of a claim.

    Args:
        verdicts: one verdict per interpretation.

    Returns:
        The verdict most favourable to the paper; `UNTESTED` if there is none.
    """
    distinct = set(verdicts)
    return next((verdict for verdict in Verdict if verdict in distinct), Verdict.UNTESTED)


def leads(
    comparison: pd.DataFrame,
    claimed: float = 0.0,
    alpha: float = ALPHA,
    approximate: Sequence[str] = (),
) -> Verdict:
    """Test the claim that a reference method outperforms every other method.

    Args:
        comparison: the result of `compare_methods` for one cohort, or the pooled rows of
            `compare_across_tasks`.
        claimed: the lead that the paper reports, in units of the metric.
        alpha: the significance level for a positive lead.
        approximate: the methods that only approximate the published ones. They cannot refute.

    Returns:
        `HOLDS` if every lead is positive and significant. `FAILS` if, for some method, the
        Bonferroni-adjusted interval of the lead is entirely below `claimed`. `UNTESTED` if
        `comparison` is empty, and otherwise `INCONCLUSIVE`.
    """
    if comparison.empty:
        return Verdict.UNTESTED
    lead, margin = -comparison["difference"], (comparison["high"] - comparison["low"]) / 2
    if ((lead > 0) & (comparison["p"] < alpha)).all():
        return Verdict.HOLDS
    null = stats.t(comparison["splits"] - 1)
    adjusted = margin * null.isf(ALPHA / 2 / len(comparison)) / null.isf(ALPHA / 2)
    excluded = (margin > 0) & (lead + adjusted < claimed) & ~comparison["method"].isin(approximate)
    return Verdict.FAILS if excluded.any() else Verdict.INCONCLUSIVE


def reaches(low: float, high: float, needed: float) -> Verdict:
    """Test the claim that a statistic is at least a threshold.

    Args:
        low: the lower bound of the statistic's confidence interval.
        high: the upper bound.
        needed: the threshold.

    Returns:
        `HOLDS` if `low >= needed`, `FAILS` if `high < needed`, `UNTESTED` if a bound is NaN, and
        otherwise `INCONCLUSIVE`.
    """
    if np.isnan(low) or np.isnan(high):
        return Verdict.UNTESTED
    if low >= needed:
        return Verdict.HOLDS
    return Verdict.FAILS if high < needed else Verdict.INCONCLUSIVE


def significant(p: float) -> Verdict:
    """Test the claim that an effect exists. A non-significant result does not refute it.

    Args:
        p: the p-value of the effect.

    Returns:
        `HOLDS` if `p` is below 0.05, `UNTESTED` if it is NaN, and otherwise `INCONCLUSIVE`.
    """
    if np.isnan(p):
        return Verdict.UNTESTED
    return Verdict.HOLDS if p < ALPHA else Verdict.INCONCLUSIVE


def stays_within(means: pd.Series, claimed: float) -> Verdict:
    """Test the claim that scores lie within a given distance of their midpoint.

    Sampling error can widen their range, so the claim is never rejected.

    Args:
        means: the mean score of each setting.
        claimed: the maximum distance that the paper reports.

    Returns:
        `HOLDS` if half the range is at most `claimed`, `UNTESTED` for under two scores, and
        otherwise `INCONCLUSIVE`.
    """
    if len(means) < 2:
        return Verdict.UNTESTED
    return Verdict.HOLDS if np.ptp(means) / 2 <= claimed else Verdict.INCONCLUSIVE


def steadiest(scores: pd.DataFrame, reference: str) -> Verdict:
    """Test the claim that one method's scores have the smallest variance, by Pitman–Morgan tests.

    Paired scores have equal variances if and only if their sum and difference are uncorrelated.

    Args:
        scores: splits × methods.
        reference: the column of the method in question.

    Returns:
        `HOLDS` if its variance is significantly below every other. `FAILS` if it is above any
        other, after Bonferroni adjustment. `UNTESTED` for under four splits or no other method,
        and otherwise `INCONCLUSIVE`.
    """
    column, others = scores[reference], scores.drop(columns=reference)
    if len(scores) < 4 or others.empty:
        return Verdict.UNTESTED
    with np.errstate(invalid="ignore", divide="ignore"):  # two methods may have equal scores
        r = others.rsub(column, axis=0).corrwith(others.add(column, axis=0)).fillna(0)
    t = r * np.sqrt((len(scores) - 2) / (1 - r**2).clip(1e-12))
    null = stats.t(len(scores) - 2)
    if (t < null.ppf(ALPHA / 2)).all():
        return Verdict.HOLDS
    return Verdict.FAILS if (t > null.isf(ALPHA / 2 / len(t))).any() else Verdict.INCONCLUSIVE
