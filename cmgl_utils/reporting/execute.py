"""Execute chapters with papermill."""

import logging
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
import papermill
from papermill.exceptions import PapermillExecutionError

from cmgl_utils import exceptions
from cmgl_utils.exceptions import ChapterError, ParameterError
from cmgl_utils.reporting.outputs import RUN_DIRECTORY_ENV
from cmgl_utils.reporting.pages import clean_notebook, list_parameters
from cmgl_utils.reporting.parameters import (
    reject_unknown_parameters,
    require_files,
    validate_parameters,
)
from cmgl_utils.reporting.source import NOTEBOOK_ENV
from cmgl_utils.reporting.source import SOURCE as SOURCE

# The garbage collector scans every object many times while PyTorch is imported, and again at exit.
_GC_SETTINGS = "import atexit, gc; gc.set_threshold(50_000); atexit.register(gc.freeze)"


def find_chapters(names: Sequence[str]) -> list[Path]:
    """Return the notebooks for `names` (numbers, names or paths), or all if `names` is empty."""
    available = sorted((SOURCE / "notebooks").glob("[0-9][0-9]_*.ipynb"))
    selected = []
    for name in names:
        stem = Path(name).stem
        matches = [p for p in available if stem.zfill(2) in (p.stem, p.stem[:2], p.stem[3:])]
        if name.endswith(".ipynb") and Path(name).is_file():
            matches = [Path(name)]
        if not matches:
            choices = ", ".join(path.stem for path in available)
            raise ParameterError(f"There is no chapter {name!r}. The chapters are {choices}.")
        selected += matches
    return selected or available


def assign_parameters(
    chapters: Sequence[Path], values: Mapping[str, Any]
) -> dict[Path, dict[str, Any]]:
    """Validate `values`, and return for each of `chapters` the subset that it declares."""
    declared = {path: list_parameters(nbformat.read(path, 4)) for path in chapters}
    valid_names = list(dict.fromkeys(name for names in declared.values() for name in names))
    reject_unknown_parameters(", ".join(path.stem for path in chapters), list(values), valid_names)
    assigned = {}
    for path, names in declared.items():
        subset = {name: value for name, value in values.items() if name in names}
        require_files(path.stem, validated := validate_parameters(path.stem, subset))
        assigned[path] = validated.model_dump(include=set(subset))
    return assigned


def execute_chapter(
    chapter: Path, parameters: dict[str, Any], output_path: Path
) -> nbformat.NotebookNode:
    """Execute a chapter in the working directory.

    Args:
        chapter: the notebook's path.
        parameters: the values to inject.
        output_path: the path of the executed notebook, in the directory of its results.

    Returns:
        The executed notebook.

    Raises:
        ChapterError: a cell failed.
    """
    output_path.parent.mkdir(parents=True, exist_ok=True)
    logging.getLogger("papermill").setLevel(logging.ERROR)
    os.environ.update(
        {RUN_DIRECTORY_ENV: str(output_path.parent.resolve()), NOTEBOOK_ENV: str(chapter.resolve())}
    )
    try:
        notebook = papermill.execute_notebook(
            chapter,
            output_path,
            parameters,
            progress_bar={"desc": chapter.stem, "mininterval": 0.1 if sys.stderr.isatty() else 60},
            request_save_on_cell_execute=False,
            stderr_file=sys.stderr if sys.stderr.isatty() else None,
            # At a lower level, the kernel logs the interrupt that precedes a normal shutdown.
            extra_arguments=["--log-level=CRITICAL", f"--IPKernelApp.exec_lines={_GC_SETTINGS}"],
        )
    except PapermillExecutionError as error:
        cause = re.sub(rf"^{re.escape(chapter.stem)}: ", "", error.evalue)
        prefix = "" if hasattr(exceptions, error.ename) else f"{error.ename}: "
        raise ChapterError(
            f"{chapter.stem} failed in cell {error.exec_count}: {prefix}{cause}\n"
            f"The partly executed notebook is {output_path}."
        ) from None
    finally:
        del os.environ[RUN_DIRECTORY_ENV], os.environ[NOTEBOOK_ENV]
    nbformat.write(clean_notebook(notebook, parameters), output_path)
    return notebook
