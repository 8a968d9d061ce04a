"""Tabulate groups of patients against their clinical columns."""

import numpy as np
import pandas as pd
from scipy.stats import chi2, false_discovery_control

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.endpoints import list_endpoints
from cmgl_utils.data.ordering import sort_groups
from cmgl_utils.data.splits import select_one_per_group

_MAX_LEVELS = 20  # a text column with more is an identifier or free text
_MAX_NUMERIC_LEVELS = 5  # a numeric column with no more, such as stage, is counted by level
_MIN_LEVEL_SIZE = 10  # the χ² approximation fails for smaller levels, which are not tested


def select_clinical_columns(cohort: Cohort) -> pd.DataFrame:
    """Return the clinical columns of `cohort` that vary, without survival, IDs and free text."""
    clinical = cohort.clinical
    outcomes = [f"{name}_{part}" for name in list_endpoints(clinical) for part in ("time", "event")]
    table = clinical.drop(columns=[*outcomes, "group"], errors="ignore")
    counts, is_numeric = table.nunique(), table.columns.isin(table.select_dtypes("number"))
    return table.loc[:, (counts > 1) & (is_numeric | (counts <= _MAX_LEVELS))]


def tabulate_clinical(
    cohort: Cohort, groups: pd.Series, strata: pd.Series | None = None
) -> pd.DataFrame:
    """Summarise each clinical column by group, and test its association with the groups.

    The test is the generalised Cochran–Mantel–Haenszel test, on the ranks of a numeric column and
    the levels of any other. With one stratum it is the Kruskal–Wallis or the χ² test.

    Args:
        cohort: the source of the columns. One sample of each person is used.
        groups: each patient's group.
        strata: each patient's batch. Other columns than the batch's are compared only within one.

    Returns:
        A row per numeric column with each group's median and quartiles, and a row per level of any
        other with its counts. A column's first row has its `p` and `FDR-adjusted p`.
    """
    groups = groups.dropna()
    patients = select_one_per_group(groups.index, cohort.clinical.get("group"))
    rows, names = [], sort_groups(groups)
    for name, column in select_clinical_columns(cohort).loc[patients].items():
        column = column.dropna()
        is_batch = name in cohort.batch_columns
        is_numeric = pd.api.types.is_numeric_dtype(column) and not is_batch
        if is_numeric and column.nunique() > _MAX_NUMERIC_LEVELS:
            cells = {"median (quartiles)": column.groupby(groups).agg(_format_quartiles)}
        elif 1 < column.nunique() <= _MAX_LEVELS:
            counts = pd.crosstab(column, groups)
            text = counts.astype(str) + (counts / counts.sum()).map(" ({:.0%})".format)
            cells = {str(x).removesuffix(".0"): text.loc[x] for x in sort_groups(counts.index)}
        else:
            continue
        codes = pd.Series(0, patients) if strata is None or is_batch else strata
        p_value = _test_association(column, groups, codes, is_numeric)
        for index, (level, values) in enumerate(cells.items()):
            tests = [np.nan if index else p_value, np.nan]
            rows.append([name, level, *values.reindex(names, fill_value="–"), *tests])
    table = pd.DataFrame(rows, columns=["column", "value", *names, "p", "FDR-adjusted p"])
    if (is_tested := table["p"].notna()).any():
        table.loc[is_tested, "FDR-adjusted p"] = false_discovery_control(table["p"][is_tested])
    return table


def _format_quartiles(values: pd.Series) -> str:
    return "{:.4g} ({:.4g} to {:.4g})".format(*values.astype(float).quantile([0.5, 0.25, 0.75]))


def _test_association(
    column: pd.Series, groups: pd.Series, strata: pd.Series, is_numeric: bool
) -> float:
    """Return the p-value from the exact mean and covariance under within-stratum permutation."""
    if is_numeric:
        if len(column) - column.value_counts().max() < _MIN_LEVEL_SIZE:
            return np.nan
        scores = column.rank(pct=True).to_frame()
    else:
        scores = pd.get_dummies(column[column.map(column.value_counts()) >= _MIN_LEVEL_SIZE])
    y, x = scores.to_numpy(float), pd.get_dummies(groups[scores.index]).to_numpy(float)
    size = x.shape[1] * y.shape[1]
    statistic, covariance = np.zeros(size), np.zeros((size, size))
    for rows in scores.groupby(strata[scores.index]).indices.values():
        a, b = x[rows] - x[rows].mean(axis=0), y[rows] - y[rows].mean(axis=0)
        statistic += (a.T @ b).ravel()
        covariance += np.kron(a.T @ a, b.T @ b) / max(1, len(rows) - 1)
    variances, axes = np.linalg.eigh(covariance)
    if not (is_free := variances > 1e-9).any():
        return np.nan
    return float(
        chi2.sf(((statistic @ axes)[is_free] ** 2 / variances[is_free]).sum(), is_free.sum())
    )
