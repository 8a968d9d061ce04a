"""Pool estimates from cohorts that have no patient in common, with the cohort as the unit."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cmgl_utils.evaluation.statistics import (
    adjust_holm,
    compare_methods,
    compute_standard_errors,
    run_corrected_t_test,
)

_POOLED_NAMES = {"estimate": "difference", "count": "splits"}


def pool_estimates(estimates: ArrayLike, standard_errors: ArrayLike) -> pd.Series:
    """Pool one estimate per cohort by a random-effects mean with equal weights.

    The t interval uses only the spread of `estimates`, so it stays valid if `standard_errors` are
    imprecise, as those from a few folds are. They serve only to estimate the heterogeneity.

    Args:
        estimates: one value per cohort.
        standard_errors: the standard error of each value; NaN if it is unknown.

    Returns:
        `count`, the mean `estimate`, its 95% interval from `low` to `high`, and the `p` of a mean
        of 0. `tau` is the SD of the cohorts' true values, and `i_squared` the fraction of the
        variance of `estimates` that it explains. For one cohort, all but the first two are NaN.

    >>> pool_estimates([0.1, 0.2, 0.3], [0.05] * 3)[["estimate", "i_squared"]].round(2).tolist()
    [0.2, 0.75]
    """
    values, errors = pd.Series(np.asarray(estimates, float)), np.asarray(standard_errors, float)
    mean, variance = values.mean(), values.var()
    p, margin = run_corrected_t_test(values.to_numpy(), test_fraction=0)
    tau_squared = np.maximum(variance - pd.Series(errors**2).mean(), 0)
    return pd.Series(
        {"count": len(values), "estimate": mean, "low": mean - margin, "high": mean + margin}
        | {"p": p, "tau": tau_squared**0.5, "i_squared": tau_squared / (variance or np.inf)}
    )


def compare_across_tasks(
    scores: pd.DataFrame, reference: str, test_fraction: float, metric: str = "macro_f1"
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Compare each method with a reference within each task, and then across the tasks.

    Args:
        scores: a row per `cohort`, `method`, `seed` and `fold`. A cohort is a task.
        reference: the method whose score is subtracted.
        test_fraction: the fraction of patients in a test set.
        metric: the column of `scores` to compare.

    Returns:
        The result of `compare_methods`, and the pooled rows: one per method, with `difference`,
        `low`, `high`, the Holm-adjusted `p`, `tau` and `i_squared`. `splits` counts the values
        behind the interval: the means of the `tasks` or, if there is only one, its splits.
    """
    by_task = compare_methods(scores, reference, test_fraction, metric)
    if by_task.empty:
        return by_task, pd.DataFrame()
    rows = []
    for method, tasks in by_task.groupby("method", sort=False):
        errors = compute_standard_errors(tasks)
        row = pool_estimates(tasks["difference"], errors).rename(_POOLED_NAMES).to_dict()
        if len(tasks) == 1:
            pair = scores[scores["method"].isin([method, reference])]
            row |= compare_methods(pair, reference, test_fraction, metric).iloc[0].to_dict()
        rows.append(row | {"method": method, "tasks": len(tasks)})
    columns = ["method", "tasks", "splits", "difference", "low", "high", "p", "tau", "i_squared"]
    pooled = pd.DataFrame(rows)[columns].astype({"splits": int})
    return by_task, pooled.assign(p=adjust_holm(pooled["p"]))
