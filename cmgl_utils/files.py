"""Write files atomically, and escape CSV cells against formula injection."""

import hashlib
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

# A formula that already has a leading apostrophe gets another, so that escaping is reversible.
_FORMULA_PREFIX = re.compile(r"['\s]*[=+@-]")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block ends without an error.

    The file gets the permissions that the umask gives a new file, whichever library wrote it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        temporary.touch()
        default_mode = temporary.stat().st_mode
        yield temporary
        temporary.chmod(default_mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def hash_file(path: Path) -> str:
    """Return the SHA-256 hex digest of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write `table` to `path` as CSV, prefixing text that resembles a formula with `'`."""
    if any(table.index.names):
        table = table.reset_index(allow_duplicates=True)
    columns = [
        column if pd.api.types.is_numeric_dtype(column) else column.astype(object).map(_escape_cell)
        for _, column in table.items()
    ]
    header = [
        _escape_cell(" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name))
        for name in table.columns
    ]
    with write_atomically(path) as temporary:
        pd.concat(columns or [table], axis=1).to_csv(
            temporary, header=header, index=False, float_format="%.6g"
        )


def unescape_cell(cell: str) -> str:
    """Return `cell` without surrounding whitespace or the apostrophe that `write_table` adds."""
    cell = cell.strip()
    return cell[1:].lstrip() if cell.startswith("'") and _FORMULA_PREFIX.match(cell) else cell


def _escape_cell(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PREFIX.match(cell) else cell
