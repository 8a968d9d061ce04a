"""Cache converted tables, keyed by the SHA-256 of their source files and of the reader code."""

import hashlib
import io
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
from pyarrow import feather

from cmgl_utils.datasets.download import get_cache_directory
from cmgl_utils.files import write_atomically

type Tables = dict[str, pd.DataFrame]
_PACKAGE = Path(__file__).parents[2]
CODE_PATHS = sorted(
    path for name in ("data", "datasets", "io") for path in (_PACKAGE / name).rglob("*.py")
)


def load_or_convert(
    name: str,
    sources: Sequence[Path],
    convert: Callable[[], Tables],
    code_paths: Sequence[Path] | None = None,
) -> Tables:
    """Return cached tables, or compute them and replace a missing, stale or corrupt cache entry.

    Args:
        name: the name of the cache entry.
        sources: the files that `convert` reads.
        convert: computes the tables.
        code_paths: the package files that `convert` depends on; by default, `CODE_PATHS`.

    Returns:
        The tables by name, even if the cache directory is not writable.
    """
    path = get_cache_directory() / f"{name}.zip"
    inputs = (*sources, *(code_paths or CODE_PATHS))
    digests = [hashlib.sha256(file.read_bytes()).digest() for file in inputs]
    key = hashlib.sha256(b"".join(digests)).hexdigest().encode()
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if archive.comment == key:
            return {n: pd.read_feather(io.BytesIO(archive.read(n))) for n in archive.namelist()}
    tables = convert()
    with suppress(OSError), write_atomically(path) as temp, zipfile.ZipFile(temp, "w") as archive:
        archive.comment = key
        for table_name, table in tables.items():
            with archive.open(table_name, "w") as file:
                feather.write_feather(table, file)
    return tables
