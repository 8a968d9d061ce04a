"""Pivot long tables, which have one row per sample and feature."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from cmgl_utils.data.names import deduplicate_names, normalise_column_name
from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.files import unescape_cell
from cmgl_utils.io.cleaning.cells import detect_decimal_mark, is_missing, is_number
from cmgl_utils.io.column_names import is_clinical_column, is_patient_column, is_person_column
from cmgl_utils.io.delimited import DelimitedFile
from cmgl_utils.io.formats.proteomics import CONTAMINANT_ID
from cmgl_utils.io.sheets import Sheet, is_metadata_column, parse_cells
from cmgl_utils.limits import check_size

_MAX_COLUMN_COUNT = 200
# Column names as `normalise_column_name` spells them, in order of preference.
_RUN_COLUMNS = ("run", "r_filename", "file_name")
_NAME_COLUMNS = (
    r"(hugo|hgnc|gene)_?(symbol|name)|symbol|(pg_)?genes?",
    r"(feature|protein|analyte|metabolite|compound|mirna|marker)(_?name)?",
    "assay|variable",
)
_ID_COLUMNS = (
    r"olink_?id|protein_group|pg_protein(groups|accessions)",
    r"(feature|probe|transcript|protein|mirna|(entrez_|ensembl_)?gene)_?id|probe|uniprot|cpg",
)
_VALUE_COLUMNS = (
    "npx", "pg_maxlfq", "pg_quantity", "values?",
    r"(raw_|read_)?counts?|expr(ession)?|abundance|intensity|tpm|fpkm|beta|concentration",
)  # fmt: skip
_CONTROL_TYPE = r"(?i).*(control|ctrl)"
_OLINK_WIDE_HEADER = re.compile(rb'(?i)[\r\n]"?Olink ?ID"?([\t;,]"?OID\d+"?){2}')
_MAX_HEADER_BYTES = 1_000_000


def reject_olink_wide_export(source: str, content: bytes) -> None:
    """Raise `FileFormatError` if `content`, of file `source`, has a header row of Olink IDs."""
    match = _OLINK_WIDE_HEADER.search(content, endpos=_MAX_HEADER_BYTES)
    if match and re.search(rb'(?i)[\r\n]"?Assay"?[\t;,]', content[: match.start()]):
        raise FileFormatError(
            f"{source} is an Olink export in wide format, which is not supported. Export the long "
            "format, with the columns 'SampleID', 'Assay' and 'NPX'."
        )


def has_long_header(header: list[str]) -> bool:
    """Return whether `header` names a sample and a feature column, or two keys and a value."""
    return bool(_find_key_columns(header))


def read_long_table(file: DelimitedFile, label: str | None) -> Sheet | None:
    """Pivot a table whose header passes `has_long_header`.

    Args:
        file: the table.
        label: the name of the label column.

    Returns:
        Features × samples, with NaN for absent pairs; `None` if the table is not long.

    Raises:
        FileFormatError: the value column is ambiguous, a pair has different values, or every
            row is a control.
    """
    header = deduplicate_names(file.header).tolist()
    sample_column, *feature_columns = key_columns = _find_key_columns(header)
    has_sample_name = (
        is_patient_column(sample_column) or normalise_column_name(sample_column) in _RUN_COLUMNS
    )
    other_columns = [name for name in header if name and name not in key_columns]
    clinical_columns = [name for name in other_columns if is_metadata_column(name, label)]
    type_columns = _find_columns(header, ("(sample|assay)_?type",))
    cells = dict(zip(header, zip(*file.head, strict=True), strict=True))
    named_values = _find_columns(other_columns, _VALUE_COLUMNS)
    value_columns = named_values or [
        name
        for name in other_columns
        if name not in clinical_columns and all(is_number(c) or is_missing(c) for c in cells[name])
    ]
    if not named_values and all(map(is_number, cells[feature_columns[0]])):
        return None
    names = list(
        dict.fromkeys([*key_columns, *clinical_columns, *type_columns, *value_columns[:1]])
    )
    strings = file.read_columns(
        [pa.string()] * len(header), include_columns=[str(header.index(n)) for n in names]
    )
    strings = strings.rename_columns(names)
    table = strings.drop_columns(value_columns[:1]).to_pandas(strings_to_categorical=True)
    table = table.apply(lambda column: column.map(unescape_cell).astype("category"))
    table = table[(table[feature_columns] != "").any(axis=1)]
    counts = table[key_columns].nunique()
    is_long = counts.iloc[0] < len(table) if has_sample_name else counts.max() <= len(table) / 2
    if not is_long or counts.iloc[1:].max() < 2:
        return None
    if len(value_columns) != 1:
        raise FileFormatError(
            f"{file.source} is a long table (one row per {sample_column!r} and "
            f"{feature_columns[0]!r}) with {len(value_columns)} candidate value columns "
            f"{value_columns}. Name one column 'value', or pivot the table to wide format."
        )

    value_key = normalise_column_name(value_columns[0])
    is_intensity = value_key.startswith("pg_") or value_key == "intensity"
    is_control = pd.Series(False, table.index)
    for name in type_columns if value_key == "npx" else ():
        is_control |= table[name].str.fullmatch(_CONTROL_TYPE)
    if value_key == "npx":
        is_control |= table[sample_column].str.match(r"(?i)(control_sample|(neg|plate)_ctrl)")
    for name in feature_columns if is_intensity else ():
        is_control |= table[name].str.match(CONTAMINANT_ID)
    if is_control.all():
        raise FileFormatError(
            f"{file.source}: all {len(table)} rows are controls or contaminants, according to the "
            f"columns {[*type_columns, *key_columns]}. Export a table that includes study samples."
        )
    table = table[~is_control]
    decimal_mark = detect_decimal_mark(file.source, cells[value_columns[0]], file.separator)
    texts = strings[value_columns[0]].take(table.index.to_numpy())
    sample_ids = table[sample_column].array
    values = parse_cells(file, texts, decimal_mark, sample_ids, pd.Index(value_columns))[:, 0]
    if is_intensity:
        values = np.where(values == 0, np.nan, values)
    sheet = _pivot_values(file.source, table[key_columns], values)
    sheet.notes += file.notes
    sheet.notes.append(
        f"{file.source}: pivoted {value_columns[0]!r} from long format, and excluded "
        f"{is_control.sum()} control or contaminant rows"
    )
    if has_sample_name:
        groups = table.groupby(sample_column, observed=True)[clinical_columns]
        sheet.patients_in_rows = False
        sheet.clinical = groups.first().loc[:, groups.nunique().max() == 1].astype(object)
        sheet.clinical.index = sheet.clinical.index.astype(object)
        sheet.annotations.columns = pd.Index(["gene", "feature_id"][: len(feature_columns)])
    return sheet


def _pivot_values(source: str, keys: pd.DataFrame, values: np.ndarray) -> Sheet:
    """Return `values` as a matrix. `keys` has the sample column and then the feature columns."""
    sample_column, *feature_columns = keys.columns
    columns, sample_ids = pd.factorize(keys[sample_column])
    rows = keys.groupby(feature_columns, sort=False, observed=True).ngroup().to_numpy()
    annotations = keys[feature_columns].drop_duplicates().astype(object).reset_index(drop=True)
    check_size(source, value_count=len(annotations) * len(sample_ids))
    matrix = np.full((len(annotations), len(sample_ids)), np.nan, np.float32)
    is_observed = ~np.isnan(values)
    matrix[rows[is_observed], columns[is_observed]] = values[is_observed]
    if (is_conflict := is_observed & (matrix[rows, columns] != values)).any():
        raise FileFormatError(
            f"{source} is a long table with different values for "
            f"{keys.iloc[int(is_conflict.argmax())].to_dict()}, so it cannot be pivoted. Keep one "
            "row per sample and feature, give replicates distinct IDs, and save one file per omic."
        )
    return Sheet(source, matrix, pd.Index(list(sample_ids), dtype=object), annotations, [])


def _find_key_columns(header: list[str]) -> list[str]:
    """Return the sample column and then the feature columns; empty if either is absent."""
    if len(header) > _MAX_COLUMN_COUNT:
        return []
    samples = sorted(filter(is_patient_column, header), key=is_person_column)
    samples += _find_columns(header, _RUN_COLUMNS)
    features = _find_columns(header, _NAME_COLUMNS)[:1] + _find_columns(header, _ID_COLUMNS)[:1]
    if samples and features:
        return [samples[0], *features]
    values = _find_columns(header, _VALUE_COLUMNS)
    keys = [name for name in header if name and name not in values]
    if len(values) != 1 or len(keys) != 2 or any(map(is_clinical_column, keys)):
        return []
    return sorted(keys, key=lambda name: (name not in samples, name in features))


def _find_columns(header: list[str], patterns: tuple[str, ...]) -> list[str]:
    """Return the names in `header` that match the first of `patterns` that any name matches."""
    matches = ([n for n in header if re.fullmatch(p, normalise_column_name(n))] for p in patterns)
    return next(filter(None, matches), [])
