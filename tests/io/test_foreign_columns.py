"""Covariates, outcomes and batches are removed from an omic, and real features are retained."""

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import Cohort, load_cohort
from cmgl_utils.datasets.gene_sets import load_gene_symbols

RNG = np.random.default_rng(0)
IDS = pd.Index([f"P{n}" for n in range(40)], name="patient")
NOISE = RNG.normal(size=(40, 100))
GENES = sorted(load_gene_symbols())[::150][:100]
METABOLITE_NAMES = [f"{a}{b}ine" for a in "bcdfghlmnt" for b in ("al", "er", "ol", "is", "un")]
OMICS = {
    "log expression": pd.DataFrame(8 + 2 * NOISE, IDS, GENES),
    "log ratios": pd.DataFrame(NOISE / 10, IDS).add_prefix("f"),
    "methylation": pd.DataFrame(1 / (1 + np.exp(NOISE)), IDS).add_prefix("cg000"),
    "counts": pd.DataFrame(np.round(2 ** (6 + 3 * NOISE)), IDS, GENES),
    "mutations": pd.DataFrame((NOISE > 1.5).astype(int), IDS, GENES),
}
METABOLITES = pd.DataFrame(NOISE[:, :50], IDS, METABOLITE_NAMES)
COVARIATES = pd.DataFrame(
    {
        "ttp_months": RNG.uniform(1, 12, 40),
        "death_days_to": RNG.integers(10, 3000, 40),
        "Last Contact (days)": RNG.integers(10, 3000, 40),
        "BMI": RNG.normal(25, 3, 40),
        "purity": RNG.random(40),
        "platelets": RNG.integers(150, 400, 40),
        "ldh": RNG.integers(120, 600, 40),
        "Seq.Batch": np.arange(40) % 3,
    },
    IDS,
)


@pytest.mark.parametrize("kind", [*OMICS, "metabolites"])
def test_covariates_move_to_clinical(kind):
    omic = OMICS.get(kind, METABOLITES)
    cohort = Cohort({"omic": omic.join(COVARIATES)})
    assert list(cohort.omics["omic"]) == list(omic)
    assert set(cohort.clinical) == set(COVARIATES)
    assert cohort.batch_columns == ("Seq.Batch",)
    assert bool(cohort.counts) == (kind == "counts")


@pytest.mark.parametrize(
    ("kind", "name", "values"),
    [
        ("log expression", "XYZ", RNG.uniform(100, 900, 40)),
        ("log expression", "stromal_content", RNG.normal(8, 2, 40)),
        ("log ratios", "Cycles", RNG.integers(1, 4, 40)),
        ("methylation", "Waist", RNG.normal(90, 9, 40)),
        ("counts", "Necrosis", RNG.random(40)),
        ("mutations", "Burden", RNG.integers(20, 90, 40)),
    ],
)
def test_unlisted_column_is_classified_relative_to_its_table(kind, name, values):
    cohort = Cohort({"omic": OMICS[kind].assign(**{name: values})})
    assert list(cohort.clinical) == [name]


@pytest.mark.parametrize(
    "omic",
    [
        OMICS["counts"].assign(ALB=RNG.integers(1e7, 1e8, 40), MALAT1x=RNG.integers(1e7, 1e8, 40)),
        OMICS["log expression"].assign(
            Akt=NOISE[:, 0] + 8,
            KIT=NOISE[:, 1],
            LINC99=[0, 1] * 20,
            unknown=8 + NOISE[:, 2],
            insulin=8 + NOISE[:, 3],
        ),
        OMICS["mutations"].assign(XYZ=0, Fusion=[0, 1] * 20),
        np.exp(NOISE[:, :50]) * METABOLITES.abs().assign(**{METABOLITE_NAMES[0]: 5000}),
        np.exp(OMICS["log ratios"] * 10).assign(glucose=RNG.normal(5000, 9, 40)),
        (METABOLITES.abs() / 100).assign(platelets=RNG.random(40), neutrophils=RNG.random(40)),
        (METABOLITES.iloc[:, :8].abs() * range(1, 9)).join(COVARIATES[["platelets", "ldh"]]),
    ],
    ids=["counts", "proteins", "mutations", "metabolites", "series", "cells", "chemistry"],
)
def test_real_features_are_retained(omic):
    assert list(Cohort({"omic": omic}).omics["omic"]) == list(omic)


@pytest.mark.parametrize("patient_count", [1, 40])
def test_model_features_override_heuristics(patient_count, tmp_path):
    omic = OMICS["log expression"].join(COVARIATES[["ldh", "purity"]])[:patient_count]
    omic.to_csv(tmp_path / "new.csv")
    cohort = load_cohort(tmp_path / "new.csv", features={"mrna": pd.Index([*GENES, "ldh"])})
    assert list(cohort.omics["new"]) == [*GENES, "ldh"]
    assert list(cohort.with_omics(cohort.omics).omics["new"]) == [*GENES, "ldh"]


def test_covariate_rows_move_to_clinical(tmp_path):
    omic = OMICS["log expression"].join(COVARIATES).assign(Sample_Plate=["A", "B"] * 20)
    omic.T.rename_axis("gene").to_csv(tmp_path / "mrna.csv")
    cohort = load_cohort(tmp_path)
    assert list(cohort.omics["mrna"]) == GENES
    assert set(cohort.batch_columns) == {"Seq.Batch", "Sample_Plate"}


@pytest.mark.parametrize("template", ["A0A075B{}H{};P01615", "H{}BQ{}2", "sp|Q{}Y6K{}|NAME_HUMAN"])
def test_laboratory_values_among_uniprot_ids_move_to_clinical(template):
    names = [template.format(*f"{index:02}") for index in range(100)]
    omic = pd.DataFrame(np.exp(11 + NOISE), IDS, names)
    covariates = {
        "MMSE score": RNG.integers(12, 30, 40),
        "Abeta-40 [ng/L]": RNG.uniform(2e4, 9e4, 40),
        "Abeta-42/Abeta-40": RNG.random(40) / 10,
    }
    assert list(Cohort({"omic": omic.assign(**covariates)}).omics["omic"]) == names


def test_unit_suffix_shared_with_features_is_not_clinical():
    omic = OMICS["log expression"].rename(columns={GENES[0]: "TNF-alpha"}).add_suffix(" (pg/mL)")
    assert list(Cohort({"omic": omic}).omics["omic"]) == list(omic)


def test_clinical_word_under_feature_prefix_is_retained():
    omic = OMICS["log expression"].rename(columns={GENES[0]: "AGE_RAGE"}).add_prefix("PATH-NP_")
    cohort = Cohort({"omic": omic.assign(Risk_Score=8 + NOISE[:, 0])})
    assert list(cohort.omics["omic"]) == list(omic)
