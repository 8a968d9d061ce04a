"""Turn users' tables into the clean, joined tables of a cohort."""

from collections.abc import Collection, Mapping
from dataclasses import asdict

import pandas as pd

from cmgl_utils.data.cohort import Cohort, CohortTables
from cmgl_utils.data.names import deduplicate_names, normalise_column_name
from cmgl_utils.data.studies import find_study_column, format_levels, unify_units
from cmgl_utils.data.units import is_count_data
from cmgl_utils.exceptions import DataError, ParameterError
from cmgl_utils.io.cleaning.clinical import clean_clinical, clean_labels, join_clinical
from cmgl_utils.io.cleaning.leaks import find_code_columns, find_label_copies
from cmgl_utils.io.cleaning.measurements import parse_measurements, split_omic
from cmgl_utils.io.cleaning.patients import join_patients
from cmgl_utils.io.cleaning.replicates import group_replicates
from cmgl_utils.io.cleaning.roles import ColumnRoles


def clean_tables(
    name: str,
    omics: Mapping[str, pd.DataFrame],
    labels: pd.Series | None,
    clinical: pd.DataFrame | Mapping[str, pd.DataFrame] | None,
    source: dict[str, str],
    notes: list[str],
    roles: ColumnRoles,
    features: Collection[str],
) -> CohortTables:
    """Separate measurements from other columns, parse the values, and join on patient ID.

    Args:
        name: the cohort's name.
        omics: a table of patients × features for each omic.
        labels: a class per patient.
        clinical: a clinical table, or several by name.
        source: the name, for messages, of each omic and of `"labels"` and `"clinical"`.
        notes: receives a line for each change.
        roles: the explicit column roles.
        features: columns that are always measurements.

    Returns:
        The tables, with a row order in common.
    """
    if isinstance(clinical, pd.DataFrame):
        clinical = {source["clinical"]: clinical}
    clinical_tables, tables = list((clinical or {}).items()), {}
    roles = roles.resolve_names([*(table for _, table in clinical_tables), *omics.values()])
    label_name = None if labels is None else str(labels.name)
    if labels is not None:
        tables["labels"] = clean_labels(labels, source["labels"], notes).to_frame()
    for key, table in omics.items():
        values, columns = split_omic(
            key, source[key], table, notes, role_columns=roles.column_names, features=features
        )
        if values.shape[1]:
            tables[key] = parse_measurements(source[key], values, notes)
        if columns.shape[1]:
            clinical_tables.append((source[key], columns))
    for index, (title, table) in enumerate(clinical_tables):
        tables[f"clinical/{index}"], source[f"clinical/{index}"] = table, title
    tables = _join_tables(tables, omics, source, notes)

    labels = tables.pop("labels")["label"] if "labels" in tables else None
    measured = {
        key: _drop_label_copies(tables.pop(key), labels, features, source[key], notes)
        for key in omics
        if key in tables
    }
    if not (measured := {key: table for key, table in measured.items() if table.shape[1]}):
        raise DataError(
            f"{', '.join(source[key] for key in omics)}: no patient has a value, other than "
            "labels and clinical data. Add a table of measurements."
        )
    first, *others = (table.index for table in measured.values())
    patients = first.append(others).unique()
    for key, rows in {"labels": labels, **tables}.items():
        if rows is not None and (count := len(rows.index.difference(patients))):
            notes.append(f"{source[key]}: dropped {count} patients who have no omic")
    raw = join_clinical(tables.values(), patients)
    sources = ", ".join(source[key] for key in tables)
    cleaned, batch_columns = clean_clinical(raw, labels, sources, notes, roles, label_name)
    if study_column := find_study_column(batch_columns):
        for key, table in measured.items():
            measured[key], names = unify_units(table, format_levels(cleaned[study_column]))
            if names:
                notes.append(f"{source[key]}: log-transformed the counts of {', '.join(names)}")
    counts = {key for key, table in measured.items() if is_count_data(table.to_numpy())}
    cleaned = group_replicates(measured, counts, cleaned, batch_columns, notes)
    return CohortTables(
        name, patients, measured, labels, cleaned, raw, batch_columns, counts, notes
    )


def _drop_label_copies(
    table: pd.DataFrame,
    labels: pd.Series | None,
    features: Collection[str],
    source: str,
    notes: list[str],
) -> pd.DataFrame:
    """Return `table` without label copies, codes and row numbers, except those in `features`."""
    copies = [] if labels is None else find_label_copies(table, labels)
    if names := [name for name in copies if name not in features]:
        notes.append(f"{source}: dropped copies of the labels: {names}")
        table = table.drop(columns=names)
    codes = find_code_columns(table, labels) if table.shape[1] else []
    if names := [name for name in codes if name not in features]:
        notes.append(f"{source}: dropped row numbers or codes: {names}")
        table = table.drop(columns=names)
    return table


def assign_roles(cohort: Cohort, label: str | None, roles: ColumnRoles) -> Cohort:
    """Rebuild a cohort that was read in a fixed layout, with the user's column roles.

    Args:
        cohort: the cohort, as its reader returned it.
        label: the clinical column that replaces the labels, or None to keep them.
        roles: the explicit column roles.

    Returns:
        A cohort of the same patients, in the same order.
    """
    labels, clinical = cohort.labels, cohort.raw_clinical.reindex(cohort.patients)
    if label:
        columns = {normalise_column_name(name): column for name, column in cohort.clinical.items()}
        if (labels := columns.get(normalise_column_name(label))) is None:
            raise ParameterError(
                f"{cohort.name} has no label column {label!r}: {list(cohort.clinical)}."
            )
    result = Cohort(cohort.omics, labels, clinical, cohort.name, **asdict(roles))
    return result.replace(
        patients=cohort.patients.intersection(result.patients, sort=False),
        notes=list(dict.fromkeys([*cohort.notes, *result.notes])),
        files=cohort.files,
        size_vs_paper=cohort.size_vs_paper,
    )


def _join_tables(
    tables: dict[str, pd.DataFrame],
    omics: Collection[str],
    source: Mapping[str, str],
    notes: list[str],
) -> dict[str, pd.DataFrame]:
    """Return the non-empty `tables` under common IDs. Each must share an ID with another file."""
    keys = sorted(tables, key=lambda key: key not in omics)  # an omic keeps its file's plain name
    titles = dict(zip(keys, deduplicate_names(source[key] for key in keys), strict=True))
    measured = [titles[key] for key in omics if key in tables]
    by_title = {titles[key]: tables[key] for key in keys}
    joined = join_patients(by_title, measured, titles.get("labels", ""), notes)
    tables = {key: joined[titles[key]] for key in tables if len(joined[titles[key]])}
    for key, table in tables.items():
        others = [other for other in tables if other in omics]
        if key in omics:
            others = [other for other in tables if source[other] != source[key]]
        if others and not any(table.index.isin(tables[other].index).any() for other in others):
            raise DataError(
                f"{source[key]} has no shared patient IDs with {source[others[0]]}: its IDs look "
                f"like {table.index[0]!r}, and theirs like {tables[others[0]].index[0]!r}. "
                "Use the same IDs in every table; in a DataFrame they are the index."
            )
    return tables
