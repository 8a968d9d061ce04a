"""Clean one omic's table: numbers only, under unique names, with no clinical column."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from cmgl_utils.data.patients import normalise_patient_id
from cmgl_utils.exceptions import DataError
from cmgl_utils.io.cleaning.foreign_columns import find_foreign_columns
from cmgl_utils.io.cleaning.leaks import find_clinical_columns, is_clinical_table
from cmgl_utils.io.cleaning.sentinels import describe_sentinels, mask_omic_sentinels
from cmgl_utils.io.column_names import find_read_counters
from cmgl_utils.limits import check_size


class BlankNote(str):
    """A note that some patients have no value in an omic. `patients` holds their IDs."""

    patients: list[str]

    @classmethod
    def from_patients(cls, source: str, patients: pd.Index) -> BlankNote:
        """Return the note for the `patients` who have no value in the file `source`."""
        names = [normalise_patient_id(name) for name in patients]
        examples = ", ".join(names[:5]) + ", …" * (len(names) > 5)
        note = cls(
            f"{source}: {len(names)} patients have no value, and count as lacking it: {examples}"
        )
        note.patients = names
        return note


def find_blank_patients(notes: Iterable[str], patients: pd.Index) -> pd.Index:
    """Return the IDs that `notes` list as having no value, and that are not in `patients`."""
    blank = [name for note in notes if isinstance(note, BlankNote) for name in note.patients]
    loaded = {*patients, *(name for name in blank if name[:12] in patients and name[:5] == "TCGA-")}
    return pd.Index([n for n in blank if n not in loaded], dtype=object, name="patient").unique()


def split_omic(
    name: str,
    source: str,
    table: pd.DataFrame,
    notes: list[str],
    label: str | None = None,
    *,
    role_columns: Collection[str] = (),
    features: Collection[str] = (),
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Separate the clinical columns of an omic from its features.

    Args:
        name: the name of the omic.
        source: its file name, for messages.
        table: patients × columns.
        notes: receives a note that lists the clinical columns.
        label: the name of the label column.
        role_columns: columns that are clinical, whatever the heuristics infer.
        features: columns that are features, unless they are in `role_columns`.

    Returns:
        The feature columns and the clinical columns of `table`.
    """
    check_size(source, value_count=table.size)
    mask = find_clinical_columns(table, label)
    is_text = [dtype.kind == "O" for dtype in table.dtypes]
    mask |= is_clinical_table(name, list(map(str, table.columns)), is_text)
    mask[~mask] = find_foreign_columns(table.loc[:, ~mask] if mask.any() else table)
    mask[mask] = [str(column).strip() not in features for column in table.columns[mask]]
    if role_columns:
        mask |= table.columns.astype(str).isin(role_columns)
    if not mask.any():
        return table, table.iloc[:, :0]
    notes.append(f"{source}: read as clinical data, not as features: {list(table.columns[mask])}")
    return table.loc[:, ~mask], table.loc[:, mask]


def parse_measurements(source: str, table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Convert an omic to float32, with unique feature names.

    Args:
        source: the file name, for messages.
        table: patients × features.
        notes: receives a note for each change.

    Returns:
        The converted table, without the patients who have no value.

    Raises:
        DataError: a cell is infinite or is not a number.
    """
    try:
        with np.errstate(over="ignore"):
            is_numpy = all(isinstance(d, np.dtype) and d.kind != "O" for d in set(table.dtypes))
            numeric = table if is_numpy else table.astype("Float64").astype(float)
            values = numeric.to_numpy("float32")
    except TypeError, ValueError:
        is_text = table.notna() & table.apply(pd.to_numeric, errors="coerce").isna()
        raise _make_cell_error(source, table, is_text.to_numpy(), "is not a number") from None
    if np.isinf(values).any():
        raise _make_cell_error(source, table, np.isinf(values), "is infinite, as the log of 0 is")
    names = pd.Index([str(name).strip() or "unnamed" for name in table.columns], dtype=object)
    if (counters := find_read_counters(names)).any():
        notes.append(f"{source}: dropped {list(names[counters])}, which count no gene")
        values, names = values[:, ~counters], names[~counters]
    values, replaced = mask_omic_sentinels(values)
    if len(replaced):
        notes.append(f"{source}: {describe_sentinels(replaced)}")
    if names.has_duplicates:  # only their order distinguishes them, and it varies between files
        repeats, first = names.duplicated(keep=False), ~names.duplicated()
        means = pd.DataFrame(values[:, repeats].T, dtype=float).groupby(names[repeats]).mean()
        notes.append(f"{source}: averaged {repeats.sum()} features that share {len(means)} names")
        values, names = values[:, first], names[first]
        values[:, names.get_indexer(means.index)] = means.to_numpy().T
    result = pd.DataFrame(values, table.index, names, copy=False)
    is_empty = np.isnan(values).all(axis=1) | _find_zero_filled(values)
    if is_empty.any():
        notes.append(BlankNote.from_patients(source, table.index[is_empty]))
    return result[~is_empty] if is_empty.any() else result


def _find_zero_filled(values: np.ndarray) -> np.ndarray:
    """Return a mask of the all-zero rows that mean "not measured". Among calls they are valid."""
    is_zero = np.asarray(~((values > 0) | (values < 0)).any(axis=1))
    if values.shape[1] < 10 or is_zero.all() or not is_zero.any():
        return np.zeros(len(values), bool)
    rows = np.flatnonzero(~is_zero)[:50]
    others = np.nan_to_num(values[rows])
    return is_zero & bool(len(np.unique(others)) > 20 and np.mean(others != 0) > 0.5)


def _make_cell_error(source: str, table: pd.DataFrame, mask: np.ndarray, problem: str) -> DataError:
    row, column = np.unravel_index(mask.argmax(), mask.shape)
    return DataError(
        f"{source}: {str(table.iat[int(row), int(column)])!r} for patient {table.index[row]!r}, "
        f"feature {table.columns[column]!r} {problem}. Correct it, or leave the value missing."
    )
