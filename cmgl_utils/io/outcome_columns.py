"""Load a cohort whose target or covariates may be among the columns of an omic table."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.covariates import find_column, list_names
from cmgl_utils.io.load import load_cohort


def load_with_columns(
    source: str | Path,
    columns: Iterable[str],
    features: Mapping[str, pd.Index] | None = None,
    **roles: Any,
) -> Cohort:
    """Call `load_cohort`, and move any of `columns` that it read as features to the clinical table.

    Args:
        source: a catalogue name or a path.
        columns: the target and the covariates. A name that no table has is ignored.
        features: a model's `features_`.
        **roles: the column roles of `load_cohort`.

    Returns:
        The cohort.
    """
    cohort = load_cohort(source, None, features, **roles)
    # A gene such as AGE is kept if the clinical table has `age`, unless the spelling is the same.
    misplaced = {
        name
        for column in columns
        for table in cohort.omics.values()
        for name in table.columns[table.columns.str.casefold() == column.casefold()]
        if name == column or find_column(cohort, column) is None
    }
    if not misplaced:
        return cohort
    roles["exclude_columns"] = [*list_names(roles.get("exclude_columns")), *sorted(misplaced)]
    return load_cohort(source, None, features, **roles)
