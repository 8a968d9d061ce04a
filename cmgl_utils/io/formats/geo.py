"""Read a GEO series matrix."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from cmgl_utils.data.names import deduplicate_names
from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.io.delimited import DelimitedFile, split_row
from cmgl_utils.io.sheets import Sheet, parse_sheet

_SAMPLE_FIELD = re.compile(r"!Sample_(title|source_name_ch\d|characteristics(?:_(ch\d))?)")


def is_geo(content: bytes) -> bool:
    """Return whether `content` starts as a series matrix does."""
    return content.startswith((b"!Series_", b"!Sample_"))


def read_geo(source: str, content: bytes) -> Sheet | pd.DataFrame:
    """Parse a series matrix.

    Args:
        source: the file name, for messages.
        content: the text of the file.

    Returns:
        The values with their sample metadata, or the metadata alone if the table has no rows.
    """
    metadata, _, remainder = content.partition(b"!series_matrix_table_begin")
    table, end_marker, _ = remainder.partition(b"!series_matrix_table_end")
    if not end_marker:
        raise FileFormatError(
            f"{source}: no `!series_matrix_table_end`, so it is cut short. Download it again."
        )
    header, _, body = table.lstrip().partition(b"\n")
    names = split_row(header.decode(), "\t")
    clinical = _parse_metadata(metadata.decode(), names[1:])
    if not body.strip():
        return clinical
    sheet = parse_sheet(DelimitedFile.from_tsv(source, names, body), np.arange(len(names)) == 0)
    return replace(sheet, patients_in_rows=False, clinical=clinical.set_index("sample"))


def _parse_metadata(text: str, sample_ids: list[str]) -> pd.DataFrame:
    """Return one row per sample, and one column per key, channel and repetition of the key."""
    columns = {("sample", "ch1", 1): dict(enumerate(sample_ids))}
    key_counts = Counter((index, "sample", "ch1") for index in range(len(sample_ids)))
    for field, *cells in (split_row(line, "\t") or [""] for line in text.split("\n")):
        if not (match := _SAMPLE_FIELD.fullmatch(field)):
            continue
        channel = match[2] or "ch1"
        for index, cell in enumerate(cells):
            key, colon, value = map(str.strip, cell.partition(":"))
            if not (colon and "characteristics" in field):
                key, value = match[1], cell
            if cell:
                key_counts[index, key, channel] += 1
                repetition = key_counts[index, key, channel]
                columns.setdefault((key, channel, repetition), {})[index] = value
    names = deduplicate_names(
        f"{key}_{channel}" if channel != "ch1" and (key, "ch1", 1) in columns else key
        for key, channel, _ in columns
    )
    table = pd.DataFrame(dict(zip(names, columns.values(), strict=True)), range(len(sample_ids)))
    return table.fillna("")
