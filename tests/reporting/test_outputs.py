"""Runs that write to the same output directory."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from cmgl_utils.reporting.outputs import Outputs

CHAPTER = "10_your_cohort"
MAIN = "from cmgl_utils.cli import main; raise SystemExit(main())"
CODE = f"""
import time
from pathlib import Path
import pandas as pd
from cmgl_utils import Cohort
from cmgl_utils.reporting.chapter import Chapter

run = Chapter("{CHAPTER}", label=label, output_dir=output_dir)
run.record_cohorts([label], [Cohort({{"rna": pd.DataFrame({{"gene": [0.5, 1.7]}}, ["a", "b"])}})])
run.outputs.get_path("model").write_text(label)
run.show_text("results of " + label)
run.finish()
Path(label).touch()
for _ in range(600):  # until both runs have finished their work
    if Path("first").exists() and Path("second").exists():
        break
    time.sleep(0.1)
"""


def list_run_directories(root):
    return [root / CHAPTER, *root.glob("earlier/*")]


def test_concurrent_publishing_preserves_every_run(tmp_path):
    def publish_run(number):
        outputs = Outputs(tmp_path, CHAPTER)
        for name in ("model", "table"):
            outputs.get_path(name).write_text(str(number))
        outputs.publish_run()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(publish_run, range(100)))
    contents = [
        [int(path.read_text()) for path in run.iterdir()] for run in list_run_directories(tmp_path)
    ]
    assert sorted(contents) == [[number, number] for number in range(100)]


def test_republishing_includes_no_files_of_another_run(tmp_path):
    first, second = Outputs(tmp_path, CHAPTER), Outputs(tmp_path, CHAPTER)
    first.get_path("model").write_text("first")
    first.publish_run()
    for name in ("model", "survival"):
        second.get_path(name).write_text("second")
    second.publish_run()
    first.get_path("table").write_text("first")
    first.publish_run()
    latest = {path.name: path.read_text() for path in (tmp_path / CHAPTER).iterdir()}
    assert latest == {"model": "first", "table": "first"}


@pytest.mark.slow
def test_concurrent_commands_each_keep_report_notebook_and_model(tmp_path):
    parameters = new_code_cell("label = None\noutput_dir = None", metadata={"tags": ["parameters"]})
    cells = [new_markdown_cell("# Title"), parameters, new_code_cell(CODE)]
    kernel = {"name": "python3", "language": "python", "display_name": "Python"}
    notebook = tmp_path / f"{CHAPTER}.ipynb"
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), notebook)
    command = [sys.executable, "-c", MAIN, "run", notebook, "--no-book", "-p", "label"]
    processes = [subprocess.Popen([*command, name], cwd=tmp_path) for name in ("first", "second")]
    assert [process.wait() for process in processes] == [0, 0]

    directories = {
        (run / "model").read_text(): run
        for run in list_run_directories(tmp_path / "_build" / "results")
    }
    assert set(directories) == {"first", "second"}
    for label, directory in directories.items():
        for name in ("report.html", notebook.name):
            assert f"results of {label}" in (directory / name).read_text(encoding="utf-8")


def test_new_or_failed_run_preserves_earlier_results(tmp_path):
    for content, is_published in (("first", True), ("second", True), ("failed", False)):
        outputs = Outputs(tmp_path, "chapter")
        outputs.get_path("model").write_text(content)
        if is_published:
            outputs.publish_run()
    assert (tmp_path / "chapter" / "model").read_text() == "second"
    assert [path.read_text() for path in tmp_path.glob("earlier/*/model")] == ["first"]


def test_republishing_keeps_files_that_were_not_rewritten(tmp_path):
    outputs = Outputs(tmp_path, "chapter")
    outputs.get_path("model").write_text("model")
    outputs.publish_run()
    outputs.get_path("table").write_text("table")
    outputs.publish_run()
    assert {path.name for path in (tmp_path / "chapter").iterdir()} == {"model", "table"}
