"""Chapter 14 on a user's directory."""

import html
import re
import shlex
from contextlib import chdir
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest

from cmgl_utils import CMGL, cross_validate, load_cohort
from cmgl_utils.cli import main
from cmgl_utils.data.simulate import simulate_cohort

RESULTS = Path("my results/14_gene_panel")

pytestmark = pytest.mark.usefixtures("chapter_directory")


def export_cohort(omics, name, labels=None):
    Path(name).mkdir()
    for omic, table in omics.items():
        table.to_csv(f"{name}/{omic}.csv")
    if labels is not None:
        labels.dropna().to_csv(f"{name}/labels.csv")


def run_chapter(size):
    """Run the chapter with a panel of `size`, and return the report's text."""
    parameters = {"cohort": "input", "panel": size, "n_folds": 3, "seed": 1, "budget": "smoke"}
    parameters |= {"n_jobs": 1, "output_dir": RESULTS.parent}
    options = [argument for pair in parameters.items() for argument in ("-p", *map(str, pair))]
    assert main(["run", "14", "--no-book", *options]) == 0
    cells = nbformat.read(RESULTS / "14_gene_panel.ipynb", 4).cells[1:]
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert [output for output in outputs if output.output_type != "display_data"] == []
    text = (RESULTS / "report.html").read_text(encoding="utf-8")
    text = re.sub(r'<(style|script)>.*?</\1>|"data:image[^"]*"', "", text, flags=re.DOTALL)
    assert not re.search(r"\bnan\b|scanb|PAM50|tcga|elimination", text)
    return html.unescape(text)


@pytest.mark.slow
def test_panel_report_matches_estimator_and_its_model_classifies():
    cohort = simulate_cohort(130, {"mrna": 120, "mirna": 40}, signal=1.2)
    mrna, mirna = cohort.omics.values()
    mrna = mrna.assign(twin=mrna["mrna_0"], flat=1.0)
    rng = np.random.default_rng(0)
    mrna = mrna.join(mrna.iloc[:, 1:12].add_prefix("like_") + rng.normal(0, 0.3, (130, 11)))
    omics = {"mrna": mrna.mask(rng.random(mrna.shape) < 0.03), "mirna": mirna.iloc[25:]}
    export_cohort(omics, "input", cohort.labels.iloc[:110])
    text = run_chapter(6)
    assert "finds real signal" in text
    assert "forward selection, to minimise" in text

    model, panel = CMGL.load(RESULTS / "model.cmgl"), pd.read_csv(RESULTS / "panel.csv")
    assert set(panel["feature"]) == {name for names in model.features_.values() for name in names}
    assert panel["share of resamples"].between(0, 1).all()
    assert panel["stand-ins"].str.contains(r"\(0\.9\d, 0\.[89]\d\)").any()
    assert "verdict" not in model.about_

    # One ranking per fold gives what the estimator itself scores.
    expected = cross_validate(load_cohort("input"), {"panel": CMGL(panel=6)}, 3, seed=1, n_jobs=1)
    scores = pd.read_csv(RESULTS / "scores.csv").query("method == 'panel' and size == 6")
    np.testing.assert_allclose(scores["macro_f1"], expected["macro_f1"], atol=1e-3)
    assert model.about_["held-out accuracy"] == pytest.approx(expected["accuracy"].mean(), abs=0.01)

    export_cohort(
        {omic: omics[omic][names][-4:] for omic, names in model.features_.items()},
        RESULTS / "NEW_FOLDER",
    )
    command = shlex.split(re.search(r"cmgl run 11 [^<]+", text).group())
    assert "my results" not in text
    with chdir(RESULTS):
        assert main([*command[1:], "--no-book"]) == 0
    assert len(pd.read_csv(RESULTS.parent / "11_predict/predictions.csv")) == 4


@pytest.mark.parametrize("has_study_effect", [pytest.param(False, marks=pytest.mark.slow), True])
def test_noise_gives_no_panel(has_study_effect):
    cohort = simulate_cohort(60, {"mrna": 1000}, 2, signal=0)
    study = ((cohort.labels == "class 0") ^ (np.arange(60) % 10 == 0)).rename("study")
    export_cohort(
        {"mrna": cohort.omics["mrna"].add(3 * study * has_study_effect, axis=0)},
        "input",
        cohort.labels,
    )
    if has_study_effect:
        study.to_csv("input/clinical.csv")
    text = run_chapter(1)
    assert ("The study alone predicts the label for 90%" in text) == has_study_effect
    assert pd.read_csv(RESULTS / "signal_test.csv")["p_value"].item() > 0.05
    assert "no proven use" in text
    assert not re.search(r"mrna_\d|real signal|bootstrap|stand-in|another laboratory", text)
    assert not (RESULTS / "panel.csv").exists()
    assert "no proven use" in CMGL.load(RESULTS / "model.cmgl").about_["verdict"]


@pytest.mark.slow
def test_undersized_panel_caution_precedes_signal():
    cohort = simulate_cohort(240, {"mrna": 600}, 4, signal=0.6)
    export_cohort(cohort.omics, "input", cohort.labels)
    text = run_chapter(2)
    assert text.index("is significantly worse than all 600") < text.index("finds real signal")
