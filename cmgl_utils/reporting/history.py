"""Record what each executed cell of a chapter produced, so that stale results are never saved.

In JupyterLab a failed cell stops nothing, and variables outlive the cohort that they came from.
Two rules cover this. Executing a cell discards its results and those of every cell below it. A
cell may show or save nothing while a cell above it has failed, or has had its results discarded.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from IPython import get_ipython

from cmgl_utils.exceptions import ChapterError
from cmgl_utils.reporting.kernel import get_cell_id, is_batch_execution, is_parameters_cell
from cmgl_utils.reporting.source import Cell, read_cells


@dataclass
class CellResult:
    """What the latest execution of one cell produced."""

    index: int  # in the notebook; a cell that is not in it takes that of the cell executed before
    extra_key: str | None = None  # the ID or source of a cell that is not in the notebook
    has_failed: bool = False
    has_loaded_data: bool = False
    blocks: list[str] = field(default_factory=list)  # its part of the report, as HTML
    takeaways: dict[str, tuple[int, str]] = field(default_factory=dict)  # severity and text
    claims: dict[str, dict[str, str]] = field(default_factory=dict)
    inputs: list[Path] = field(default_factory=list)
    files: set[str] = field(default_factory=set)


class RunHistory:
    """The results of the cells executed since the one that constructed a `Chapter`.

    Args:
        chapter: the notebook's name.
        parameters: the names of its parameters.
        discard_files: removes the named files from the unpublished run.
    """

    _active: ClassVar[RunHistory | None] = None

    def __init__(
        self, chapter: str, parameters: Collection[str], discard_files: Callable[[set[str]], None]
    ) -> None:
        self._chapter, self._parameters, self._discard_files = chapter, parameters, discard_files
        self._shell, self._end_reason = get_ipython(), ""
        self._is_batch = is_batch_execution()
        self.cells: list[Cell] = read_cells(chapter) if self._shell else []
        self.results = [CellResult(0)]
        self._executed: set[int] = set()  # by this run, or by an earlier one in the same kernel
        if not self._shell:
            return
        self.current.index = self._find_cell(self._shell.user_ns["In"][-1], get_cell_id()) or 0
        if (previous := RunHistory._active) is not None:
            self._shell.events.unregister("pre_run_cell", previous._start_cell)
            self._shell.events.unregister("post_run_cell", previous._finish_cell)
            self._executed = previous._executed if previous._chapter == chapter else set()
        RunHistory._active = self
        self._shell.events.register("pre_run_cell", self._start_cell)
        self._shell.events.register("post_run_cell", self._finish_cell)

    @classmethod
    def stop_active_run(cls) -> None:
        """Stop the kernel's previous run from saving anything, in case the new one cannot start."""
        if cls._active is not None:
            cls._active._end_reason = "the cell that starts the run failed"

    @property
    def current(self) -> CellResult:
        """The result of the cell that is executing."""
        return self.results[-1]

    def count_skipped_cells(self) -> int:
        """Count the code cells, other than the last, that have no current result."""
        indices = [index for index, cell in enumerate(self.cells) if cell.is_code]
        return 0 if self._is_batch else len(self._select_missing(set(indices[:-1])))

    def require_valid(self) -> None:
        """Raise `ChapterError` if the executing cell could read a stale variable."""
        reason = self._end_reason
        if any(index <= self.current.index for index in self._select_missing(self._executed)):
            reason = reason or "a cell above failed, or has not been run since its inputs changed"
        if reason:
            raise ChapterError(
                f"{self._chapter}: nothing was saved, because {reason}. "
                "Run the cells again from there."
            )

    def record_file(self, name: str) -> None:
        """Attribute the output file `name` to the executing cell, unless another created it."""
        self.require_valid()
        if not any(name in result.files for result in self.results):
            self.current.files.add(name)

    def _select_missing(self, indices: set[int]) -> set[int]:
        valid = {r.index for r in self.results if not (r.extra_key or r.has_failed)}
        return {index for index in indices - valid if index >= self.results[0].index}

    def _start_cell(self, info: Any) -> None:
        if self._end_reason:
            return
        index = self._find_cell(info.raw_cell, info.cell_id)
        first, *others = self.results
        is_restart = index is not None and index <= first.index
        if not self._is_batch and (
            is_restart or is_parameters_cell(info.raw_cell, self._parameters)
        ):
            self._end_reason = "the parameters were set again after this run began"
            return
        if index is None or (self._is_batch and index <= self.current.index):
            result = CellResult(self.current.index, info.cell_id or info.raw_cell)
            stale = [r for r in others if r.extra_key == result.extra_key and not self._is_batch]
        else:
            result, stale = CellResult(index), [r for r in others if r.index >= index]
            self._executed.add(index)
        self._discard_files({name for r in stale for name in r.files})
        self.results = [first, *(r for r in others if all(r is not s for s in stale)), result]

    def _finish_cell(self, execution: Any) -> None:
        if execution is not None and execution.info.raw_cell.strip():  # an empty cell never starts
            self.current.has_failed = not execution.success
            self._executed.add(self.results[0].index)

    def _find_cell(self, source: str, cell_id: str | None) -> int | None:
        """Return the index of the code cell with `cell_id`, or else with the same `source`."""
        cells = {index: cell for index, cell in enumerate(self.cells) if cell.is_code}
        matches = [index for index, cell in cells.items() if cell_id and cell.id == cell_id]
        matches = matches or [
            i for i, cell in cells.items() if cell.source.split() == source.split()
        ]
        return min(matches, key=lambda index: index <= self.current.index, default=None)
