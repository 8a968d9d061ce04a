import numpy as np
import pandas as pd
import pytest

from cmgl_utils import Cohort, load_cohort
from cmgl_utils.analysis import audit
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.evaluation.confounding import measure_confounding

COHORT = simulate_cohort(90)


def test_tabulate_shapes_counts_missing_values_and_constant_features():
    table = pd.DataFrame({"a": [1, 1], "b": [np.nan, 2], "c": [3, 4], "d": [0, 1]})
    row = audit.tabulate_shapes([Cohort({"m": table})]).iloc[0]
    assert row.tolist() == [2, 4, 12.5, "2", "non-count values"]


def test_find_duplicates_flags_conflicting_labels():
    mrna = COHORT.omics["mrna"].copy()
    first, second = (COHORT.labels.index[COHORT.labels == name][0] for name in COHORT.classes[:2])
    mrna.loc[second] = mrna.loc[first]
    duplicates = audit.find_duplicates(COHORT.with_omics(COHORT.omics | {"mrna": mrna}))
    assert duplicates[["omic", "copies", "labels conflict"]].to_numpy().tolist() == [
        ["mrna", 2, True]
    ]


def measure_batch(batches, labels=COHORT.labels):
    clinical = pd.DataFrame({"batch": np.asarray(batches)}, COHORT.patients)
    return measure_confounding(Cohort(COHORT.omics, labels, clinical)).iloc[0]


def test_batch_is_confounded_only_if_it_predicts_label_above_chance():
    assert measure_batch(COHORT.labels)[["accuracy", "confounded"]].tolist() == [1, True]
    small_batches = measure_batch(np.arange(90) // 3)
    assert small_batches["accuracy"] == pytest.approx(small_batches["permuted accuracy"], abs=0.07)
    assert not small_batches["confounded"]


def test_batch_with_balanced_classes_has_half_accuracy():
    labels = pd.Series(["a"] * 50 + ["a", "b"] * 20, COHORT.patients)
    assert measure_batch(np.arange(90) < 50, labels)["accuracy"] == pytest.approx(70 / 90)


def test_find_possible_swaps_detects_swapped_tcga_samples():
    cohort = load_cohort("tcga-brca")
    swapped_ids = cohort.omics["mrna"].sample(38, random_state=1).index
    mrna = cohort.omics["mrna"].rename(
        index=dict(zip(swapped_ids, np.roll(swapped_ids, 1), strict=True))
    )
    swapped = cohort.with_omics(cohort.omics | {"mrna": mrna})
    flagged = audit.find_possible_swaps(audit.measure_omic_agreement(swapped))["patient"].unique()
    assert swapped_ids.isin(flagged).mean() > 0.6
    assert len(set(flagged) - set(swapped_ids)) < 0.03 * len(cohort)


def test_find_duplicates_ignores_chance_matches_in_mutation_table():
    rng = np.random.default_rng(0)
    values = rng.random((300, 80)) < rng.uniform(0.002, 0.03, 80)
    values[:2] = np.arange(80) < 10
    table = pd.DataFrame(values.astype(int)).rename("P{}".format).add_prefix("gene ")
    assert table.duplicated().sum() > 50
    assert audit.find_duplicates(Cohort({"mutation": table}))["patients"].tolist() == ["P0, P1"]


def test_precomputed_components_give_same_result():
    components = audit.compute_components(COHORT)
    for function in (audit.tabulate_components, audit.measure_omic_agreement):
        pd.testing.assert_frame_equal(function(COHORT, components), function(COHORT))
