"""Query and configure the IPython kernel that executes a chapter."""

import ast
from collections.abc import Collection
from typing import Any

from IPython import get_ipython

from cmgl_utils.exceptions import ChapterError, CmglError


def get_cell_id() -> str | None:
    """Return the ID of the executing cell, if the front end sent one, as JupyterLab does."""
    return _get_request().get("metadata", {}).get("cellId")


def is_batch_execution() -> bool:
    """Return whether the cells are executed once, in order, as by papermill."""
    return not _get_request().get("content", {}).get("allow_stdin", False)


def find_assigned_parameters(declared: Collection[str]) -> list[str]:
    """Return the names that the user set as parameters of the executing cell, misspelt or not.

    They are assigned in the latest parameters cell, or in a cell of assignments just before this
    one, such as the cell that papermill injects.

    Args:
        declared: the names of the chapter's parameters.
    """
    shell = get_ipython()
    sources = shell.user_ns["In"][:-1] if shell else []
    cell = next(
        (source for source in reversed(sources) if is_parameters_cell(source, declared)), ""
    )
    return [name for source in (cell, *sources[-1:]) for name in _list_assignments(source)]


def is_parameters_cell(source: str, declared: Collection[str]) -> bool:
    """Return whether `source` has only assignments, and sets most of the `declared` names."""
    return 2 * len(set(_list_assignments(source)) & set(declared)) > len(declared)


def suppress_tracebacks() -> None:
    """Make IPython show a `CmglError` without its traceback."""

    def show_error(shell: Any, cls: type, error: CmglError, tb: Any, **_: Any) -> None:
        # `exception_only` adds a hint on `%tb`, and bypasses the one-line form of `ChapterError`.
        shell.showtraceback((cls, error, tb), exception_only=not isinstance(error, ChapterError))

    if shell := get_ipython():
        shell.set_custom_exc((CmglError,), show_error)


def _get_request() -> dict[str, Any]:
    kernel = getattr(get_ipython(), "kernel", None)
    return kernel.get_parent() if kernel else {}


def _list_assignments(source: str) -> list[str]:
    """Return the names that a cell of only assignments sets and does not itself read."""
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return []
    if not all(isinstance(node, ast.Assign | ast.AnnAssign | ast.ImportFrom) for node in tree.body):
        return []
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    loaded = {node.id for node in names if isinstance(node.ctx, ast.Load)}
    return [node.id for node in names if node.id not in loaded]
