"""The outputs and results that are stored in the book."""

import re

import nbformat
import pandas as pd
import pytest

from cmgl_utils.reporting.execute import find_chapters
from cmgl_utils.reporting.source import SOURCE


@pytest.mark.parametrize("path", find_chapters([]), ids=lambda path: path.stem)
def test_stored_outputs_are_complete_and_have_no_warnings_or_paths(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert [cell.metadata.get("tags") for cell in cells].count(["parameters"]) == 1
    text = ""
    for cell in cells:
        for output in cell.outputs:
            assert output.output_type == "display_data"
            assert "image/png" not in output.data or output.metadata["image/png"].alt
            text += output.data.get("text/html", "")
    assert "Budget: full" in text
    assert not re.search(r"Warning|/home/|/tmp/|/Users/|site-packages", text)


def test_stored_notebooks_are_under_25_mb():
    assert sum(path.stat().st_size for path in find_chapters([])) < 25e6


@pytest.mark.parametrize(
    "path", sorted(SOURCE.glob("book/results/*/claims.csv")), ids=lambda path: path.parent.name
)
def test_claims_start_with_verdict_and_link_to_chapter(path):
    claims = pd.read_csv(path)
    assert list(claims) == ["Verdict", "Claim", "The paper's figure", "Ours", "Data"]
    assert claims["Claim"].str.fullmatch(r"\[.+\]\(.*#.+\)").all()
    assert claims["Claim"].is_unique
