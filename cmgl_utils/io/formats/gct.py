"""Read the GCT 1.2 and 1.3 formats."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.io.delimited import DelimitedFile, split_row
from cmgl_utils.io.sheets import Sheet, parse_sheet

_MISSING_VALUE = -666
_SIGNATURE = re.compile(rb"(?:\A|[\r\n])#1\.[23]\s+(?=\d)")
_MAX_TITLE_BYTES = 4096
_BLANK_LINE = re.compile(rb"\n[ \t]*(?=\n|\Z)")
_TITLE_LINES = re.compile(rb"(?:[^\t\n]*\t*\n)*")  # lines with one non-empty cell
_MISSING_CELL = rf"^{_MISSING_VALUE}(\.0*)?$"


def is_gct(content: bytes) -> bool:
    """Return whether `content` has a GCT version line, at its start or under a title."""
    return bool(_SIGNATURE.search(content, endpos=_MAX_TITLE_BYTES))


def read_gct(source: str, content: bytes) -> Sheet:
    """Parse a GCT file. -666 is missing, in values and in annotations.

    Args:
        source: the file name, for messages.
        content: the text of the file, which passes `is_gct`.

    Returns:
        Features × samples, with the sample annotations of version 1.3 as `clinical`.
    """
    content = _SIGNATURE.split(content, maxsplit=1)[-1]
    content = _BLANK_LINE.sub(b"", content.replace(b"\r", b"\n"))
    dimensions, _, content = content.partition(b"\n")
    header, _, body = _TITLE_LINES.sub(b"", content, count=1).partition(b"\n")
    try:
        row_count, sample_count, *annotation_counts = map(int, dimensions.split())
        row_field_count, sample_field_count = annotation_counts or (1, 0)
    except ValueError:
        raise FileFormatError(
            f"{source} has no valid GCT dimensions on line 2. Restore them."
        ) from None
    *lines, body = body.split(b"\n", sample_field_count)
    names = split_row(header.decode().rstrip(), "\t")
    first_row = split_row(body.partition(b"\n")[0].decode(), "\t")
    padding = [] if any(first_row[len(names) :]) else first_row[len(names) :]  # trailing tabs
    indices = np.arange(len(names) + len(padding))
    is_text = (indices <= row_field_count) | (indices >= len(names))
    sheet = parse_sheet(DelimitedFile.from_tsv(source, names + padding, body), is_text)
    annotations = sheet.annotations.iloc[:, : row_field_count + 1]
    if sheet.values.shape != (row_count, sample_count):
        raise FileFormatError(
            f"{source} declares {row_count} rows of {sample_count} samples, but has shape "
            f"{sheet.values.shape}. Correct its second line, or download it again if truncated."
        )
    fields = [split_row(line.decode(), "\t") for line in lines]
    clinical = pd.DataFrame(
        {row[0]: row[row_field_count + 1 : len(names)] for row in fields}, sheet.header
    )
    return replace(
        sheet,
        values=np.where(sheet.values == _MISSING_VALUE, np.nan, sheet.values),
        annotations=annotations.replace(_MISSING_CELL, "", regex=True),
        patients_in_rows=False,
        clinical=clinical.replace(_MISSING_CELL, "", regex=True),
    )
