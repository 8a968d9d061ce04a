"""The scores that the papers report, for comparison with the reproduced ones.

The CMGL paper's come from its tables, on the complete MLOmics data. The similarity study's come
from its text and from the values plotted in its repository, on MOGONET's two cohorts.
"""

from pathlib import Path

import pandas as pd

_NON_KEY_COLUMNS = ["paper", "table", "metric", "value", "sd"]


def load_published_scores(paper: str, *tables: str) -> pd.DataFrame:
    """Read published scores from the package's CSV file.

    Args:
        paper: a value of the file's `paper` column, such as `"cmgl"`.
        *tables: the paper's table numbers, such as `"2"` or `"S1"`.

    Returns:
        A row per cohort, method, training fraction and setting, with a column per metric.
    """
    rows = pd.read_csv(Path(__file__).with_suffix(".csv"), dtype={"table": str})
    rows = rows[(rows["paper"] == paper) & rows["table"].isin(tables)]
    keys = list(rows.dropna(axis=1, how="all").columns.difference(_NON_KEY_COLUMNS, sort=False))
    means = rows.groupby([*keys, "metric"], sort=False, dropna=False)["value"].mean()
    return means.unstack().rename_axis(columns=None).reset_index()


def join_published_scores(
    scores: pd.DataFrame, published: pd.DataFrame, metrics: list[str]
) -> pd.DataFrame:
    """Return the mean `scores` beside `published`, for `metrics` and the rows that both have."""
    keys = ["cohort", "method", "fraction"]
    means = scores.groupby([*keys, "cohort_name"], sort=False)[metrics].mean().reset_index()
    published = published[keys + metrics].rename(columns={"cohort": "cohort_name"})
    suffixes = (", ours", ", the paper's")
    joined = means.merge(published, on=["cohort_name", *keys[1:]], suffixes=suffixes)
    columns = [metric + suffix for metric in metrics for suffix in suffixes]
    return joined.set_index(keys if joined["fraction"].nunique() > 1 else keys[:2])[columns]
