"""Index clinical tables by ID, expand person rows to samples, and infer the label column."""

from collections.abc import Mapping

import pandas as pd

from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.data.patients import is_barcode, make_patient_key
from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.io.cleaning.clinical import find_person_column
from cmgl_utils.io.column_names import (
    is_batch_column,
    is_outcome_column,
    is_patient_column,
    is_summary_name,
)
from cmgl_utils.io.orientation import find_id_column


def set_patient_index(
    source: str, table: pd.DataFrame, omic_keys: set[str], notes: list[str]
) -> pd.DataFrame:
    """Index a text table by its ID column.

    Args:
        source: the file name, for messages.
        table: the text table.
        omic_keys: the `make_patient_key` of each row name and column name of the omics.
        notes: receives the number of skipped rows.

    Returns:
        The indexed table, without summary rows and rows that have no ID.
    """
    if table.shape[1] < 2:
        raise FileFormatError(
            f"{source} has a single column. Add a column of patient IDs: "
            "rows are never matched by position."
        )
    id_column = find_id_column(table, omic_keys)
    if make_patient_key(id_column) in omic_keys and not is_patient_column(id_column):
        if table.shape[1] > 2:
            raise FileFormatError(
                f"{source} has no header: it starts with patient {id_column!r}. Add one."
            )
        table = pd.concat([pd.DataFrame([table.columns], columns=table.columns), table])
    if (is_skipped := (table[id_column] == "") | table[id_column].map(is_summary_name)).any():
        notes.append(f"{source}: skipped {is_skipped.sum()} rows that have no patient ID")
    table = table[~is_skipped].set_index(id_column)
    return table.drop(columns="", errors="ignore") if table.shape[1] > 1 else table


def expand_to_samples(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Convert per-person tables to per-sample tables, if another table links samples to persons.

    Args:
        tables: the indexed clinical tables, by file name.

    Returns:
        The same tables, with each person's row repeated for each of their samples.
    """
    person_columns = {source: find_person_column(table) for source, table in tables.items()}
    links = [column.dropna() for column in person_columns.values() if column is not None]
    expanded = dict(tables)
    if not links:
        return expanded
    persons = pd.concat(links).map(make_patient_key).rename("person").to_frame()
    # A TCGA barcode already contains the patient ID.
    persons = persons[~persons.index.duplicated() & ~persons.index.map(is_barcode).astype(bool)]
    sample_keys = persons.index.map(make_patient_key)
    for source, table in tables.items():
        keys = table.index.map(make_patient_key)
        is_person, is_sample = keys.isin(persons["person"]), keys.isin(sample_keys)
        if person_columns[source] is None and is_person.sum() >= max(1, is_sample.sum()):
            rows = persons.join(table.set_axis(keys), on="person", how="inner", lsuffix="_")
            unlinked_rows = table[~is_person & ~is_sample]
            expanded[source] = pd.concat([rows.iloc[:, 1:], unlinked_rows])
    return expanded


def infer_label_column(source: str, table: pd.DataFrame) -> str:
    """Return the only column of `table` (file `source`) that is no ID, covariate or outcome."""
    names = [n for n in table if not is_patient_column(n)] or list(table)
    if len(names) > 1:
        covariates = ("batch", "age", "stage")
        names = [
            n for n in names if not (is_outcome_column(n) or normalise_column_name(n) in covariates)
        ]
    if len(names) > 1:
        names = [n for n in names if not is_batch_column(n)]
    if len(names) != 1:
        raise FileFormatError(
            f"{source} has several columns that could be the label: {list(table)}. "
            "Name one 'label', or pass its name as `label`."
        )
    return names[0]
