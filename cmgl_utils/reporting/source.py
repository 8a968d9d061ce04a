"""Locate the book's source, and read the notebook that a kernel is executing."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_PARENT = Path(__file__).parents[2]
# A wheel installs the book beside the package; a checkout has it at its root.
SOURCE = _PARENT if (_PARENT / "_toc.yml").is_file() else _PARENT / "cmgl_book"
REPORTS = (
    "10_your_cohort",
    "11_predict",
    "12_other_labs",
    "13_few_labels",
    "14_gene_panel",
    "15_outcomes",
)
NOTEBOOK_ENV = "CMGL_NOTEBOOK"  # `cmgl run` passes the notebook's path to its kernel
TAKEAWAYS = "takeaways"  # marks the output that a page shows after its first cell


@dataclass(frozen=True)
class Cell:
    """The type, source, tags and ID of a notebook cell."""

    cell_type: str
    source: str
    tags: tuple[str, ...] = ()
    id: str | None = None

    @property
    def is_code(self) -> bool:
        """Whether this is a code cell that is not empty."""
        return self.cell_type == "code" and bool(self.source.strip())


def read_cells(chapter: str) -> list[Cell]:
    """Return the cells of `chapter`, from the file being executed or else the book's copy."""
    paths = (os.environ.get(variable, "") for variable in (NOTEBOOK_ENV, "JPY_SESSION_NAME"))
    for path in (*map(Path, paths), SOURCE / "notebooks" / f"{chapter}.ipynb"):
        try:  # as plain JSON, since nbformat takes a second to import
            raw_cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
        except OSError, ValueError, KeyError:
            continue
        cells = [_parse_cell(raw_cell) for raw_cell in raw_cells]
        if any(cell.cell_type == "code" and chapter in cell.source for cell in cells):
            return cells
    return []


def _parse_cell(raw_cell: dict[str, Any]) -> Cell:
    tags = tuple(raw_cell["metadata"].get("tags", ()))
    return Cell(raw_cell["cell_type"], "".join(raw_cell["source"]), tags, raw_cell.get("id"))
