"""Pooling studies with `concat_cohorts`, or in one directory."""

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import Cohort, load_cohort
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.data.splits import encode_groups, make_grouped_folds
from cmgl_utils.exceptions import DataError, ParameterError
from cmgl_utils.io.concat import concat_cohorts

GENES = [f"GENE-{letter}{number}" for letter in "AB" for number in range(30)]


def make_study(seed, genes=GENES, classes=("Basal", "LumA"), ids="P{}", omic="mrna", **clinical):
    patients = [ids.format(number) for number in range(10, 40)]
    values = np.random.default_rng(seed).normal(8, 1, (30, len(genes)))
    labels = pd.Series(list(classes) * 15, patients) if classes else None
    table = pd.DataFrame(clinical, patients) if clinical else None
    return Cohort({omic: pd.DataFrame(values, patients, genes)}, labels, table, f"study{seed}")


def test_features_classes_and_equal_ids_are_matched():
    first = make_study(1, batch=["1", "2"] * 15, age=60)
    genes = [gene.lower().replace("-", "_") for gene in GENES[:4:-1]]
    second = make_study(2, genes, ("basal-like", "Luminal A"), omic="rna", batch=["1", "2"] * 15)
    pooled = concat_cohorts([first, second, make_study(3, classes=None, ids="Q{}")])
    assert list(pooled.omics["mrna"].columns) == GENES[5:]
    actual = pooled.omics["mrna"].at["study2:P11", "GENE-B7"]
    assert actual == second.omics["rna"].at["P11", "gene_b7"]
    assert pooled.labels.value_counts().to_dict() == {"Basal": 30, "LumA": 30}
    assert pooled.batches.nunique().to_dict() == {"study": 3, "batch": 4}
    assert pooled.clinical.at["Q10", "study"] == "study3"
    assert pooled.clinical["age"].count() == 30
    assert len(set(encode_groups(pooled))) == len(pooled) == 90


def test_absent_omic_is_missing_and_nested_studies_are_kept():
    cohort = simulate_cohort(90, {"mrna": 60, "protein": 20})
    first, second, third = (cohort.subset(cohort.patients[start::3]) for start in range(3))
    pair = concat_cohorts({"a": first.only("mrna"), "b": second})
    pooled = concat_cohorts([pair, third.replace(name="c")])
    counts = pooled.presence.groupby(pooled.clinical["study"])["protein"].sum()
    assert counts.to_dict() == {"a": 0, "b": 30, "c": 30}


@pytest.mark.parametrize(("ids", "seed"), [("TCGA-AA-00{}", 2), ("P{}", 1)])
def test_patient_in_two_studies_is_never_in_training_and_test(ids, seed):
    first = make_study(1, ids=ids)
    studies = {"a": first, "b": make_study(seed, ids=ids), "c": make_study(3, ids="Q{}")}
    pooled = concat_cohorts(studies)
    split = make_grouped_folds(pooled, "study", 5, 0)[0]
    assert split.study == "a"
    assert set(pooled.clinical.loc[split.train, "study"]) == {"c"}


def test_directory_with_study_column_equals_concatenation(tmp_path):
    logs, linear = make_study(1), make_study(2, ids="Q{}")
    linear = linear.with_omics({"mrna": 2 ** linear.omics["mrna"]})
    expected = concat_cohorts([logs, linear])
    pd.concat([logs.omics["mrna"], linear.omics["mrna"]]).to_csv(tmp_path / "mrna.csv")
    expected.clinical.assign(label=expected.labels).to_csv(tmp_path / "clinical.csv")
    actual = load_cohort(tmp_path)
    assert actual.batch_columns == expected.batch_columns == ("study",)
    assert actual.counts == expected.counts == set()
    np.testing.assert_allclose(actual.omics["mrna"], expected.omics["mrna"], rtol=1e-5)
    assert expected.omics["mrna"].max(axis=None) < 20


def test_invalid_studies_are_rejected():
    with pytest.raises(DataError, match="mrna has 5 features in common"):
        concat_cohorts([make_study(1), make_study(2, [*GENES[:5], *(f"X{n}" for n in range(50))])])
    with pytest.raises(DataError, match="shares no omic"):
        concat_cohorts([make_study(1), make_study(2, omic="cnv")])
    for cohorts in ([], make_study(1), ["tcga-acc"]):
        with pytest.raises(ParameterError, match="cohorts must be"):
            concat_cohorts(cohorts)


def test_grouped_folds_keep_levels_together():
    cohort = make_study(1, hospital=[f"H{number // 3}" for number in range(30)])
    splits = make_grouped_folds(cohort, "Hospital", 5, 0)
    assert sorted(np.concatenate([split.test for split in splits])) == sorted(cohort.patients)
    sites = cohort.clinical["hospital"]
    assert not any(set(sites[split.train]) & set(sites[split.test]) for split in splits)
    assert [split.study for split in splits] == [None] * 5
    with pytest.raises(ParameterError, match="not a clinical column"):
        make_grouped_folds(cohort, "study", 5, 0)
