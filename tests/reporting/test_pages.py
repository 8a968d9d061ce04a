"""Conversion of executed notebooks for storage and for the book."""

import nbformat

from cmgl_utils.reporting import pages
from cmgl_utils.reporting.source import TAKEAWAYS


def test_page_shows_executed_budget_and_stored_notebook_keeps_default():
    def make_notebook():
        v4 = nbformat.v4
        summary = v4.new_output("display_data", {"text/html": "x"}, metadata={"cmgl": TAKEAWAYS})
        source = 'budget = "quick"  # a=b\nn_jobs = -1'
        cells = [
            v4.new_markdown_cell("# Title"),
            v4.new_code_cell(source, metadata={"tags": ["parameters"]}),
            v4.new_code_cell("run.finish()", outputs=[summary]),
        ]
        return v4.new_notebook(cells=cells)

    assert pages.list_parameters(make_notebook()) == ["budget", "n_jobs"]
    executed = pages.clean_notebook(make_notebook(), {"budget": "full", "n_jobs": 2})
    assert executed.cells[1].source == 'budget = "full"  # a=b\nn_jobs = 2'
    stored = pages.prepare_for_storage(executed, make_notebook(), "full")
    assert stored.cells[1].source == make_notebook().cells[1].source
    _, takeaways, parameters, last = pages.prepare_page(stored).cells
    assert parameters.source == 'budget = "full"  # a=b\nn_jobs = -1'
    assert [len(cell.outputs) for cell in (takeaways, parameters, last)] == [1, 0, 0]
