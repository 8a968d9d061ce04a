"""Identify the studies of a pooled cohort, and convert them to common units."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort, CohortTables
from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.data.preprocess import Preprocessing, Scaler
from cmgl_utils.data.units import is_count_data

STUDY = "study"
MIN_STUDY_COUNT = 3  # to calibrate or to report on held-out studies
UNKNOWN_STUDY = "unknown study"
_STUDY_NAME = re.compile(
    r"((source|original|geo)_?)?(study|data_?set|cohort|gse)(_?(id|name|accession))?"
)


def find_study_column(batch_columns: Iterable[str]) -> str | None:
    """Return the one of `batch_columns` that names a study; `study` takes precedence."""
    names = [name for name in batch_columns if _STUDY_NAME.fullmatch(normalise_column_name(name))]
    return min(names, key=lambda name: normalise_column_name(name) != STUDY, default=None)


def get_studies(cohort: CohortTables) -> pd.Series | None:
    """Return each patient's study as text; `None` if `cohort` has no study column."""
    if (name := find_study_column(cohort.batch_columns)) is None or name not in cohort.clinical:
        return None
    return format_levels(cohort.clinical[name], UNKNOWN_STUDY)


def count_studies(cohort: CohortTables) -> int:
    """Return the number of studies in `cohort`, which is 1 without a study column."""
    return 1 if (studies := get_studies(cohort)) is None else studies.nunique()


def split_studies(cohort: Cohort) -> list[Cohort]:
    """Return a cohort for each study of `cohort`, named after it; `[cohort]` if it has only one."""
    if (studies := get_studies(cohort)) is None or studies.nunique() < 2:
        return [cohort]
    names = studies.unique()
    return [cohort.subset(cohort.patients[studies == name]).replace(name=name) for name in names]


def format_levels(column: pd.Series, missing: str = "") -> pd.Series:
    """Return `column` as text, with `missing` for a missing value."""
    return column.astype(object).where(column.notna(), missing).astype(str)


def log_counts(table: pd.DataFrame) -> pd.DataFrame:
    """Return the counts in `table`, depth-normalised and log-transformed."""
    values = table.to_numpy(np.float32)
    scaler = Scaler(Preprocessing(log=True)).fit(values)
    return pd.DataFrame(scaler.normalise_values(values), table.index, table.columns)


def unify_units(table: pd.DataFrame, studies: pd.Series) -> tuple[pd.DataFrame, list[str]]:
    """Log-transform the studies that hold counts, unless all of them do.

    Args:
        table: patients × features.
        studies: each patient's study.

    Returns:
        The table, and the names of the studies that were transformed.
    """
    rows = table.groupby(studies[table.index]).indices
    names = [str(name) for name in rows if is_count_data(table.to_numpy()[rows[name]])]
    if len(names) in (0, len(rows)):
        return table, []
    table = table.copy()
    for name in names:
        table.iloc[rows[name]] = log_counts(table.iloc[rows[name]]).to_numpy()
    return table, names
