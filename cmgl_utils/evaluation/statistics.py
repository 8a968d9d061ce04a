"""Means, intervals and paired tests over resampled scores."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.multitest import multipletests

ALPHA = 0.05  # the significance level of an adjusted p-value
_SPLIT_COLUMNS = ["seed", "fold"]


def run_corrected_t_test(differences: np.ndarray, test_fraction: float) -> tuple[float, float]:
    """Test a mean paired difference by the corrected resampled t-test.

    Training sets overlap, so the variance of the mean is s²(1/J + n_test/n_train) and not s²/J
    (Nadeau and Bengio 2003).

    Args:
        differences: the difference between two methods' scores on each of J splits.
        test_fraction: the fraction of patients in a test set; 0 gives the ordinary paired t-test.

    Returns:
        The p-value and the half-width of the 95% interval; both NaN for under two splits.
    """
    count, mean = len(differences), differences.mean()
    if count < 2:
        return np.nan, np.nan
    error = np.sqrt(differences.var(ddof=1) * (1 / count + test_fraction / (1 - test_fraction)))
    if error < 1e-12:  # zero variance can arise by chance in few discrete scores: use a sign test
        return (1.0 if abs(mean) < 1e-12 else min(1.0, 2.0 ** (1 - count))), 0.0
    null = stats.t(count - 1)
    return float(2 * null.sf(abs(mean) / error)), float(null.ppf(1 - ALPHA / 2) * error)


def compute_standard_errors(comparison: pd.DataFrame) -> pd.Series:
    """Return the standard error of each `difference` in a result of `compare_methods`."""
    margins = comparison["high"] - comparison["difference"]
    return margins / stats.t.isf(ALPHA / 2, comparison["splits"] - 1)


def adjust_holm(p_values: pd.Series) -> np.ndarray:
    """Return the Holm-adjusted `p_values`. NaN counts as 1."""
    return multipletests(p_values.fillna(1), method="holm")[1]


def compare_methods(
    scores: pd.DataFrame, reference: str, test_fraction: float, metric: str = "macro_f1"
) -> pd.DataFrame:
    """Compare each method with a reference on their common splits, within each cohort.

    Args:
        scores: a row per `cohort`, `method`, `seed` and `fold`.
        reference: the method whose score is subtracted.
        test_fraction: the fraction of patients in a test set.
        metric: the column of `scores` to compare.

    Returns:
        A row per cohort and method. `difference` is the mean, and `low` and `high` its 95%
        interval. `p` is the corrected test's p-value, Holm-adjusted within the cohort, `p_plain`
        that of the unadjusted paired t-test, and `d` Cohen's d with the pooled standard deviation.
    """
    tables = []
    for cohort, table in scores.groupby("cohort", sort=False):
        wide = table.pivot_table(metric, _SPLIT_COLUMNS, "method", sort=False)
        rows = []
        for method in wide.columns.drop(reference) if reference in wide else ():
            paired = wide[[method, reference]].dropna()
            differences = (paired[method] - paired[reference]).to_numpy()
            mean, (p, margin) = differences.mean(), run_corrected_t_test(differences, test_fraction)
            p_plain, pooled_sd = run_corrected_t_test(differences, 0)[0], paired.var().mean() ** 0.5
            rows.append(
                {"cohort": cohort, "method": method, "splits": len(paired), "difference": mean}
                | {"low": mean - margin, "high": mean + margin, "p": p}
                | {"p_plain": p_plain, "d": mean / (pooled_sd or np.nan)}
            )
        if rows:
            result = pd.DataFrame(rows)
            tables.append(result.assign(p=adjust_holm(result["p"])))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def average_cohorts(scores: pd.DataFrame, title: str = "mean of cohorts") -> pd.DataFrame:
    """Return `scores` averaged over each method's cohorts, per split, as one cohort `title`."""
    means = scores.groupby(["method", *_SPLIT_COLUMNS], sort=False).mean(numeric_only=True)
    return means.reset_index().assign(cohort=title)


def summarise_scores(
    scores: pd.DataFrame, metrics: Sequence[str], by: Sequence[str] = ("cohort", "method")
) -> pd.DataFrame:
    """Return the mean ± SD of `metrics` in `scores` as text, grouped by the columns `by`."""
    groups = scores.groupby(list(by), sort=False)[list(metrics)]
    return groups.mean().map("{:.3f} ± ".format) + groups.std().map("{:.3f}".format)
