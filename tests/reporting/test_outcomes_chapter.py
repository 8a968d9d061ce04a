"""Chapter 15 on a user's directory, and chapter 11 on its models."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import CMGL, MultiOmicsCox
from cmgl_utils.cli import main
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.data.simulate_outcomes import simulate_outcomes

MODEL = "results/15_outcomes/model.cmgl"

pytestmark = pytest.mark.usefixtures("chapter_directory")


def run_chapter(chapter, **parameters):
    parameters = {"n_jobs": 1, "output_dir": "results"} | parameters
    options = [argument for pair in parameters.items() for argument in ("-p", *map(str, pair))]
    return main(["run", chapter, "--no-book", *options])


def read_report(chapter):
    page = next(Path("results").glob(f"{chapter}_*/report.html")).read_text("utf-8")
    page = re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL)
    return " ".join(html.unescape(page).split())


def export_tables(name, cohort, clinical_columns, omic_columns=()):
    """Write `cohort` to the directory `name`, with `omic_columns` in its mRNA table."""
    Path(name).mkdir()
    for omic, table in cohort.omics.items():
        extra = cohort.clinical[list(omic_columns) if omic == "mrna" else []]
        table.join(extra).to_csv(f"{name}/{omic}.csv")
    cohort.clinical[clinical_columns].to_csv(f"{name}/clinical.csv")


def split_cohort(cohort, count):
    return cohort.subset(cohort.patients[:count]), cohort.subset(cohort.patients[count:])


@pytest.mark.slow
def test_survival_model_is_reported_applied_and_validated():
    training, new = split_cohort(simulate_outcomes(320, omic_effect=1.5), 200)
    columns = ["os_time", "os_event", "age", "sex"]
    export_tables("training", training, columns)
    new.clinical.loc[new.patients[0], "sex"] = "intersex"
    export_tables("new", new, columns)
    assert run_chapter("15", cohort="training", endpoint="os", covariates="age,sex") == 0
    report = read_report("15")
    assert "The omics add to “age” and “sex”" in report and "Schoenfeld" in report
    assert not re.search(r"\bnan\b|Warning|invented|GDSC", report)
    ratios = pd.read_csv("results/15_outcomes/survival.csv", index_col="group")["HR"]
    assert ratios["1: low risk"] == 1 < ratios["2: middle risk"] < ratios["3: high risk"]

    assert run_chapter("11", model=MODEL, cohort="new") == 0
    predictions = pd.read_csv("results/11_predict/predictions.csv", index_col=0)
    assert predictions["risk"].corr(new.clinical["score"]) > 0.9
    report = read_report("11")
    assert "which is better than chance" in report and "intersex" in report
    assert not re.search(r"\bnan\b|Warning|The calls|trained on these patients, so", report)

    export_tables("single", new.subset(new.patients[1:2]), ["age", "sex"])
    assert run_chapter("11", model=MODEL, cohort="single") == 0
    single = pd.read_csv("results/11_predict/predictions.csv", index_col=0)
    assert single["risk"].item() == pytest.approx(predictions["risk"].iloc[1], abs=1e-5)
    assert "not validated" in read_report("11")


@pytest.mark.slow
def test_target_in_omic_table_is_no_feature_and_null_result_is_stated():
    cohort = simulate_outcomes(200, omic_effect=0)
    cohort = cohort.replace(clinical=cohort.clinical.rename(columns={"dose": "ic50"}))
    training, new = split_cohort(cohort, 120)
    export_tables("training", training, ["age", "sex"], ["ic50"])
    export_tables("new", new, ["age", "sex"], ["ic50"])
    assert run_chapter("15", cohort="training", target="ic50") == 0
    assert "There is no evidence that the omics add to “age” and “sex”" in read_report("15")

    assert run_chapter("11", model=MODEL, cohort="new", coverage=0.8, harmonise=True) == 0
    predictions = pd.read_csv("results/11_predict/predictions.csv", index_col=0)
    assert (
        0.6 < new.clinical["ic50"].between(predictions["lower"], predictions["upper"]).mean() < 0.95
    )
    report = read_report("11")
    assert "From the model's training: There is no evidence" in report
    assert "subtypes" not in report.partition("Predicted outcomes")[0]


@pytest.mark.slow
def test_too_few_events_is_reported_without_traceback(capsys):
    cohort = simulate_outcomes(60)
    cohort.clinical["os_event"] = (np.arange(60) < 3).astype(int)
    export_tables("training", cohort, ["os_time", "os_event"])
    assert run_chapter("15", cohort="training") != 0
    assert "too few events" in capsys.readouterr().err


@pytest.mark.slow
def test_calls_in_doubt_only_for_rare_class_are_distinguished():
    cohort = simulate_cohort(300, {"mrna": 40}, 3)
    training, new = split_cohort(cohort, 200)
    surplus = training.patients[training.labels == cohort.classes[0]][8:]
    CMGL().fit(training.subset(training.patients.drop(surplus))).save("model.cmgl")
    export_tables("new", new, [])
    Path("new/clinical.csv").unlink()
    assert run_chapter("11", model="model.cmgl", cohort="new") == 0
    report = read_report("11")
    assert "in doubt only because a rare subtype" in report and "Prediction set" in report
    assert report.count("rare subtype only") > 30


@pytest.mark.slow
def test_batch_effect_is_neither_added_value_nor_validation():
    cohort = simulate_outcomes(300, {"mrna": 40}, omic_effect=0)
    is_late = np.arange(len(cohort)) % 2
    cohort.omics["mrna"].iloc[:, :10] += 3 * is_late.astype(np.float32)[:, None]
    cohort.clinical["dose"] = np.random.default_rng(1).normal(4 * is_late)
    cohort.clinical["trial"] = np.array(["early", "late"])[is_late]
    training, new = split_cohort(cohort, 150)
    export_tables("training", training, ["dose", "trial"])
    export_tables("new", new, ["dose", "trial"])
    assert run_chapter("15", cohort="training", target="dose") == 0
    report = read_report("15")
    assert "There is no evidence" in report and "level of the column “trial”" in report

    assert run_chapter("11", model=MODEL, cohort="new", batch_column="trial") == 0
    assert "Patients are compared within each trial" in read_report("11")
    assert pd.read_csv("results/11_predict/validation.csv")["pearson_r"].item() < 0.5


@pytest.mark.slow
def test_outcome_model_is_applied_to_cohort_that_lacks_an_omic():
    training, new = split_cohort(simulate_outcomes(120), 100)
    MultiOmicsCox("os", "age").fit(training).save("model.cmgl")
    export_tables("new", new, ["age"])
    Path("new/protein.csv").unlink()
    assert run_chapter("11", model="model.cmgl", cohort="new") == 0
    report = read_report("11")
    assert "No patient has the omic “protein”" in report and "not validated" in report
