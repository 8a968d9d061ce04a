"""Detect the separator, the header row and the body offset of delimited text."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

import pyarrow as pa
import pyarrow.csv

from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.files import unescape_cell
from cmgl_utils.io.cleaning.cells import is_missing, is_number
from cmgl_utils.io.column_names import is_clinical_column, is_feature_column, is_patient_column
from cmgl_utils.io.content import SEPARATORS
from cmgl_utils.io.quotes import remove_unmatched_quotes
from cmgl_utils.limits import check_size

_HEAD_LINE_COUNT = 60
_MAX_SAMPLED_CELLS = 1000  # per row, to classify it as header or data


@dataclass
class DelimitedFile:
    """A delimited table whose header and first rows are parsed, and whose body is not."""

    source: str
    separator: str
    header: list[str]
    head: list[list[str]]  # the first rows of the body
    body: pa.Buffer
    notes: list[str]

    def __post_init__(self) -> None:
        self.header = [unescape_cell(name) for name in self.header]

    @classmethod
    def from_tsv(cls, source: str, header: list[str], body: bytes) -> Self:
        """Return the table of file `source` from its parsed `header` and tab-separated `body`."""
        body = remove_unmatched_quotes(source, body, "\t", len(header))
        head = [split_row(text, "\t") for _, text in _read_first_lines(body)]
        head = [row for row in head if len(row) == len(header)]
        if not head:
            raise FileFormatError(f"{source} has no row of {len(header)} cells. Download it again.")
        return cls(source, "\t", header, head, pa.py_buffer(body), [])

    def read_columns(self, types: list[pa.DataType], **options: object) -> pa.Table:
        """Parse the body. Lines with at most one non-empty cell are skipped as comments.

        Args:
            types: the type of each column.
            **options: passed to `pyarrow.csv.ConvertOptions`.

        Returns:
            The table, whose column names are the column indices as strings.
        """
        names = [str(index) for index in range(len(types))]
        comments: list[str] = []
        ragged_rows: list[pyarrow.csv.InvalidRow] = []

        def handle_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
            cells = [cell for cell in split_row(row.text, self.separator) if cell]
            if len(cells) > 1:
                ragged_rows.append(row)
                return "error"
            comments.extend(cells)
            return "skip"

        # A few thousand rows per block: per-block overhead dominates otherwise in a wide table.
        block_size = min(max(1 << 22, len(types) << 13), 1 << 28)
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(self.body),
                pyarrow.csv.ReadOptions(column_names=names, block_size=block_size),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=set(types) == {pa.string()},
                    invalid_row_handler=handle_invalid_row,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict(zip(names, types, strict=True)), **options
                ),
            )
        except pa.ArrowInvalid:
            if ragged_rows:
                row = ragged_rows[0]
                raise self._make_ragged_error(row.text, row.actual_columns) from None
            raise
        if comments:
            self.notes.append(f"{self.source}: skipped {len(comments)} lines without values")
        check_size(self.source, value_count=table.num_rows * table.num_columns)
        return table

    def iter_rows(self, null_values: list[str]) -> Iterator[pa.ChunkedArray]:
        """Yield the cells of each row as strings, with each of `null_values` as null.

        For a very wide table, this is much faster than `read_columns`.
        """
        for line in io.TextIOWrapper(pa.BufferReader(self.body), "utf-8"):
            if self.separator not in line.strip(f"{self.separator}\n"):
                continue  # a blank line or a comment
            column = line.removesuffix("\n").replace(self.separator, "\n") + "\n"
            cells = pyarrow.csv.read_csv(
                pa.BufferReader(column.encode()),
                pyarrow.csv.ReadOptions(column_names=["cell"]),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    column_types={"cell": pa.string()},
                    null_values=null_values,
                    strings_can_be_null=True,
                ),
            )["cell"]
            if len(cells) != len(self.header):
                raise self._make_ragged_error(line, len(cells))
            yield cells

    def _make_ragged_error(self, line: str, cell_count: int) -> FileFormatError:
        return FileFormatError(
            f"{self.source}: the row that starts {line[:30]!r} has {cell_count} cells, "
            f"expected {len(self.header)}. Complete or remove it; if it is the last row, the file "
            "may be truncated."
        )


def open_delimited(
    source: str, content: bytes, numeric: bool, has_header: bool = True
) -> DelimitedFile:
    """Locate the table in delimited text.

    Args:
        source: the file name, for messages.
        content: UTF-8 text.
        numeric: whether the body is expected to be numeric.
        has_header: whether the table has a header row.

    Returns:
        The table, with its body unparsed.
    """
    lines = _read_first_lines(content)
    texts = [text for _, text in lines]
    separator = max(SEPARATORS, key=lambda separator: _score_separator(texts, separator))
    rows = [(end, row) for end, text in lines if any(row := split_row(text, separator))]
    if len(rows) < 1 + has_header:
        raise FileFormatError(f"{source} is empty: it has no rows of data.")
    width = _get_modal_width([len(row) for _, row in rows])
    check_size(
        source, value_count=width * len(lines) * len(content) / lines[-1][0], column_count=width
    )
    if (repaired := remove_unmatched_quotes(source, content, separator, width)) is not content:
        return open_delimited(source, repaired, numeric, has_header)
    body = pa.py_buffer(content)
    if not has_header:
        return DelimitedFile(source, separator, [""] * width, [row for _, row in rows], body, [])

    header_index = _find_header_index([row for _, row in rows], width, numeric)
    start, header = rows[header_index]
    skipped_count, data_rows = header_index, rows[header_index + 1 :]
    # Firehose repeats one word, such as "normalized_count", under every barcode.
    if numeric and len(data_rows) > 1 and width > 2 and _is_unit_row(data_rows[0][1]):
        start, data_rows, skipped_count = data_rows[0][0], data_rows[1:], skipped_count + 1
    head = [row for _, row in data_rows if len(row) == width]
    if not head:
        raise FileFormatError(f"{source} has no rows of data under its header.")
    if len(header) == width - 1:  # trailing separators, or R's row names
        header = ["", *header] if any(row[-1] for row in head) else [*header, ""]
    if any(header[width:]) or len(header) < width:
        raise FileFormatError(
            f"{source}: the header has {len(header)} cells but the rows have {width}. "
            "Give every column one name."
        )
    notes = [f"{source}: skipped {skipped_count} lines around the header"] if skipped_count else []
    return DelimitedFile(source, separator, header[:width], head, body[start:], notes)


def _read_first_lines(content: bytes) -> list[tuple[int, str]]:
    """Return the end offset and the text of the first non-blank lines of `content`."""
    lines: list[tuple[int, str]] = []
    end = 0
    for line in io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""):
        end += len(line.encode())
        if (text := line.rstrip("\r\n")).strip(SEPARATORS):
            lines.append((end, text))
        if len(lines) >= (_HEAD_LINE_COUNT if end < 1e6 else 12 if end < 1e7 else 5):
            break
    return lines


def split_row(text: str, separator: str) -> list[str]:
    """Split the line `text` at `separator` into stripped cells, ignoring an unmatched quote."""
    if text.count('"') % 2:
        text = remove_unmatched_quotes("", text.rstrip("\r\n").encode(), separator, 1).decode()
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator), [])]
    except csv.Error:  # the field size limit is exceeded, so `separator` is wrong
        return [text]


def _get_modal_width(widths: list[int]) -> int:
    counts = Counter(width for width in widths if width > 1) or Counter([1])
    return max(counts, key=lambda width: (counts[width], width))


def _score_separator(texts: list[str], separator: str) -> float:
    """Return the weighted number of `texts` that `separator` splits into the modal width."""
    widths = [len(split_row(text, separator)) if separator in text else 1 for text in texts]
    width = _get_modal_width(widths)
    if width == 1:
        return 0.5
    first = widths.index(width)
    count = widths.count(width) + (first > 0 and widths[first - 1] == width - 1 > 1)
    # Spaces and commas also occur inside names and numbers, so they have lower weights.
    return count * {" ": 0.3, ",": 0.6, "|": 0.4}.get(separator, 1.0)


def _find_header_index(rows: list[list[str]], width: int, numeric: bool) -> int:
    """Return the index of the header in `rows`, whose modal cell count is `width`."""
    used_width = max(
        (column + 1 for row in rows if len(row) == width for column, c in enumerate(row) if c),
        default=1,
    )
    indices = [
        index
        for index, row in enumerate(rows[:-1])
        if (len(row) >= width - 1 and sum(map(bool, row)) > max(1, used_width / 2))
        or (used_width == width and len(row) == width and row[-1])
        or (used_width == 1)
    ] or [0]
    # R's header over a single column has one cell, and directly precedes a data row.
    if numeric and width == 2 and indices[0] > 0 and len(rows[indices[0] - 1]) == 1:
        return indices[0] - (not _is_text_row(rows[indices[0]]))
    if numeric:
        text_rows: list[int] = []
        for index in indices:
            if not _is_text_row(rows[index]):
                break
            # A data row of a long table is also mostly text, but follows a row of distinct names.
            has_header = any(
                len(rows[i]) == width > 2 and _is_plain_header(rows[i]) for i in text_rows
            )
            if has_header and _has_values(rows[index]):
                break
            text_rows.append(index)
        return max(reversed(text_rows), key=lambda i: _score_header(rows[i]), default=indices[0])
    uncommented = [index for index in indices if not rows[index][0].startswith("#")]
    has_commented_header = len(indices) > 1 and uncommented[:1] == [indices[1]]
    if has_commented_header and is_patient_column(rows[indices[0]][0]):
        return indices[0]
    id_rows = (i for i in islice(uncommented, 5) if any(map(is_patient_column, rows[i])))
    return next(id_rows, (uncommented or indices)[0])


def _score_header(row: list[str]) -> tuple[int, int]:
    """Rank `row` as a header by its distinct cells, and then by its recognised column names."""
    predicates = (is_patient_column, is_feature_column, is_clinical_column)
    match_count = sum(matches(cell) for cell in row[:_MAX_SAMPLED_CELLS] for matches in predicates)
    return len(set(row)), match_count


def _is_text_row(row: list[str]) -> bool:
    cells = [cell for cell in row[1 :: 1 + len(row) // _MAX_SAMPLED_CELLS] if not is_missing(cell)]
    return bool(cells) and sum(map(is_number, cells)) < len(cells) / 2


def _has_values(row: list[str]) -> bool:
    return any(is_number(cell) or (cell and is_missing(cell)) for cell in row[1:_MAX_SAMPLED_CELLS])


def _is_plain_header(row: list[str]) -> bool:
    return (
        all(row[1:]) and len(set(row)) == len(row) and not (row[0][:1] == "#" or _has_values(row))
    )


def _is_unit_row(row: list[str]) -> bool:
    return len(row) > 2 and _is_text_row(row) and len(set(row[1:])) == 1
