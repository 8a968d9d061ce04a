"""Agreement with the labels of several external studies, and its pooled estimate."""

import pandas as pd
from scipy.stats import binomtest, norm

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.splits import select_one_per_group
from cmgl_utils.evaluation.agreement import check_coverage, map_labels_to_classes, measure_agreement
from cmgl_utils.evaluation.meta_analysis import pool_estimates
from cmgl_utils.evaluation.statistics import ALPHA

POOLED = "pooled"


def score_study(
    study: Cohort, calls: pd.Series, classes: list, sets: pd.DataFrame | None = None
) -> dict[str, float]:
    """Compare one method's calls with a study's labels, on one sample per person.

    Args:
        study: the source of the labels.
        calls: a class per patient. A missing or absent call counts as a mismatch.
        classes: the classes that the method can call.
        sets: patients × classes, true for the members of a prediction set.

    Returns:
        `patients`, `agreement` and `κ` with their 95% bounds, and the fraction `not called`. With
        `sets`, also their `coverage` and mean `set size` among the called patients. It is empty if
        no label is one of `classes`.
    """
    labels = map_labels_to_classes(pd.Series() if study.labels is None else study.labels, classes)
    if not labels.isin([*map(str, classes)]).any():
        return {}
    labels = labels[select_one_per_group(labels.index, study.clinical.get("group"))]
    calls = calls.astype(object).reindex(labels.index)
    result = measure_agreement(labels, calls)
    test = binomtest(round(result.share * len(labels)), len(labels))
    low, high = test.proportion_ci(1 - ALPHA, "wilson")
    row = {"patients": len(labels), "agreement": result.share}
    row |= {"agreement low": low, "agreement high": high}
    row |= {"κ": result.kappa, "κ low": result.low, "κ high": result.high}
    row["not called"] = calls.isna().mean()
    if sets is not None and len(called := labels[calls.notna()]):
        row["coverage"] = check_coverage(called, sets).mean()
        row["set size"] = sets.loc[called.index].sum(axis=1).mean()
    return row


def pool_studies(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of a forest plot of agreement and κ, with a panel per metric and method.

    `scores` has a row of `score_study` per `study` and `method`. With several studies, each panel
    ends in their random-effects mean.
    """
    tables = []
    for metric in ("agreement", "κ"):
        names = {"study": "cohort", metric: "estimate"}
        names |= {f"{metric} {bound}": bound for bound in ("low", "high")}
        for method, rows in scores.dropna(subset=metric).groupby("method", sort=False):
            table = rows[list(names)].rename(columns=names).assign(is_pooled=False)
            if len(table) > 1:
                errors = (table["high"] - table["low"]) / (2 * norm.isf(ALPHA / 2))
                pooled = pool_estimates(table["estimate"], errors).drop(["count", "p", "tau"])
                pooled[["low", "high"]] = pooled[["low", "high"]].clip(-(metric == "κ"), 1)
                row = pd.DataFrame([{"cohort": POOLED, "is_pooled": True, **pooled}])
                table = pd.concat([table, row])
            tables.append(table.assign(metric=metric, method=method, panel=f"{metric}: {method}"))
    return pd.concat(tables, ignore_index=True)


def compare_across_studies(scores: pd.DataFrame, method: str, baseline: str) -> pd.Series:
    """Return `pool_estimates` of each study's agreement under `method` minus under `baseline`."""
    agreements = scores.pivot_table("agreement", "study", "method")
    differences = agreements[method] - agreements[baseline]
    return pool_estimates(differences, differences * float("nan"))
