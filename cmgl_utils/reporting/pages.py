"""Transform an executed notebook for the results directory, for storage and for the book."""

import ast
import json
from collections.abc import Mapping
from typing import Any

from nbformat import NotebookNode, v4

from cmgl_utils.reporting.source import TAKEAWAYS


def clean_notebook(notebook: NotebookNode, parameters: Mapping[str, Any]) -> NotebookNode:
    """Return `notebook` with `parameters` in their cell, and no timings or progress bars."""
    notebook.metadata.pop("papermill", None)
    notebook.cells = [c for c in notebook.cells if not _has_tag(c, "injected-parameters")]
    for cell in notebook.cells:
        for key in ("papermill", "execution", *(() if cell.metadata.get("tags") else ("tags",))):
            cell.metadata.pop(key, None)
        if _has_tag(cell, "parameters"):
            cell.source = set_parameter_values(cell.source, parameters)
    for count, cell in enumerate((c for c in notebook.cells if c.cell_type == "code"), 1):
        cell.execution_count = count
        cell.outputs = [output for output in cell.outputs if "\r" not in output.get("text", "")]
        for output in (output for output in cell.outputs if "execution_count" in output):
            output.execution_count = count
    return notebook


def prepare_for_storage(executed: NotebookNode, source: NotebookNode, budget: str) -> NotebookNode:
    """Restore a notebook's default parameters, and add an output that names its budget.

    Executing the parameters cell again clears that output.

    Args:
        executed: the executed notebook, which is modified in place.
        source: the original notebook, which has the defaults.
        budget: the budget that produced the outputs.

    Returns:
        `executed`.
    """
    cell = _find_parameters_cell(executed)
    cell.source = _find_parameters_cell(source).source
    text = f'The outputs stored below were made with budget = "{budget}".'
    data = {"text/html": f"<p><em>{text}</em></p>", "text/plain": text}
    cell.outputs = [v4.new_output("display_data", data, metadata={"cmgl": {"budget": budget}})]
    return executed


def prepare_page(notebook: NotebookNode) -> NotebookNode:
    """Return `notebook` with the parameters of its run, and its takeaways as the second cell."""
    takeaways = []
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = cell.source.replace("](book/", "](../book/")  # from `cmgl copy`
        if _has_tag(cell, "hide-output"):  # the book's default prompt says that code is hidden
            cell.metadata.setdefault("mystnb", {})["code_prompt_show"] = "Show the results"
        for output in list(cell.get("outputs", [])):
            if alt := output.get("metadata", {}).get("image/png", {}).get("alt"):
                cell.metadata.setdefault("mystnb", {}).setdefault("image", {"alt": alt})
            if marker := output.get("metadata", {}).get("cmgl"):
                cell.outputs.remove(output)
                if marker == TAKEAWAYS:
                    takeaways = [output]
                else:
                    cell.source = set_parameter_values(cell.source, marker)
    if takeaways:
        summary = v4.new_code_cell("run.finish()", outputs=takeaways)  # an empty cell is skipped
        summary.metadata.tags = ["remove-input"]
        notebook.cells.insert(1, summary)
    return notebook


def list_parameters(notebook: NotebookNode) -> list[str]:
    """Return the names that the parameters cell of `notebook` assigns.

    papermill's parser skips a line whose comment contains an equals sign.
    """
    sources = (cell.source for cell in notebook.cells if _has_tag(cell, "parameters"))
    nodes = (node for source in sources for node in ast.walk(ast.parse(source)))
    return [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]


def set_parameter_values(source: str, values: Mapping[str, Any]) -> str:
    """Return the parameters cell `source` with the assignments updated to `values`.

    >>> set_parameter_values('budget = "quick"  # or "full"', {"budget": "full"})
    'budget = "full"  # or "full"'
    """
    lines = source.encode().split(b"\n")  # ast counts columns in bytes
    for statement in reversed(ast.parse(source).body):
        match statement:
            case ast.Assign([ast.Name(name)], old) | ast.AnnAssign(ast.Name(name), _, old):
                if old and old.end_lineno and name in values:
                    first, last = old.lineno - 1, old.end_lineno - 1
                    prefix = lines[first][: old.col_offset]
                    suffix = lines[last][old.end_col_offset :]
                    literal = _format_literal(values[name]).encode()
                    lines[first : last + 1] = [prefix + literal + suffix]
    return b"\n".join(lines).decode()


def _format_literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _has_tag(cell: NotebookNode, tag: str) -> bool:
    return tag in cell.metadata.get("tags", [])


def _find_parameters_cell(notebook: NotebookNode) -> NotebookNode:
    return next(cell for cell in notebook.cells if _has_tag(cell, "parameters"))
