"""Read a plain file, a compressed file or an Excel workbook as UTF-8 text."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from bs4 import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook

from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.limits import check_size

SEPARATORS = "\t;,| "  # in order of preference
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".gct", ".maf", ".sf", ".results")
EXCEL_SUFFIXES = (".xlsx", ".xls")
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
COMPRESSED_SUFFIXES = (*_OPENERS, ".zip")
_CHUNK_BYTES = 256_000_000
_CORRUPTION_ERRORS = (
    EOFError,
    OSError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    CalamineError,
)


def read_content(path: Path, sheet_index: int | None = None) -> bytes:
    """Read a file as delimited text. Size limits are checked before it is loaded into memory.

    Args:
        path: the file.
        sheet_index: the worksheet of a workbook; by default, the only one that has a table.

    Returns:
        The decompressed text, encoded as UTF-8.
    """
    check_size(path.name, byte_count=path.stat().st_size)
    with translate_read_errors(path):
        if path.suffix.lower() in EXCEL_SUFFIXES:
            return _read_worksheet(path, sheet_index)
        # No variable references the raw bytes, so at most two copies are in memory.
        text = UnicodeDammit(_read_bytes(path), user_encodings=["utf-8", "cp1252"]).unicode_markup
    return (text or "").encode()


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Re-raise decompression, workbook and I/O errors as a `FileFormatError` that names `path`."""
    try:
        yield
    except (*_CORRUPTION_ERRORS, RuntimeError) as error:  # RuntimeError: an encrypted zip file
        raise FileFormatError(
            f"{path.name} is damaged or truncated: {error}. Save it again."
        ) from error


def list_archive_members(source: str, archive: zipfile.ZipFile) -> list[str]:
    """List the files of a zip archive, and check their total size.

    Args:
        source: the file name, for messages.
        archive: the open archive.

    Returns:
        The member names, without hidden files such as macOS metadata.
    """
    check_size(source, byte_count=sum(member.file_size for member in archive.infolist()))
    names = [member.filename for member in archive.infolist() if not member.is_dir()]
    return [name for name in names if not Path(name).name.startswith(".")]


def _read_bytes(path: Path) -> bytes:
    if path.suffix.lower() not in COMPRESSED_SUFFIXES:
        return path.read_bytes()
    with path.open("rb") as file:
        return _read_within_limits(path, file, _open_compressed(path, file))


def _open_compressed(path: Path, file: IO[bytes]) -> IO[bytes]:
    if path.suffix.lower() in _OPENERS:
        return _OPENERS[path.suffix.lower()](file)
    archive = zipfile.ZipFile(file)
    names = list_archive_members(path.name, archive)
    # In PORPOISE's archives, the member is itself named `*.zip`.
    if len(names) != 1 or Path(names[0]).suffix.lower() not in (*TEXT_SUFFIXES, ".zip", ""):
        raise FileFormatError(
            f"{path.name} must contain one text table, got {names[:5]}. Extract it."
        )
    return archive.open(names[0])


def _read_within_limits(path: Path, file: IO[bytes], stream: IO[bytes]) -> bytes:
    """Read `stream`. If it exceeds one chunk, first check its size in a pass that stores none."""
    chunk = stream.read(_CHUNK_BYTES)
    if len(chunk) < _CHUNK_BYTES:
        check_size(path.name, byte_count=len(chunk))
        return chunk
    size = value_count = 0.0
    while chunk:
        tail = chunk[-1_000_000:]
        size += len(chunk)
        value_count += max(map(tail.count, SEPARATORS.encode())) * len(chunk) / len(tail)
        progress = file.tell() / path.stat().st_size
        check_size(path.name, byte_count=size / progress, value_count=value_count / progress)
        chunk = stream.read(_CHUNK_BYTES)
    stream.seek(0)
    return stream.read()


def _read_worksheet(path: Path, sheet_index: int | None) -> bytes:
    """Return a worksheet as TSV text, so that Excel and CSV files use the same parser."""
    if path.suffix.lower() == ".xlsx":
        with zipfile.ZipFile(path) as archive:
            list_archive_members(path.name, archive)
    workbook = CalamineWorkbook.from_path(path)
    names = workbook.sheet_names if sheet_index is None else [workbook.sheet_names[sheet_index]]
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    sheets = [sheet for sheet in sheets if sheet.width > 1]
    if len(sheets) > 1:
        raise FileFormatError(
            f"{path.name} has tables on several sheets ({', '.join(s.name for s in sheets)}). "
            "Save each as a separate file."
        )
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(
        map(_format_cell, row) for sheet in sheets for row in sheet.to_python()
    )
    return text.getvalue().encode()


def _format_cell(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else " ".join(str(cell).split())
