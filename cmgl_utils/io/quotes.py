"""Remove unmatched quotes, which make a CSV parser merge the following rows into one cell."""

import re

from cmgl_utils.exceptions import FileFormatError


def remove_unmatched_quotes(source: str, content: bytes, separator: str, width: int) -> bytes:
    """Remove each quote that opens a cell and does not close it. Multi-line cells are retained.

    Args:
        source: the file name, for error messages.
        content: delimited text.
        separator: the cell separator.
        width: the number of cells per row.

    Returns:
        The repaired text, or `content` itself if all quotes match.
    """
    if b'"' not in content:
        return content
    boundary = re.escape(separator) + r"\r\n"
    closing_quote = rf'"(?= *+(?![^{boundary}])|[{boundary}])'
    single_line_cell = rf'"(?:[^"\r\n]++|"")*+{closing_quote}|"[^"{boundary}]*+"(?!")'
    valid_text = re.compile(rf'(?:[^"]++|(?<=[^{boundary}])"|{single_line_cell})*+'.encode())
    multiline_cell = re.compile(rf'"(?:[^"]++|"")*+{closing_quote}([^"\r\n]*)'.encode())
    parts, start, offset = [], 0, 0
    while (match := valid_text.match(content, offset)) and (offset := match.end()) < len(content):
        if cell := multiline_cell.match(content, offset):
            counts = [line.count(separator.encode()) for line in cell[0].splitlines()[1:]]
            if all(count < width - 1 for count in counts) or (
                len(counts) == 1 and _is_split_row(content, offset, separator, width)
            ):
                offset = cell.start(1)
                continue
            if separator != "\t":
                raise FileFormatError(
                    f"{source}: the quote at {cell[0][:30].decode(errors='replace')!r} closes "
                    f"{len(counts)} lines later, and encloses complete rows. Remove the unmatched "
                    "quote, or the line breaks in that cell."
                )
        parts.append(content[start:offset])
        start = offset = offset + 1
    return b"".join([*parts, content[start:]]) if parts else content


def _is_split_row(content: bytes, offset: int, separator: str, width: int) -> bool:
    """Return whether the line that contains `offset` has fewer than `width` cells."""
    line = content[content.rfind(b"\n", 0, offset) + 1 : content.find(b"\n", offset)]
    return line.count(separator.encode()) < width - 1
