"""Chapter 13 on a user's directory, and the branches of its report sections."""

import html
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from cmgl_utils import CMGL, Cohort, load_cohort
from cmgl_utils.cli import main
from cmgl_utils.data.simulate import simulate_cohort, simulate_noise
from cmgl_utils.graphs import discover_in_detail
from cmgl_utils.reporting import Chapter, show_training_command

COHORT_DIRECTORY = Path("private data", "my cohort")
OUTPUT_DIRECTORY = Path("my results", "13_few_labels")
GROUP_FILES = {"labels.csv", "markers.csv", "patients.csv"}


@pytest.fixture(autouse=True)
def create_cohort_directory(chapter_directory):
    COHORT_DIRECTORY.mkdir(parents=True)


@pytest.fixture
def shown_texts(monkeypatch):
    texts = []
    monkeypatch.setattr(
        "cmgl_utils.reporting.chapter.display", lambda output: texts.append(strip_tags(output.data))
    )
    return texts


def strip_tags(markup):
    return html.unescape(re.sub("<.*?>", "", markup))


def run_chapter(cohort, *options):
    """Run the chapter on `cohort`, and return each output's text, with the takeaways last."""
    for omic, table in cohort.omics.items():
        table.to_csv(COHORT_DIRECTORY / f"{omic}.csv")
    arguments = ["-p", "cohort", str(COHORT_DIRECTORY), "-p", "output_dir", "my results"]
    assert main(["run", "13", *arguments, *options]) == 0
    cells = nbformat.read(OUTPUT_DIRECTORY / "13_few_labels.ipynb", 4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert {output.output_type for output in outputs} == {"display_data"}
    texts = [strip_tags(output.data.get("text/html", "")) for output in outputs]
    assert not re.search(r"\bnan\b|acro-F1|K-means", " ".join(texts))
    report = (OUTPUT_DIRECTORY / "report.html").read_text(encoding="utf-8")
    assert not re.search("With a few labels|How groups are found|Things to try", report)
    assert not re.search("my results|private data", report)
    assert (OUTPUT_DIRECTORY / "reading_notes.csv").is_file()
    return texts


@pytest.mark.slow
def test_saved_groups_train_a_model_with_the_shown_command():
    cohort = simulate_cohort(60, {"rna": 100, "protein": 60}, 2, signal=4)
    cohort = cohort.with_omics(cohort.omics | {"protein": cohort.omics["protein"][12:]})
    days = np.random.default_rng(0).exponential(np.where(cohort.labels == "class 0", 300, 3000))
    centres = np.arange(60) // 30
    shifts = 3 * np.random.default_rng(1).standard_normal((2, 100))[centres]
    cohort = cohort.with_omics(cohort.omics | {"rna": cohort.omics["rna"] + shifts})
    clinical = pd.DataFrame({"os_time": days, "os_event": 1, "origin": centres}, cohort.patients)
    clinical.to_csv(COHORT_DIRECTORY / "clinical.csv")
    labels = pd.Series(["early", "late"] * 30, cohort.patients, name="label")
    labels.to_csv(COHORT_DIRECTORY / "labels.csv")

    Path("second").mkdir()
    simulate_cohort(60, {"rna": 100}, 1, seed=1).omics["rna"].to_csv("second/rna.csv")

    texts = run_chapter(cohort, "-p", "batch_column", "origin", "-p", "target", "second")
    for expected in (
        "into 2 groups",
        "no valid p-values",
        "differs between the discovered groups",
        "origin from rna",
        "ARI",
        "none replicates in second",
    ):
        assert expected in texts[-1]
    assert GROUP_FILES.issubset(path.name for path in OUTPUT_DIRECTORY.iterdir())
    patients = pd.read_csv(OUTPUT_DIRECTORY / "patients.csv")
    assert (len(patients), patients["stability"].is_monotonic_increasing) == (60, True)
    assert not any("p" in name.split() for name in pd.read_csv(OUTPUT_DIRECTORY / "markers.csv"))

    (command,) = (text.partition("run: ")[2] for text in texts if "To train on them" in text)
    arguments = shlex.split(command)
    assert "origin" in arguments
    shutil.copytree(COHORT_DIRECTORY, "NEW_FOLDER")
    shutil.copy(OUTPUT_DIRECTORY / "labels.csv", "NEW_FOLDER")
    labelled = load_cohort(arguments[arguments.index("cohort") + 1])
    assert labelled.classes == ["group 1", "group 2"]
    assert adjusted_rand_score(cohort.labels, labelled.labels[cohort.patients]) == 1
    assert load_cohort(COHORT_DIRECTORY).classes == ["early", "late"]
    assert main([*arguments[1:], "-p", "budget", "smoke", "-p", "n_jobs", "1"]) == 0
    cautions = CMGL.load("_build/results/10_your_cohort/model.cmgl").about_["cautions"]
    assert "any evidence that the groups are real" in cautions[0]


@pytest.mark.slow
def test_noise_gives_no_groups_no_markers_and_no_labels():
    texts = run_chapter(simulate_noise("unevenly measured", 50))
    assert re.match(r"(Takeaways)?(Caution. )?There are no groups", texts[-1])
    assert GROUP_FILES.isdisjoint(path.name for path in OUTPUT_DIRECTORY.iterdir())


def test_unlabelled_cohort_is_audited_and_confounded_groups_are_rejected():
    studies = simulate_cohort(40, {"rna": 100}, 2, signal=4)
    prefixes = studies.labels.map({"class 0": "LEEDS_", "class 1": "OSLO_"})
    table = studies.omics["rna"].set_axis((prefixes + studies.patients).to_list())
    table.iloc[1] = table.iloc[0]
    texts = run_chapter(Cohort({"rna": table}))
    assert "identical or nearly identical profiles" in texts[-1]
    assert re.match(r"(Takeaways)?(Caution. )?No subtypes can be reported", texts[-1])
    assert "cannot be separated from the sample ID prefix" in texts[-1]
    assert "fall into" not in " ".join(texts)
    assert GROUP_FILES.isdisjoint(path.name for path in OUTPUT_DIRECTORY.iterdir())


def test_headline_cautions_against_requested_groups_without_support(shown_texts):
    cohort, run = simulate_cohort(40, {"rna": 60}, 2, signal=6), Chapter("13_few_labels")
    discovery = discover_in_detail(cohort, 3)
    unstable = replace(discovery, chosen=2, by_number=discovery.by_number.assign(clear=False))
    run.show_section("headline", cohort, unstable)
    assert re.search(
        r"3 groups .* are unstable: they have .* selects 2", *run.get_cautions("groups")
    )
    run.show_section("headline", cohort, replace(discovery, chosen=1))
    assert "3 groups that you asked for are listed" in run.get_cautions("groups")[0]


@pytest.mark.parametrize(
    ("source", "min_size", "expected"),
    [
        ("tcga-acc", 5, "load_cohort('tcga-acc'); cohort.labels = discover(cohort, 2,"),
        ("private data/cohort.zip", 5, "load_cohort('YOUR_COHORT')"),
        (COHORT_DIRECTORY, 3, "-p cohort NEW_FOLDER -p n_folds 3"),
        (COHORT_DIRECTORY, 2, "too small to train on"),
    ],
)
def test_training_command_depends_on_source_and_group_size(shown_texts, source, min_size, expected):
    Path("private data/cohort.zip").touch()
    cohort = simulate_cohort(20)
    groups = pd.Series(np.where(np.arange(20) < min_size, "group 2", "group 1"), cohort.patients)
    show_training_command(Chapter("13_few_labels", cohort=source), cohort, groups)
    assert expected in shown_texts[-1]
    assert "private data" not in shown_texts[-1]


@pytest.mark.parametrize(
    ("difference", "p", "expected"),
    [
        (-0.1, 0.01, "a significant gain (Holm-adjusted p < 0.05):"),
        (0.1, 0.01, "a significant loss (Holm-adjusted p < 0.05):"),
        (-0.1, 0.2, "no significant gain (Holm-adjusted p ≥ 0.05):"),
    ],
)
def test_ablation_effect_names_direction_and_adjustment(shown_texts, difference, p, expected):
    means = pd.Series(0.8, ["cmgl-plus", "labelled only", "stacked"])
    row = {"difference": difference, "low": -0.2, "high": 0.2, "p": p}
    overall = pd.DataFrame(row, ["labelled only", "no graph"])
    Chapter("13_few_labels").show_section("ablation_effects", means, 0.7, overall)
    assert [expected in text for text in shown_texts] == [True, True]
