"""Judge a claimed lead across tasks, by the rules of `book/protocol.md`."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from cmgl_utils.evaluation.claims import Verdict, leads
from cmgl_utils.evaluation.meta_analysis import compare_across_tasks
from cmgl_utils.evaluation.statistics import ALPHA, adjust_holm, compute_standard_errors

MIN_USEFUL_GAIN = 0.015  # the claimed effect, where a paper gives no figure
MAX_TASK_COUNT = 1000  # the limit of the search for a deciding number of tasks


@dataclass(frozen=True)
class LeadEvidence:
    """The evidence on a claimed lead. A `difference` is a method's score minus the reference's.

    Attributes:
        by_task: a row per task and method.
        pooled: a row per method, across the tasks.
        claimed: the claimed lead of the reference.
        verdict: the result of `claims.leads`.
        required_task_count: for an inconclusive verdict, the number of tasks that would decide it
            at the same mean and spread; `None` if that is unknown or above `MAX_TASK_COUNT`.
    """

    by_task: pd.DataFrame
    pooled: pd.DataFrame
    claimed: float
    verdict: Verdict
    required_task_count: int | None = None

    @property
    def closest(self) -> pd.Series:
        """The pooled row of the method that the reference leads least."""
        return self.pooled.iloc[self.pooled["difference"].argmax()]

    @property
    def win_count(self) -> int:
        """The number of tasks in which the reference leads the `closest` method."""
        rows = self.by_task[self.by_task["method"] == self.closest["method"]]
        return int((rows["difference"] < 0).sum())


def evaluate_lead(
    scores: pd.DataFrame,
    reference: str,
    test_fraction: float,
    metric: str,
    claimed: float,
    alpha: float = ALPHA,
    approximate: Sequence[str] = (),
) -> LeadEvidence:
    """Test whether `reference` leads every other method in `scores`, with the task as the unit.

    Args:
        scores: a row per `cohort`, `method`, `seed` and `fold`. No two cohorts share a patient.
        reference: the method that is claimed to lead.
        test_fraction: the fraction of patients in a test set.
        metric: the column of `scores` to compare. Higher is better.
        claimed: the lead that the paper reports.
        alpha: the significance level for a positive lead.
        approximate: the methods that only approximate the published ones. They cannot refute.

    Returns:
        The estimates and the verdict.
    """
    by_task, pooled = compare_across_tasks(scores, reference, test_fraction, metric)
    decide = partial(leads, claimed=claimed, alpha=alpha, approximate=approximate)
    verdict = decide(pooled)
    can_project = verdict is Verdict.INCONCLUSIVE and (pooled["tasks"] > 1).all()
    count = _count_required_tasks(pooled, decide) if can_project else None
    return LeadEvidence(by_task, pooled, claimed, verdict, count)


def _count_required_tasks(
    pooled: pd.DataFrame, decide: Callable[[pd.DataFrame], Verdict]
) -> int | None:
    """Return the fewest tasks at which `decide` is conclusive, at the means and SDs of `pooled`."""
    means, task_counts = pooled["difference"], pooled["tasks"]
    deviations = compute_standard_errors(pooled) * task_counts**0.5

    def is_decided(count: int) -> bool:
        errors, null = deviations / np.sqrt(count), stats.t(count - 1)
        margins = errors * null.isf(ALPHA / 2)
        p = adjust_holm(pd.Series(2 * null.sf(means.abs() / errors)))
        projected = pooled.assign(splits=count, low=means - margins, high=means + margins, p=p)
        return decide(projected) is not Verdict.INCONCLUSIVE

    counts = range(task_counts.max() + 1, MAX_TASK_COUNT + 1)
    index = bisect_left(counts, True, key=is_decided)
    return counts[index] if index < len(counts) else None
