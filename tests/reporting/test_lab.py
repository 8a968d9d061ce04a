"""Execute a chapter's cells in one kernel, repeatedly and out of order, as in JupyterLab."""

import os
import re
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from jupyter_client.manager import run_kernel
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from cmgl_utils.cli import main

CHAPTER = "10_your_cohort"
PARAMETERS = 'cohort = "first"  # a directory\nseed = 1\noutput_dir = "results"'
START, LOAD, FIT, SAVE, FINISH = CELLS = [
    "from cmgl_utils import load_cohort\nfrom cmgl_utils.reporting.chapter import Chapter\n"
    f'run = Chapter("{CHAPTER}", cohort=cohort, seed=seed, output_dir=output_dir)',
    "data = load_cohort(run.parameters.cohort)\n"
    "run.record_cohorts([run.parameters.cohort], [data])",
    "model = data.name if len(data) > 3 else 1 / 0\nrun.add_takeaway('fit', 'fitted to ' + model)\n"
    "run.add_caution('warning', 'old caution')\n"
    "run.record_claim('A [claim]', 'published', 'result', 'holds', model)",
    "run.outputs.get_path('model').write_text(model)\n"
    "run.add_table('t', data.omics['rna'], 'T.', max_rows=2)",
    "run.finish()",
]


@pytest.fixture(scope="module")
def kernel():
    with run_kernel() as client:
        yield client


@pytest.fixture
def run_cell(kernel, tmp_path, monkeypatch):
    """Complete a run on the cohort `first`, and return a function that executes a cell.

    The function returns the cell's HTML outputs and its traceback.
    """

    def execute_cell(source, cell_id=None):
        messages = []
        kernel.session.metadata = {"cellId": cell_id}
        reply = kernel.execute_interactive(
            source, stop_on_error=False, output_hook=messages.append, timeout=120
        )
        html = [m["content"]["data"]["text/html"] for m in messages if "data" in m["content"]]
        errors = [line for m in messages for line in m["content"].get("traceback", [])]
        assert bool(errors) == (reply["content"]["status"] == "error")
        return "".join(html), re.sub(r"\x1b\[[\d;]*m", "", "\n".join(errors))

    monkeypatch.chdir(tmp_path)
    for name, n_patients in (("first", 6), ("second", 5), ("tiny", 3)):
        Path(name).mkdir()
        table = pd.DataFrame({"ESR1": [0.5 + n**2 for n in range(n_patients)], "TP53": 1.5})
        table.rename("P{}".format).to_csv(f"{name}/rna.csv", index_label="patient")
    Path("empty").mkdir()
    cells = [
        new_markdown_cell("# Title"),
        new_code_cell(PARAMETERS, metadata={"tags": ["parameters"]}),
    ]
    cells += [*map(new_code_cell, CELLS[:2]), new_markdown_cell("## Fit\n\nWords.")]
    cells += [new_code_cell(FIT, id="fit"), *map(new_code_cell, CELLS[3:])]
    spec = {"name": "python3", "language": "python", "display_name": "Python"}
    notebook = new_notebook(cells=cells, metadata={"kernelspec": spec})
    nbformat.write(notebook, f"{CHAPTER}.ipynb")
    execute_cell(f"import os; os.chdir({os.fspath(tmp_path)!r})")
    execute_cell(f"os.environ['JPY_SESSION_NAME'] = '{CHAPTER}.ipynb'")
    assert [execute_cell(source)[1] for source in (PARAMETERS, *CELLS)] == [""] * 6
    return execute_cell


def read_published_files():
    return {path.name: path.read_bytes() for path in Path("results", CHAPTER).iterdir()}


def test_kernel_run_writes_same_report_as_cli_and_shows_its_path(run_cell):
    before = read_published_files()
    html, _ = run_cell(FINISH)
    assert html.index("old caution") < html.index("fitted to first")
    assert str(Path("results", CHAPTER).resolve()) in html
    assert not Path("results/earlier").exists()
    assert pd.read_csv(f"results/{CHAPTER}/claims.csv").iloc[0, :2].tolist() == [
        "holds",
        rf"[A \[claim\]](../notebooks/{CHAPTER}.ipynb#claim-a-claim-first)",
    ]
    assert b'id="claim-a-claim-first"' in before["report.html"]
    assert b"<p>Words.</p>" in before["report.html"]
    assert main(["run", f"{CHAPTER}.ipynb", "--no-book", "-p", "output_dir", "results"]) == 0
    assert read_published_files()["report.html"] == before["report.html"]


@pytest.mark.parametrize(
    ("cohort", "cells"),
    [
        ("missing", CELLS),
        ("empty", CELLS),
        ("empty", [START, LOAD, "", SAVE, FINISH]),
        ("tiny", CELLS),
        ("second", [START, FINISH]),
        ("second", [START, LOAD, FINISH]),
        ("second", [START, LOAD, SAVE, FINISH]),
        ("second", CELLS[1:]),
    ],
)
def test_failed_run_saves_no_stale_results_and_keeps_published_run(run_cell, cohort, cells):
    before = read_published_files()
    run_cell(PARAMETERS.replace("first", cohort))
    errors = [run_cell(source)[1] for source in cells]
    assert "nothing was saved" in errors[-1]
    assert read_published_files() == before
    assert not list(Path("results").glob("unfinished/*/model"))

    sources = (PARAMETERS.replace("first", "second"), *CELLS)
    assert [run_cell(source)[1] for source in sources] == [""] * 6
    assert read_published_files()["model"] == b"second"
    assert b"fitted to first" not in read_published_files()["report.html"]


def test_failed_reload_invalidates_previous_data(run_cell):
    before = read_published_files()
    Path("first/rna.csv").write_text("")
    errors = [run_cell(source)[1] for source in CELLS[1:]]
    assert all(errors)
    assert len(errors[0].splitlines()) < 5
    assert read_published_files() == before


def test_rerun_cell_replaces_its_report_blocks(run_cell):
    assert "ZeroDivisionError" in run_cell("1 / 0")[1]  # an extra cell does not end the run
    assert run_cell(FIT.replace("old caution", "new caution"), cell_id="fit")[1] == ""
    assert "nothing was saved" in run_cell(FINISH)[1]  # the cell between them is now stale
    assert run_cell(SAVE)[1] == run_cell(FINISH)[1] == ""
    report = read_published_files()["report.html"].decode()
    assert (report.count("old caution"), report.count("new caution")) == (0, 2)
    assert report.rindex("new caution") < report.index("<td>P5</td>")
    assert read_published_files()["model"] == b"first"


def test_missing_cohort_raises_one_line_error_with_absolute_path(run_cell):
    run_cell(PARAMETERS.replace("first", "missing"))
    (line,) = run_cell(START)[1].splitlines()
    assert f"There is no folder or file {Path('missing').absolute()}" in line


@pytest.mark.parametrize("source", [PARAMETERS.replace("cohort", "cohrot"), 'cohrot = "second"'])
def test_misspelt_parameter_does_not_rerun_previous_cohort(run_cell, source):
    before = read_published_files()
    run_cell(source)
    errors = [run_cell(source)[1] for source in CELLS]
    assert "unknown parameter 'cohrot'" in errors[0]
    assert "nothing was saved" in errors[-1]
    assert read_published_files() == before


def test_parameters_cell_accepts_helper_variables(run_cell):
    run_cell('prefix = "sec"\n' + PARAMETERS.replace('"first"', 'prefix + "ond"'))
    assert [run_cell(source)[1] for source in CELLS] == [""] * 5
    assert read_published_files()["model"] == b"second"


def test_partial_run_is_saved_on_request_without_stale_variables(run_cell):
    for source in (PARAMETERS.replace("first", "second"), START, LOAD):
        run_cell(source)
    assert "lacks 2 cells" in run_cell("run.finish(partial=False)")[1]
    assert "nothing was saved" in run_cell(SAVE)[1]
    assert run_cell(FIT)[1] == run_cell("run.finish(partial=True)")[1] == ""
    assert "model" not in read_published_files()
    assert b"fitted to second" in read_published_files()["report.html"]
