"""The README and the book's pages agree with the code and the stored results."""

import re

import nbformat
import pandas as pd
import pytest
from pybtex.database import parse_file

import cmgl_utils
from cmgl_utils.reporting.execute import find_chapters
from cmgl_utils.reporting.parameters import Parameters
from cmgl_utils.reporting.source import SOURCE

README = (SOURCE / "README.md").read_text(encoding="utf-8")


def test_every_cited_paper_is_in_bibliography():
    entries = parse_file(SOURCE / "book" / "references.bib", encoding="utf-8").entries.values()
    links = {e.fields.get("url") or f"https://doi.org/{e.fields['doi']}" for e in entries}
    texts = {page.name: page.read_text("utf-8") for page in (SOURCE / "book").glob("*.md")}
    for path in find_chapters([]):
        texts[path.name] = "\n".join(cell.source for cell in nbformat.read(path, 4).cells)
    cited = {
        (name, link.rstrip(".,"))
        for name, text in texts.items()
        for link in re.findall(r"https?://(?:[\w.]*doi|arxiv)\.org/[^\s)>\"]+", text)
    }
    assert cited
    assert sorted(pair for pair in cited if pair[1] not in links) == []


def test_every_parameter_is_documented():
    page = (SOURCE / "book" / "running.md").read_text(encoding="utf-8")
    assert [name for name in Parameters.model_fields if f"`{name}`" not in page] == []


def test_readme_scores_match_stored_results():
    scores = pd.read_csv(SOURCE / "book/results/04_benchmarks/headline.csv")
    means = scores[scores["cohort"].str.contains("development")].mean(numeric_only=True)
    patterns = {
        "cmgl-plus": r"default model, has a mean macro-F1 of (\S+) over",
        "cmgl-paper": r"the paper's recipe has (\S+),",
        "logistic": r"tuned logistic regression (\d\.\d+)",
    }
    actual = {method: re.search(pattern, README)[1] for method, pattern in patterns.items()}
    assert actual == {method: f"{means[method]:.2f}" for method in patterns}


@pytest.mark.slow
def test_readme_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort = cmgl_utils.load_cohort("tcga-brca")  # tuning on all 8,503 features takes 30 s
    narrow = cohort.replace(omics={omic: t.iloc[:, :150] for omic, t in cohort.omics.items()})
    monkeypatch.setattr(cmgl_utils, "load_cohort", {"tcga-brca": narrow}.get)
    namespace = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", README, re.DOTALL)), namespace)
    assert namespace["model"].score(namespace["new"]) > 0.75
