"""Parse one file as a numeric matrix, or as a text table."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from cmgl_utils.data.names import deduplicate_names, normalise_column_name
from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.files import unescape_cell
from cmgl_utils.io.cleaning.cells import (
    MISSING,
    detect_decimal_mark,
    is_missing,
    is_number,
    parse_numbers,
)
from cmgl_utils.io.column_names import (
    find_special_columns,
    is_clinical_column,
    is_feature_column,
    is_patient_column,
    is_summary_name,
)
from cmgl_utils.io.content import read_content
from cmgl_utils.io.delimited import DelimitedFile, open_delimited
from cmgl_utils.limits import check_size

_NULLS = [*MISSING, *map(str.upper, MISSING)]
_MAX_COLUMNWISE_WIDTH = 20_000  # a table with more numeric columns is parsed by row
_MAX_SCANNED_COLUMNS = 5000  # columns that are blank in the first rows, and are scanned for text


@dataclass
class Sheet:
    """A matrix in the orientation of its file: patients may be rows or columns."""

    source: str
    values: np.ndarray
    header: pd.Index  # one name per column of values
    annotations: pd.DataFrame  # the text columns: row names and row annotations
    notes: list[str]
    patients_in_rows: bool | None = None  # None unless the format determines it
    clinical: pd.DataFrame | None = None  # the sample metadata in the file
    sample_format: tuple[str, ...] = ()  # the header, if the file quantifies a single sample


def read_sheet(path: Path, has_header: bool = True) -> Sheet:
    """Read the matrix at `path`. If `has_header` is False, it has no row or column names."""
    file = open_delimited(path.name, read_content(path), numeric=True, has_header=has_header)
    if not has_header:
        return parse_sheet(file, np.zeros(len(file.header), bool))
    return clean_sheet(parse_sheet(file, find_text_columns(file)))


def read_text(path: Path, sheet_index: int | None = None) -> pd.DataFrame:
    """Read `path` (worksheet `sheet_index`) as a table of strings. A missing cell is `""`."""
    if path.suffix.lower() == ".parquet":
        frame = read_parquet(path)
        return _drop_empty_axes(convert_to_text(frame, list(frame.columns)))
    return parse_text(open_delimited(path.name, read_content(path, sheet_index), numeric=False))


def parse_sheet(file: DelimitedFile, is_text: np.ndarray, label: str | None = None) -> Sheet:
    """Parse the body of a table as numbers.

    Args:
        file: the table.
        is_text: the mask of the columns that become `Sheet.annotations`.
        label: the name of a row that may contain text labels.

    Returns:
        The sheet, with float32 values.
    """
    value_indices = np.flatnonzero(~is_text).tolist()
    if not value_indices:
        raise FileFormatError(
            f"{file.source} has no column of numbers, so it cannot be an omic. If it describes "
            "patients, name it `clinical`; otherwise move it out of the directory."
        )
    cells = (row[column] for row in file.head for column in value_indices[:1000])
    decimal_mark = detect_decimal_mark(file.source, cells, file.separator)
    if len(value_indices) > _MAX_COLUMNWISE_WIDTH:
        sheet = _parse_by_rows(file, is_text, decimal_mark)
    else:
        try:
            sheet = _parse_by_columns(file, is_text, decimal_mark)
        except pa.ArrowInvalid:  # a cell is not a plain number: use the slow parser
            sheet = _parse_by_cells(file, is_text, decimal_mark, label)
    sheet.annotations = convert_to_text(sheet.annotations, list(compress(file.header, is_text)))
    return sheet


def _parse_by_columns(file: DelimitedFile, is_text: np.ndarray, decimal_mark: str) -> Sheet:
    types = [pa.string() if text else pa.float32() for text in is_text]
    table = file.read_columns(types, null_values=_NULLS, decimal_point=decimal_mark)
    columns = _select_columns(table, ~is_text).columns
    values = np.empty((len(columns), table.num_rows), np.float32)
    for row, column in zip(values, columns, strict=True):
        row[:] = column.to_numpy()
    header = pd.Index(file.header, dtype=object)[~is_text]
    annotations = _select_columns(table, is_text).to_pandas()
    return Sheet(file.source, values.T, header, annotations, file.notes)


def _parse_by_rows(file: DelimitedFile, is_text: np.ndarray, decimal_mark: str) -> Sheet:
    header = pd.Index(file.header, dtype=object)[~is_text]
    texts, rows = [], []
    for row in file.iter_rows(_NULLS):
        texts.append(row.filter(is_text).to_pylist())
        rows.append(parse_cells(file, row.filter(~is_text), decimal_mark, [row[0].as_py()], header))
    return Sheet(file.source, np.vstack(rows), header, pd.DataFrame(texts), file.notes)


def _parse_by_cells(
    file: DelimitedFile, is_text: np.ndarray, decimal_mark: str, label: str | None
) -> Sheet:
    """Parse each cell separately. A metadata row, such as `label`, implies patients in columns."""
    table = file.read_columns([pa.string()] * len(file.header))
    header = pd.Index(file.header, dtype=object)[~is_text]
    names = pd.Index(table[0].to_pylist(), dtype=object)
    is_metadata = np.array([is_metadata_column(name, label) for name in names])
    metadata, table = table.filter(is_metadata), table.filter(~is_metadata)
    chunks = [chunk for column in _select_columns(table, ~is_text) for chunk in column.chunks]
    cells = pa.chunked_array(chunks, pa.string())
    values = parse_cells(file, cells, decimal_mark, names[~is_metadata], header)
    annotations = _select_columns(table, is_text).to_pandas()
    sheet = Sheet(file.source, values, header, annotations, file.notes)
    if is_metadata.any():
        clinical = _select_columns(metadata, ~is_text).to_pandas().T
        clinical = convert_to_text(clinical, list(names[is_metadata]))
        sheet.patients_in_rows, sheet.clinical = False, clinical.set_axis(header)
    return sheet


def _select_columns(table: pa.Table, mask: np.ndarray) -> pa.Table:
    return table.select(np.flatnonzero(mask).tolist())


def parse_text(file: DelimitedFile, indices: Sequence[int] = ()) -> pd.DataFrame:
    """Return the columns of `file` at `indices` (by default, all) as a table of strings."""
    indices = indices or range(len(file.header))
    types = [pa.string()] * len(file.header)
    table = file.read_columns(types, include_columns=list(map(str, indices)))
    return _drop_empty_axes(convert_to_text(table.to_pandas(), [file.header[i] for i in indices]))


def _drop_empty_axes(frame: pd.DataFrame) -> pd.DataFrame:
    is_filled = frame != ""
    is_named = ~frame.columns.str.match(r"( \(\d+\))?$")
    return frame.loc[is_filled.any(axis=1), is_filled.any() | is_named]


def convert_to_text(frame: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    """Return `frame` as unescaped strings, named by the deduplicated `header`. NaN becomes `""`."""
    columns = {
        name: column.convert_dtypes().astype("string").fillna("").map(unescape_cell).astype(object)
        for name, (_, column) in zip(deduplicate_names(header), frame.items(), strict=True)
    }
    return pd.DataFrame(columns, index=frame.index)


def find_text_columns(file: DelimitedFile, label: str | None = None) -> np.ndarray:
    """Detect the columns that name or annotate the rows, from their names and cells.

    Args:
        file: the table.
        label: the name of the label column.

    Returns:
        A mask over `file.header`.
    """
    columns = list(zip(*file.head, strict=True))
    first = next(i for i, cells in enumerate(columns) if any(cells))
    has_text_name = _find_non_measurements(file.header, label)
    is_text = np.array([_has_only_text(cells) for cells in columns])
    blank_indices = [i for i, cells in enumerate(columns) if all(map(is_missing, cells))]
    is_text[_find_sparse_text_columns(file, blank_indices)] = True
    if len(file.head) < 3:  # too few rows to distinguish an annotation from an invalid value
        is_text[first + 1 :] = np.cumprod((is_text | has_text_name)[first + 1 :])
    is_text |= has_text_name
    # A numeric first column also holds names, unless a later column has a recognised ID name.
    names = compress(file.header, is_text)
    has_ids = any(is_feature_column(name) or is_patient_column(name) for name in names)
    first_name = normalise_column_name(file.header[first])
    is_text[first] |= not has_ids or first_name in ("", "id", "index")
    has_row_numbers = not file.header[first] and all(map(str.isdigit, columns[first]))
    if has_row_numbers and len(is_text) > first + 1:  # IDs follow, and some may be numeric
        cells = columns[first + 1]
        text_count = sum(not (is_number(cell) or is_missing(cell)) for cell in cells)
        is_text[first + 1] |= text_count > len(cells) / 2
        is_text[first + 1] |= _is_numeric_id_column(file.header[first + 1], cells, columns[-1])
    return is_text


def _find_sparse_text_columns(file: DelimitedFile, indices: list[int]) -> list[int]:
    """Return the `indices` of the columns that have text, and no number, in the whole of `file`."""
    if not 0 < len(indices) <= _MAX_SCANNED_COLUMNS:
        return []
    try:
        table = replace(file, notes=[]).read_columns(
            [pa.string()] * len(file.header), include_columns=list(map(str, indices))
        )
    except FileFormatError, pa.ArrowInvalid:  # reported when the body is parsed
        return []
    levels = ([cell.strip() for cell in column.unique().to_pylist()] for column in table.columns)
    return [index for index, cells in zip(indices, levels, strict=True) if _has_only_text(cells)]


def _has_only_text(cells: Sequence[str]) -> bool:
    return not any(map(is_number, cells)) and not all(map(is_missing, cells))


def _is_numeric_id_column(name: str, cells: tuple[str, ...], values: tuple[str, ...]) -> bool:
    """Return whether `cells` are unique integers, with an ID `name` or non-integer `values`."""
    if not all(map(str.isdigit, cells)) or len(set(cells)) < len(cells):
        return False
    has_floats = len(cells) >= 10 and not any(map(str.isdigit, values))
    return has_floats or bool(re.fullmatch(r"p?id|code|\w+_(id|code)", normalise_column_name(name)))


def is_metadata_column(name: str, label: str | None) -> bool:
    """Return whether `name` is an ID, a clinical variable or the `label` column."""
    is_label = label is not None and normalise_column_name(name) == normalise_column_name(label)
    return is_label or is_clinical_column(name) or is_patient_column(name)


def _find_non_measurements(header: list[str], label: str | None) -> np.ndarray:
    """Return a mask of the `header` names that are not measurements, regardless of their cells."""
    mask = np.zeros(len(header), bool)
    for index in find_special_columns(header, label):
        mask[index] = is_feature_column(header[index]) or is_metadata_column(header[index], label)
    return mask


def parse_cells(
    file: DelimitedFile,
    cells: pa.ChunkedArray,
    decimal_mark: str,
    rows: Sequence[str],
    columns: pd.Index,
) -> np.ndarray:
    """Convert text cells to numbers.

    Args:
        file: the table that contains the cells.
        cells: the cells, in column-major order.
        decimal_mark: `"."` or `","`.
        rows: the row names, for error messages.
        columns: the column names.

    Returns:
        A float32 matrix of `rows` × `columns`.
    """
    if decimal_mark == ".":
        with suppress(pa.ArrowInvalid):
            return pc.cast(cells, pa.float32()).to_numpy().reshape(len(columns), -1).T
    numbers, is_invalid = parse_numbers(cells, decimal_mark)
    if is_invalid.any() and decimal_mark == "." and "," in cells[int(is_invalid.argmax())].as_py():
        # The first rows had only integers, so the decimal mark must be detected again.
        texts = map(str.strip, cells.drop_null().to_pylist())
        decimal_mark = detect_decimal_mark(file.source, texts, file.separator)
        numbers, is_invalid = parse_numbers(cells, decimal_mark)
    if is_invalid.any():
        column, row = divmod(first := int(is_invalid.argmax()), len(rows))
        raise FileFormatError(
            f"{file.source}: {cells[first].as_py()!r} in row {rows[row]!r}, column "
            f"{columns[column]!r} is not a number ({is_invalid.sum()} such cells). "
            "Correct it, or leave the cell blank if the value is missing."
        )
    with np.errstate(over="ignore"):
        return numbers.astype(np.float32).reshape(len(columns), -1).T


def read_parquet(path: Path) -> pd.DataFrame:
    """Return the Parquet table at `path`, with any non-default index as a column."""
    try:
        file = pyarrow.parquet.ParquetFile(path)
        check_size(path.name, value_count=file.metadata.num_rows * file.metadata.num_columns)
        frame = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise FileFormatError(f"{path.name} is not a whole Parquet file: {error}") from error
    if frame.index.name or not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame.reset_index(allow_duplicates=True)
    return frame.rename(columns=lambda name: unescape_cell(str(name)))


def find_frame_text_columns(frame: pd.DataFrame, label: str | None) -> np.ndarray:
    """Return a mask of the columns of `frame` that name or annotate its rows, or are `label`."""
    is_text = ~frame.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool)
    is_text |= _find_non_measurements(list(frame.columns), label)
    needs_id_column = all(map(is_clinical_column, frame.columns[is_text]))
    is_text[0] |= needs_id_column or frame.columns[0] in ("index", "id")
    return is_text


def convert_frame(source: str, frame: pd.DataFrame, is_text: np.ndarray) -> Sheet:
    """Return `frame`, from file `source`, as a sheet with the `is_text` columns as annotations."""
    annotations = convert_to_text(frame.loc[:, is_text], list(frame.columns[is_text]))
    values = frame.loc[:, ~is_text].to_numpy(np.float32, na_value=np.nan)
    return Sheet(source, values, frame.columns[~is_text], annotations, [])


def clean_sheet(sheet: Sheet, label: str | None = None) -> Sheet:
    """Drop empty rows and columns, footnotes and totals.

    Args:
        sheet: the parsed sheet.
        label: the name of the label column, which may be numeric.

    Returns:
        The reduced sheet, or `sheet` itself if nothing is dropped.

    Raises:
        FileFormatError: an unrecognised text column is mostly numeric.
    """
    for name, cells in sheet.annotations.iloc[:, 1:].items():
        are_ids = cells.is_unique and cells.str.isdigit().all() and not sheet.annotations.columns[0]
        if not (are_ids or _find_non_measurements([str(name)], label)[0]):
            numbers, is_invalid = parse_numbers(pa.array(cells, pa.string()), ".")
            if np.isfinite(numbers).sum() > is_invalid.sum():
                raise FileFormatError(
                    f"{sheet.source}: column {name!r} contains numbers as text, or among text "
                    f"such as {cells.iloc[int(is_invalid.argmax())]!r}. Correct or remove it."
                )
    is_nan = np.isnan(sheet.values)
    row_mask = (sheet.annotations != "").any(axis=1).to_numpy() | ~is_nan.all(axis=1)
    row_names = sheet.annotations.iloc[:, 0]
    is_comment = is_nan.all(axis=1) & row_names.str.contains(r"^$|\s").to_numpy()
    row_mask &= ~np.logical_and.accumulate(is_comment[::-1])[::-1]  # footnotes under the table
    column_mask = (sheet.header != "") | ~is_nan.all(axis=0)
    for mask, names in ((row_mask, row_names.to_numpy()), (column_mask, sheet.header)):
        if mask.sum() > 1 and is_summary_name(names[last := np.flatnonzero(mask)[-1]]):
            mask[last] = False
    if row_mask.all() and column_mask.all():
        return sheet
    note = (
        f"{sheet.source}: skipped {(~row_mask).sum()} rows and {(~column_mask).sum()} columns "
        "that are empty or totals"
    )
    return replace(
        sheet,
        values=sheet.values[row_mask][:, column_mask],
        header=sheet.header[column_mask],
        annotations=sheet.annotations[row_mask],
        notes=[*sheet.notes, note],
    )
