"""A chapter's output directory. No run, even a failed or concurrent one, overwrites another."""

import json
import os
import platform
import time
import uuid
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock

from cmgl_utils.exceptions import ChapterError

# `cmgl run` passes the run directory to its kernel in this environment variable, and publishes
# the directory after writing the notebook to it.
RUN_DIRECTORY_ENV = "CMGL_RUN_DIRECTORY"
_LIBRARIES = ("cmgl-utils", "torch", "torch-geometric", "scikit-learn", "numpy", "pandas", "scipy")


class Outputs:
    """The files of one run. They are written to `unfinished/`, and published as `<chapter>/`.

    Publishing moves the previous results to `earlier/`.

    Args:
        root: the output directory, which is created if necessary.
        chapter: the chapter's name.
    """

    def __init__(self, root: Path, chapter: str) -> None:
        self.root, self.chapter = root.expanduser().resolve(), chapter
        self._cli_directory = os.environ.get(RUN_DIRECTORY_ENV)
        self.directory = Path(
            self._cli_directory or self.root / "unfinished" / self._make_run_name(time.time())
        )
        self._published: dict[str, bytes] = {}
        self.on_write: Callable[[str], None] = lambda name: None
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ChapterError(f"{chapter}: cannot write to output_dir {root}: {error}") from None

    @property
    def final_directory(self) -> Path:
        """The directory of the published results."""
        return self.root / self.chapter

    @property
    def is_cli_run(self) -> bool:
        """Whether `cmgl run` will publish this run and print its path."""
        return bool(self._cli_directory)

    def get_path(self, name: str) -> Path:
        """Return the path to which this run writes the file `name`."""
        self.on_write(name)
        self._restore_published()
        return self.directory / name

    def discard_files(self, names: Iterable[str]) -> None:
        """Delete the files `names` from this run. Published files are not changed."""
        for name in names:
            self._published.pop(name, None)
            (self.directory / name).unlink(missing_ok=True)

    def write_record(self, parameters: dict[str, Any], inputs: Iterable[Path]) -> None:
        """Write `record.json`: `parameters`, library versions and the checksums of `inputs`."""
        from cmgl_utils.files import hash_file  # imports pandas, which the CLI does not need

        versions = {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES}
        checksums = {f"{path.parent.name}/{path.name}": hash_file(path) for path in inputs}
        record = {"parameters": parameters, "versions": versions, "sha256": checksums}
        self.get_path("record.json").write_text(json.dumps(record, indent=2), encoding="utf-8")

    def publish_run(self) -> None:
        """Make this run the latest. A later call keeps the files that were not rewritten."""
        if self._cli_directory:
            return
        self._restore_published()
        self._published = {p.name: p.read_bytes() for p in self.directory.iterdir() if p.is_file()}
        target = self.final_directory
        with lock_directory(self.root):
            if target.exists():
                (self.root / "earlier").mkdir(exist_ok=True)
                target.rename(self.root / "earlier" / self._make_run_name(target.stat().st_mtime))
            self.directory.rename(target)

    def _restore_published(self) -> None:
        """Recreate the run directory, with a copy of the files that this run published."""
        self.directory.mkdir(parents=True, exist_ok=True)
        while self._published:
            name, content = self._published.popitem()
            (self.directory / name).write_bytes(content)

    def _make_run_name(self, timestamp: float) -> str:
        date = time.strftime("%Y%m%d-%H%M%S", time.localtime(timestamp))
        return f"{self.chapter}-{date}-{uuid.uuid4().hex[:8]}"


def lock_directory(directory: Path) -> BaseFileLock:
    """Return the lock that guards replacements in `directory` against concurrent runs."""
    directory.mkdir(parents=True, exist_ok=True)
    return FileLock(directory / ".cmgl.lock", is_singleton=True)
