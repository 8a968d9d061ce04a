import numpy as np
import pandas as pd
import pytest

from cmgl_utils import Cohort, cross_fit, load_cohort
from cmgl_utils.data.simulate import NOISE_KINDS, simulate_cohort, simulate_noise
from cmgl_utils.data.splits import encode_groups

COHORT = simulate_cohort(60, {"mrna": 200, "mirna": 60}, 2, signal=0)


def add_replicates(table, noise_scale, copy_count=1, seed=0):
    rng = np.random.default_rng(seed)
    copies = [
        (table + rng.normal(0, noise_scale, table.shape)).add_prefix(f"copy{number}-", axis=0)
        for number in range(copy_count)
    ]
    return pd.concat([table, *copies])


def get_sources(cohort):
    return pd.factorize(cohort.patients.str.replace(r"copy\d+-", "", regex=True))[0]


@pytest.mark.parametrize(
    ("noise_scale", "copy_count"),
    [(0, 1), (0.05, 2), (0.4, 1), (0.2, 5), (1, 1), (0.8, 2), (0.7, 3)],
)
def test_replicates_and_no_other_samples_share_a_group(noise_scale, copy_count):
    cohort = Cohort(
        {o: add_replicates(t, noise_scale, copy_count) for o, t in COHORT.omics.items()}
    )
    np.testing.assert_array_equal(encode_groups(cohort), get_sources(cohort))
    assert "technical replicates" in " ".join(cohort.notes)


def test_replicates_with_random_labels_share_a_fold_and_score_at_chance():
    mrna = add_replicates(COHORT.omics["mrna"], 0.05)
    labels = pd.Series(np.tile(COHORT.labels, 2), mrna.index)
    calls = cross_fit(Cohort({"mrna": mrna}, labels), n_folds=3, seed=1, n_jobs=1).calls
    assert calls.groupby(calls["patient"].str[-6:])["fold"].nunique().max() == 1
    assert calls["correct"].mean() < 0.68


def test_replicates_are_found_across_sequencing_depths_and_missing_values():
    rng = np.random.default_rng(0)
    means = 2 ** (add_replicates(COHORT.omics["mrna"], 0) + 8) * rng.uniform(0.3, 3, (120, 1))
    counts = pd.DataFrame(rng.poisson(means), means.index, means.columns)
    cohort = Cohort({"mrna": counts.mask(rng.random(counts.shape) < 0.03)})
    np.testing.assert_array_equal(encode_groups(cohort), get_sources(cohort))


def test_bucketed_search_finds_replicates_in_large_cohort():
    mrna = simulate_cohort(1000, {"mrna": 80}).omics["mrna"]
    cohort = Cohort({"mrna": add_replicates(mrna, 0.1)})
    assert len(set(zip(encode_groups(cohort), get_sources(cohort), strict=True))) < 1020
    assert len(set(encode_groups(cohort))) >= 1000


def test_noisy_replicate_sets_of_different_sizes_exclude_unreplicated_samples():
    mrna = COHORT.omics["mrna"]
    parts = add_replicates(mrna[:30], 0.7, 1), add_replicates(mrna[30:50], 0.7, 2, seed=1)
    cohort = Cohort({"mrna": pd.concat([*parts, mrna[50:]])})
    np.testing.assert_array_equal(encode_groups(cohort), get_sources(cohort))


@pytest.mark.parametrize("kind", NOISE_KINDS)
def test_cohort_without_replicates_has_no_replicate_design(kind):
    for patient_count in (16, 40):
        assert "group" not in simulate_noise(kind, patient_count).clinical


@pytest.mark.parametrize("class_size", [2, 3, 4])
def test_small_classes_that_share_only_marker_features_are_not_grouped(class_size):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20 * class_size, 2000))
    values[:, :300] += rng.normal(0, 3, (20, 300)).repeat(class_size, axis=0)
    table = pd.DataFrame(values).add_prefix("P", axis=0).add_prefix("gene")
    assert "group" not in Cohort({"mrna": table}).clinical


@pytest.mark.parametrize(
    ("template", "stem_size", "expected_group_count"),
    [
        ("M{stem:02}_rep{number}", 3, 20),
        ("M{stem}Rep{number}", 2, 30),
        ("replicate {number} M{stem}", 2, 30),
        ("M{stem}_rep{number}_liver", 2, 30),
        ("M{stem}_biorep1_techrep{number}", 2, 30),
        ("S{stem}-techrep.{number}", 12, 5),
        ("condition{stem}_rep{number}", 20, 60),
        ("M{stem}_bio_rep{number}", 2, 60),
        ("M{stem}_biorep{number}", 2, 60),
        ("site{stem}_prep{number}", 2, 60),
    ],
)
def test_ids_with_a_replicate_number_are_grouped_by_stem(template, stem_size, expected_group_count):
    ids = [template.format(stem=row // stem_size, number=row % stem_size + 1) for row in range(60)]
    groups = encode_groups(Cohort({"mrna": COHORT.omics["mrna"].set_axis(ids)}))
    np.testing.assert_array_equal(groups, np.arange(60) // (60 // expected_group_count))


@pytest.mark.parametrize(
    ("ids", "expected_group_count"),
    [
        ([f"{name}_rep{number}" for name in ("WT", "KO", "OE") for number in (1, 2, 3)], 9),
        ([*(f"M{number}" for number in range(12)), "M3_rep2", "M4-rep"], 12),
    ],
)
def test_stems_are_grouped_only_if_the_cohort_has_many(ids, expected_group_count):
    cohort = Cohort({"mrna": COHORT.omics["mrna"][: len(ids)].set_axis(ids)})
    assert len(set(encode_groups(cohort))) == expected_group_count


def test_existing_groups_are_preserved_and_extended_by_replicates():
    mrna = pd.concat([COHORT.omics["mrna"], COHORT.omics["mrna"][:1].add_prefix("copy-", axis=0)])
    donors = pd.DataFrame({"donor": [f"D{row // 2}" for row in range(61)]}, mrna.index)
    groups = Cohort({"mrna": mrna}, clinical=donors).clinical["group"]
    assert groups.tolist() == [*donors["donor"][:60], "D0"]


def test_similar_profile_is_not_a_replicate_if_another_omic_differs():
    mrna, mirna = (table.copy() for table in COHORT.omics.values())
    mirna.iloc[1] = (mirna.iloc[0] + np.random.default_rng(0).normal(0, 0.3, 60)).astype("float32")
    assert "group" in Cohort({"mirna": mirna}).clinical
    assert "group" not in Cohort({"mrna": mrna, "mirna": mirna}).clinical


def test_sparse_profiles_that_agree_by_chance_are_not_grouped():
    rng = np.random.default_rng(0)
    mutations = rng.random((300, 80)) < rng.uniform(0.002, 0.1, 80)
    arms = rng.choice([-1, 0, 1], (300, 12), p=[0.04, 0.92, 0.04]).repeat(40, axis=1)
    log_ratios = 0.5 * arms + rng.normal(0, 0.03, arms.shape)
    for values in (mutations, arms, log_ratios, arms * rng.uniform(0.3, 0.6, (300, 1))):
        table = pd.DataFrame(values, dtype=float).add_prefix("P", axis=0).add_prefix("gene")
        assert "group" not in Cohort({"omic": table}).clinical


@pytest.mark.parametrize("name", ["tcga-acc", "tcga-brca"])
def test_distinct_real_patients_are_not_grouped_in_any_omic(name):
    for omic, table in load_cohort(name).omics.items():
        assert "group" not in Cohort({omic: table}).clinical, omic
