"""Explicit column roles override the heuristics, for every kind of source."""

import shutil

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import Cohort, load_cohort

IDS = pd.Index([f"P{n}" for n in range(24)], name="patient")
OMIC = pd.DataFrame(np.random.default_rng(0).normal(size=(24, 12)).round(3), IDS).add_prefix("g")
LABELS = pd.Series(list("AB") * 12, IDS, name="label")
COLUMNS = pd.DataFrame(
    {
        "freezer": list("xyz") * 8,
        "plate": [1, 2, 3, 4] * 6,
        "family": np.repeat(["f1", "f2", "f3"], 8),
        "os_time": np.arange(1, 25),
        "os_event": [0, 1, 1] * 8,
    },
    IDS,
)
ROLES = {
    "batch_column": "freezer",
    "group_column": "family",
    "exclude_columns": ["g3"],
    "time_unit": "years",
}


@pytest.mark.parametrize("layout", ["frame", "clinical", "labels", "columns", "rows", "zip"])
def test_roles_apply_in_every_layout(layout, tmp_path):
    combined = OMIC.join(COLUMNS).join(LABELS)
    source = tmp_path / "mrna.csv"
    (combined.T if layout == "rows" else combined).to_csv(source)
    if layout in ("clinical", "labels", "zip"):
        source = tmp_path / "cohort"
        source.mkdir()
        OMIC.to_csv(source / "mrna.csv")
        tables = {"labels": LABELS, "clinical": COLUMNS}
        if layout == "labels":
            tables = {"labels": COLUMNS.assign(histology=LABELS).drop(columns="os_event")}
            tables["clinical"] = COLUMNS["os_event"]
        for name, table in tables.items():
            table.to_csv(source / f"{name}.csv")
    if layout == "zip":
        source = shutil.make_archive(source, "zip", source)
    if layout == "frame":
        cohort = Cohort({"mrna": OMIC.join(COLUMNS)}, LABELS, **ROLES)
    else:
        cohort = load_cohort(source, **ROLES)
    assert list(cohort.omics["mrna"]) == list(OMIC.columns.drop("g3"))
    assert cohort.labels.tolist() == LABELS.tolist()
    assert cohort.batches.to_dict("list") == {"freezer": COLUMNS["freezer"].tolist()}
    assert cohort.clinical["group"].tolist() == COLUMNS["family"].tolist()
    np.testing.assert_allclose(cohort.clinical["g3"], OMIC["g3"], rtol=1e-6)
    np.testing.assert_allclose(cohort.clinical["os_time"], COLUMNS["os_time"] * 365.25)


def test_roles_apply_to_catalogue_cohort():
    original = load_cohort("tcga-acc")
    gene = original.omics["mrna"].columns[0]
    cohort = load_cohort("tcga-acc", batch_column="stage", exclude_columns=gene)
    assert gene in cohort.clinical
    assert gene not in cohort.omics["mrna"]
    assert cohort.batch_columns == ("stage",)
    assert cohort.labels.equals(original.labels)
    assert cohort.clinical["os_time"].equals(original.clinical["os_time"])


@pytest.mark.parametrize("parameter", ["batch_column", "group_column", "exclude_columns"])
def test_unknown_column_error_lists_candidates(parameter):
    with pytest.raises(ValueError, match=rf"{parameter}='freezr' matches no column.*\['freezer'"):
        Cohort({"mrna": OMIC}, clinical=COLUMNS, **{parameter: "freezr"})


def test_unknown_time_unit_is_rejected():
    with pytest.raises(ValueError, match="time_unit must be one of"):
        Cohort({"mrna": OMIC}, time_unit="hours")


def test_exact_name_takes_precedence_over_gene_symbol():
    omic = OMIC.rename(columns={"g0": "SET"})
    cohort = Cohort({"mrna": omic}, clinical=COLUMNS.assign(set=LABELS), batch_column="set")
    assert "SET" in cohort.omics["mrna"]
    assert cohort.batch_columns == ("set",)


@pytest.mark.parametrize("file_name", ["clinical.csv", "mrna.csv"])
def test_label_column_is_not_a_batch(file_name, tmp_path):
    OMIC.to_csv(tmp_path / "mrna.csv")
    table = OMIC if file_name == "mrna.csv" else COLUMNS[["family"]]
    table.assign(site=LABELS, plate=COLUMNS["plate"]).to_csv(tmp_path / file_name)
    cohort = load_cohort(tmp_path, label="site")
    assert (cohort.classes, cohort.batch_columns) == (["A", "B"], ("plate",))


def test_annotation_column_can_be_excluded(tmp_path):
    OMIC.T.rename_axis("gene").assign(qc2=0.5).to_csv(tmp_path / "mrna.csv")
    assert list(load_cohort(tmp_path, exclude_columns=["qc2"]).patients) == list(IDS)
