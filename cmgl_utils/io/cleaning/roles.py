"""Column roles that the user states explicitly. They override every heuristic."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Self

import pandas as pd

from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.exceptions import ParameterError

TIME_UNITS = ("days", "months", "years")
_MAX_LISTED_COLUMNS = 40


@dataclass
class ColumnRoles:
    """The keyword arguments of `load_cohort` and `Cohort` that assign roles to columns."""

    batch_column: str | None = None
    group_column: str | None = None
    exclude_columns: Iterable[str] = ()
    time_unit: str | None = None

    def __post_init__(self) -> None:
        names = self.exclude_columns
        self.exclude_columns = (names,) if isinstance(names, str) else tuple(map(str, names))
        if self.time_unit not in (None, *TIME_UNITS):
            raise ParameterError(f"time_unit must be one of {TIME_UNITS}, got {self.time_unit!r}.")

    @property
    def column_names(self) -> list[str]:
        """The names of all columns that have a role."""
        return list(filter(None, (self.batch_column, self.group_column, *self.exclude_columns)))

    def resolve_names(self, tables: Iterable[pd.DataFrame]) -> Self:
        """Return these roles with each name spelt as in `tables`.

        An exact match takes precedence over one that ignores case and punctuation.

        Raises:
            ParameterError: a name matches no column of `tables`.
        """
        if not self.column_names:
            return self
        columns = dict.fromkeys(str(name) for table in tables for name in table.columns)

        def resolve_name(parameter: str, name: str) -> str:
            if name in columns:
                return name
            keys = {normalise_column_name(column): column for column in reversed(columns)}
            if (key := normalise_column_name(name)) in keys:
                return keys[key]
            similar = [keys[match] for match in get_close_matches(key, keys)]
            candidates = list(dict.fromkeys([*similar, *columns]))[:_MAX_LISTED_COLUMNS]
            raise ParameterError(
                f"{parameter}={name!r} matches no column. The candidates are {candidates}"
                + (f", of {len(columns)} in all." if len(columns) > len(candidates) else ".")
            )

        return replace(
            self,
            batch_column=self.batch_column and resolve_name("batch_column", self.batch_column),
            group_column=self.group_column and resolve_name("group_column", self.group_column),
            exclude_columns=[resolve_name("exclude_columns", n) for n in self.exclude_columns],
        )
