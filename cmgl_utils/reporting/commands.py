"""Format the shell commands that messages suggest, quoted so that they can be pasted."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cmgl_utils.exceptions import ChapterError, DistributionShiftError
from cmgl_utils.reporting.parameters import Parameters


def format_command(chapter: int, *, use_relative_path: bool = True, **parameters: object) -> str:
    """Format a `cmgl run` command.

    Args:
        chapter: the chapter's number.
        use_relative_path: if `cmgl` is not on `PATH`, as after `make`, use its path from the
            working directory.
        **parameters: the chapter's parameters. Those that are None are omitted.

    Returns:
        The shell-quoted command.
    """
    program = "cmgl"
    executable = Path(sys.executable).with_name(program)
    if use_relative_path and not shutil.which(program) and executable.is_file():
        relative = get_relative_path(executable, max_levels_up=1)
        program = f"./{relative}" if relative == program else relative or program
    argv = [program, "run", str(chapter)]
    for name, value in parameters.items():
        argv += [] if value is None else ["-p", name, _format_argument(value)]
    return shlex.join(argv)


@contextmanager
def suggest_harmonisation(parameters: Parameters, is_panel: bool) -> Iterator[None]:
    """Re-raise `DistributionShiftError` as a `ChapterError` that lists the commands to run.

    Args:
        parameters: the run's parameters, which supply the model and the cohort.
        is_panel: whether the model is a gene panel.
    """
    try:
        yield
    except DistributionShiftError as error:
        options: dict[str, Any] = {
            "cohort": parameters.cohort,
            "label": parameters.label,
            "output_dir": parameters.output_dir,
        }
        portable_advice = (
            "\nFor a few such patients, with the model's own cohort as TRAINING_COHORT, run:\n"
            f"  {format_command(12, source='TRAINING_COHORT', **options)}"
        )
        raise ChapterError(
            f"{error.cause}\n"
            "If it is a whole cohort from another laboratory or platform, run:\n"
            f"  {format_command(11, model=parameters.model, harmonise=True, **options)}"
            + (
                "" if is_panel else portable_advice
            )  # chapter 12 needs more features than a panel has
        ) from None


def get_relative_path(path: Path, max_levels_up: int = 0) -> str | None:
    """Return `path` relative to the working directory, or None if that exceeds `max_levels_up`.

    A relative path reveals nothing about the machine, so a report may contain it.
    """
    for base in [Path.cwd(), *Path.cwd().parents][: max_levels_up + 1]:
        if path.is_relative_to(base) and base != base.parent:
            return Path(os.path.relpath(path)).as_posix()
    return None


def _format_argument(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    text = os.path.expanduser(str(value))  # noqa: PTH111 (the value may not be a path)
    return f"./{text}" if text.startswith("-") else text
