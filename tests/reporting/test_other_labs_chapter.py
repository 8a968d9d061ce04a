"""Chapter 12 on a user's directory."""

import html
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from cmgl_utils import CMGL, load_cohort
from cmgl_utils.cli import main
from cmgl_utils.data.simulate import simulate_cohort

RESULTS = Path("results", "12_other_labs")


@pytest.fixture(autouse=True)
def cohort_directory(chapter_directory):
    Path("lab").mkdir()


def run_chapter(*options):
    assert main(["run", "12", "-p", "cohort", "lab", "-p", "output_dir", "results", *options]) == 0
    return read_report(RESULTS)


def read_report(directory):
    page = (directory / "report.html").read_text(encoding="utf-8")
    return html.unescape(re.sub(r"<(script|style).*?</\1>|<.*?>", "", page, flags=re.DOTALL))


@pytest.mark.slow
def test_centred_skewed_cohort_uses_anchor_and_lists_blank_patient(monkeypatch):
    breast = load_cohort("tcga-brca")
    mrna = breast.omics["mrna"][breast.labels == "Basal-like"].iloc[:40, ::20]
    mrna = ((mrna - mrna.mean()) / mrna.std()).set_axis([f"S{n}" for n in range(40)])
    mrna.reindex([*mrna.index, "blank"]).rename_axis("patient").to_csv("lab/mrna.csv")
    clinical = pd.DataFrame({"ER status": "neg", "label": "Basal"}, mrna.index)
    clinical.rename_axis("patient").to_csv("lab/clinical.csv")

    report = run_chapter("-p", "anchor", "er_status")
    for expected in (
        "Do not rely on the portable",
        "were centred",
        "inferred from",
        "patients (blank)",
    ):
        assert expected in report
    assert "External validation" not in report
    calls = pd.read_csv(RESULTS / "calls.csv", index_col=0)
    assert (calls["harmonised: subtype"] == "Basal-like").mean() > 0.7

    command = shlex.split(
        re.search(r"run 11 .*?harmonise true( -p anchor er_status)?", report)[0].replace(
            "NEW_FOLDER", "../../lab"
        )
    )
    monkeypatch.chdir(RESULTS)
    assert main(command) == 0
    predictions = pd.read_csv("../11_predict/predictions.csv", index_col=0)
    assert predictions.at["blank", "reason"].startswith("not called")


@pytest.mark.slow
def test_tissue_mismatch_withholds_calls_in_both_chapters():
    load_cohort("tcga-acc").omics["mrna"].to_csv("lab/adrenal.csv")
    reports = [run_chapter()]
    model = RESULTS / "for_harmonised_cohorts.cmgl"
    options = ["-p", "cohort", "lab", "-p", "output_dir", "results", "-p", "harmonise", "true"]
    assert main(["run", "11", "-p", "model", str(model), *options]) == 0
    reports.append(read_report(Path("results", "11_predict")))
    for report in reports:
        assert re.search(r"Takeaways\s*Caution. No call can be made for lab: the co-expr", report)
        assert "call is “" not in report
    paths = sorted(Path("results").glob("1[12]_*/predictions*.csv"))
    assert len(paths) == 3
    for calls in map(pd.read_csv, paths):
        assert calls[["subtype", "probability"]].isna().all(axis=None)
        assert calls[["in_doubt", "unfamiliar"]].all(axis=None)


@pytest.mark.slow
def test_single_unlabelled_patient_with_entrez_ids_is_called():
    breast = load_cohort("tcga-brca")
    profile = breast.omics["mrna"][breast.labels == "Basal-like"].iloc[0, ::5]
    profile.index = pd.Index(
        profile.index.str.rpartition("_").get_level_values(2), name="entrez_id"
    )
    (2**profile).rename("S1").to_csv("lab/mrna.csv")
    assert re.search("The portable call is [^.]*Basal-like", run_chapter())


@pytest.mark.slow
def test_confounded_source_is_reported_without_paths_or_warnings():
    cohort = simulate_cohort(90, {"mrna": 60, "protein": 60}, 2)
    Path("source").mkdir()
    for omic, table in cohort.omics.items():
        (table[:80] + range(60)).to_csv(f"source/{omic}.csv")
        (table[80:] + range(60)).to_csv(f"lab/{omic}.csv")
    labels = cohort.labels[:80]
    pd.DataFrame({"label": labels, "batch": labels.str[-1]}).to_csv("source/clinical.csv")

    report = run_chapter("-p", "source", str(Path("source").resolve()), "-p", "budget", "smoke")
    expected = "The batch alone predicts the label for 100% of the patients of source"
    assert expected in report
    assert expected in CMGL.load(RESULTS / "model.cmgl").about_["cautions"][0]
    assert str(Path.cwd()) not in report
    assert '"stream"' not in (RESULTS / "12_other_labs.ipynb").read_text(encoding="utf-8")
    assert (RESULTS / "reading_notes.csv").is_file()
    assert (RESULTS / "source_reading_notes.csv").is_file()
