"""Chapters 10 and 12 on several studies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import CMGL
from cmgl_utils.cli import main
from cmgl_utils.data.simulate import simulate_cohort

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def study_directories(chapter_directory):
    """Write three studies with equal IDs and their own offsets, and a directory that pools them."""
    cohort, rng, tables = (
        simulate_cohort(150, {"mrna": 80, "protein": 60}),
        np.random.default_rng(0),
        {},
    )
    for start, name in enumerate("abc"):
        Path(name).mkdir()
        for omic, table in cohort.omics.items():
            part = table[start::3] + rng.normal(8, 2, table.shape[1])
            part.set_axis([f"S{row}" for row in range(50)]).to_csv(f"{name}/{omic}.csv")
            tables.setdefault(omic, []).append(part)
        cohort.labels[start::3].set_axis([f"S{row}" for row in range(50)]).to_csv(
            f"{name}/labels.csv"
        )
    Path("all").mkdir()
    for omic, parts in tables.items():
        pd.concat(parts).to_csv(f"all/{omic}.csv")
    pd.DataFrame({"label": cohort.labels, "study": list("abc") * 50}).to_csv("all/clinical.csv")


def run_chapter(number, **parameters):
    options = [word for pair in parameters.items() for word in ("-p", *pair)]
    options += ["-p", "output_dir", "results", "-p", "budget", "smoke", "-p", "n_jobs", "1"]
    assert main(["run", str(number), "--no-book", *options]) == 0
    return next(Path("results").glob(f"{number}_*"))


@pytest.mark.parametrize(
    ("parameters", "expected_studies", "training_count"),
    [({"source": "a", "cohort": "b,c"}, ["b", "c"], 50), ({"source": "all"}, list("abc"), 100)],
)
def test_every_study_is_scored_beside_the_baseline(parameters, expected_studies, training_count):
    directory = run_chapter(12, **parameters)
    scores = pd.read_csv(directory / "studies.csv").pivot_table("agreement", "study", "method")
    assert scores.index.tolist() == expected_studies
    assert scores.columns.tolist() == ["CMGL+", "z-score baseline"]
    assert scores.min(axis=None) > 0.7
    assert set(pd.read_csv(directory / "study_checks.csv")["training patients"]) == {training_count}
    assert len(pd.read_csv(directory / "study_calls.csv")) == 50 * len(expected_studies)
    assert pd.read_csv(directory / "studies_forest.csv")["is_pooled"].sum() == 4


def test_chapter_10_holds_out_each_study():
    directory = run_chapter(10, cohort="all")
    accuracies = pd.read_csv(directory / "by_study.csv", index_col=0)["cmgl-plus"]
    assert accuracies.index.tolist() == list("abc")
    assert accuracies.min() > 0.8
    assert CMGL.load(directory / "model.cmgl").about_["held-out studies"] == 3
    assert pd.read_csv(directory / "omic_value.csv").eval("low <= `it adds` <= high").all()


def test_training_patients_are_not_scored():
    directory = run_chapter(12, source="a", cohort="all")
    assert set(pd.read_csv(directory / "studies.csv")["study"]) == {"b", "c"}
    assert len(pd.read_csv(directory / "study_calls.csv")) == 150
    assert "also in the training cohort" in (directory / "report.html").read_text()


def test_pooled_survival_counts_a_shared_patient_once():
    rng = np.random.default_rng(0)
    for name in "bc":
        clinical = pd.read_csv(f"{name}/labels.csv", index_col=0)
        clinical.assign(os_time=rng.integers(100, 3000, 50), os_event=1).to_csv(
            f"{name}/clinical.csv"
        )
        Path(name, "labels.csv").unlink()
    for omic in ("mrna", "protein"):  # c gets ten of the samples of b, with its own offsets
        first, second = (pd.read_csv(f"{name}/{omic}.csv", index_col=0) for name in "bc")
        second[:10] = first[:10] - first.mean() + second.mean()
        second.to_csv(f"c/{omic}.csv")
    directory = run_chapter(12, source="a", cohort="b,c")
    assert pd.read_csv(directory / "survival_tests_pooled.csv")["patients"].tolist() == [90]
