"""Assemble a cohort from a directory of tables."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.patients import sort_patient_ids
from cmgl_utils.exceptions import FileFormatError, ParameterError
from cmgl_utils.io.cleaning.measurements import split_omic
from cmgl_utils.io.cleaning.roles import ColumnRoles
from cmgl_utils.io.clinical_tables import expand_to_samples, infer_label_column, set_patient_index
from cmgl_utils.io.column_names import find_label_column, register_clinical_columns
from cmgl_utils.io.files import find_table_files, get_table_name, read_file
from cmgl_utils.io.orientation import make_axis_keys, resolve_orientations
from cmgl_utils.io.sheets import Sheet


def read_tables(
    path: Path, label: str | None, features: Mapping[str, pd.Index], roles: ColumnRoles
) -> Cohort:
    """Read a directory of tables, or a single file.

    Args:
        path: the directory or file.
        label: the name of the label column, or None to infer it.
        features: a model's feature names by omic; may be empty.
        roles: the explicit column roles.

    Returns:
        The cohort, with patients sorted by ID.
    """
    notes: list[str] = []
    name = path.resolve().name if path.is_dir() else get_table_name(path) or path.stem
    files = find_table_files(path, notes) if path.is_dir() else {name: path}
    sheets: dict[str, Sheet] = {}
    texts: dict[str, pd.DataFrame] = {}
    omic_label = label  # None once a text table has the column: `ER` is also a protein
    # The labels and clinical tables are read first, so they take precedence in a conflict.
    for stem in sorted(files, key=lambda stem: (stem != "labels", stem != "clinical")):
        with register_clinical_columns(roles.column_names):
            content = read_file(stem, files[stem], omic_label, features)
        for key, part in content.items():
            if not isinstance(part, Sheet):
                texts[files[stem].name] = part
                omic_label = None if find_label_column(part, label) else omic_label
            elif sheets.setdefault(key, part) is not part:
                raise FileFormatError(f"{sheets[key].source} and {part.source} are both {key!r}.")
    if not sheets:
        detail = f": {list(texts)} are clinical data" if texts else ", such as mrna.csv"
        raise FileFormatError(f"{path} has no omic table{detail}.")

    reserved = [files[stem].name for stem in ("labels", "clinical") if stem in files]
    notes += [f"{source}: read as clinical data" for source in texts if source not in reserved]
    axis_keys = {omic: make_axis_keys(sheet) for omic, sheet in sheets.items()}
    omic_keys = set().union(*(axis for axes in axis_keys.values() for axis in axes))
    metadata = {
        source: set_patient_index(source, table, omic_keys, notes)
        for source, table in texts.items()
    }
    with register_clinical_columns(roles.column_names):
        omics = resolve_orientations(
            sheets, axis_keys, [table.index for table in metadata.values()], features, omic_label
        )
    model_features = set().union(*features.values())
    for omic, sheet in sheets.items():
        notes += sheet.notes
        omics[omic], columns = split_omic(
            omic, sheet.source, omics[omic], notes, omic_label, features=model_features
        )
        parts = [part for part in (sheet.clinical, columns) if part is not None and part.shape[1]]
        table = pd.concat(parts, axis=1) if parts else columns
        metadata[sheet.source] = table.loc[:, ~table.columns.duplicated()]
    metadata = expand_to_samples(metadata)
    # An excluded annotation column, beside features in rows, has been dropped already.
    dropped = {name for sheet in sheets.values() for name in sheet.annotations}
    dropped = {n for n in dropped if not any(n in t for t in (*metadata.values(), *omics.values()))}
    roles = replace(roles, exclude_columns=[n for n in roles.exclude_columns if n not in dropped])

    sources = {omic: sheet.source for omic, sheet in sheets.items()}
    labels_file = files["labels"].name if "labels" in files else None
    labels, label_source = _find_labels(metadata, label, labels_file, sources.values(), roles)
    clinical = {source: table for source, table in metadata.items() if table.shape[1]}
    sources["labels"] = label_source
    cohort = Cohort(
        omics,
        labels,
        clinical,
        name,
        sources=sources,
        notes=notes,
        features=features,
        **asdict(roles),
    )
    cohort.files = list(files.values())
    return cohort.subset(sort_patient_ids(cohort.patients))


def _find_labels(
    tables: dict[str, pd.DataFrame],
    label: str | None,
    labels_file: str | None,
    omic_sources: Collection[str],
    roles: ColumnRoles,
) -> tuple[pd.Series | None, str]:
    """Return the labels and their file name. The label column of `labels_file` is removed."""
    for source, table in tables.items():
        candidates = [name for name in table if label or name not in roles.column_names]
        name = find_label_column(candidates, label)
        if source == labels_file and (name or not label):
            name = name or infer_label_column(source, table[candidates])
            has_role = name in roles.column_names
            return (table[name] if has_role else table.pop(name)), source
        if name and source in omic_sources:  # each omic may label different patients
            column = pd.concat(tables[omic][name] for omic in omic_sources if name in tables[omic])
            return column[column.astype(str) != ""], source
        if name:
            return table[name], source
    if label:
        columns = {source: list(table) for source, table in tables.items() if table.shape[1]}
        raise ParameterError(f"There is no label column {label!r}. The columns are: {columns}.")
    return None, "labels"
