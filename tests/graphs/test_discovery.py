import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from cmgl_utils import Cohort, discover
from cmgl_utils.data.simulate import NOISE_KINDS, simulate_cohort, simulate_noise
from cmgl_utils.exceptions import CmglError
from cmgl_utils.graphs import discovery, profiles
from cmgl_utils.graphs.confounding import find_confounders
from cmgl_utils.graphs.discovery import discover_in_detail
from cmgl_utils.graphs.measures import MEASURES
from cmgl_utils.graphs.profiles import Profiles
from cmgl_utils.graphs.separation import THRESHOLDS, compute_simplex_score
from cmgl_utils.graphs.stability import compute_jaccard, select_group_count

CLUSTERED = simulate_cohort(100, signal=3)


def compute_ari(cohort, groups):
    return adjusted_rand_score(cohort.labels, groups[cohort.patients])


def drop_omics(cohort):
    """Remove the first omic from a third of the patients, and the second from another third."""
    (first, a), (second, b) = cohort.omics.items()
    third = len(cohort) // 3
    return cohort.with_omics({first: a[third:], second: b[:-third]})


def add_batch_effects(cohort, **columns):
    """Shift every feature by a random amount per level of each column, and record the columns."""
    rng, omics = np.random.default_rng(0), dict(cohort.omics)
    for levels in columns.values():
        codes = pd.factorize(pd.Series(levels), use_na_sentinel=False)[0]
        for omic, table in omics.items():
            omics[omic] = table + 2 * rng.standard_normal((codes.max() + 1, table.shape[1]))[codes]
    return Cohort(omics, cohort.labels, pd.DataFrame(columns, cohort.patients))


@pytest.mark.parametrize("measure", MEASURES)
def test_discover_recovers_simulated_groups_and_numbers_them_by_size(measure):
    groups = discover(CLUSTERED, 3, measure=measure)
    assert groups.index.equals(CLUSTERED.patients)
    assert compute_ari(CLUSTERED, groups) > 0.9
    assert groups.value_counts()[["group 1", "group 2", "group 3"]].is_monotonic_decreasing


@pytest.mark.parametrize("count", [2, 4, pytest.param(6, marks=pytest.mark.slow)])
def test_discover_selects_simulated_group_count(count):
    cohort = simulate_cohort(40 * count, n_classes=count, signal=3, seed=count)
    assert discover(cohort).nunique() == count


def test_discover_in_detail_matches_discover_without_labels():
    result = discover_in_detail(Cohort(CLUSTERED.omics))
    pd.testing.assert_series_equal(result.groups, discover(CLUSTERED, result.chosen))
    assert result.by_number.index.tolist() == [2, 3, 4, 5, 6, 7]
    assert list(result.by_number) == ["stability", "noise", "gain", "z", "weight", "clear"]
    assert result.by_number["weight"].idxmax() == result.chosen == 3
    assert result.separation["passed"].all()
    assert result.confounders.empty


def test_patient_stability_is_lowest_between_centroids():
    cohort = simulate_cohort(80, {"rna": 200}, 2, signal=6)
    table = cohort.omics["rna"]
    centroids = table.groupby(cohort.labels).mean().to_numpy()
    blends = pd.DataFrame(np.linspace(*centroids, 21), columns=table.columns).add_prefix(
        "mix", axis=0
    )
    result = discover_in_detail(Cohort({"rna": pd.concat([table, blends])}), 2)
    assert result.stability.idxmin() in blends.index[5:-5]
    assert result.stability[cohort.patients].mean() > 0.9


@pytest.mark.parametrize("kind", NOISE_KINDS)
def test_discover_returns_single_group_for_noise(kind):
    for seed, size in enumerate((30, 60, 100, 200)):
        with pytest.warns(UserWarning, match="no groups were found"):
            groups = discover(simulate_noise(kind, size, seed), random_state=seed)
        assert set(groups) == {"group 1"}


def test_discover_does_not_cluster_replicates():
    rng, noise = np.random.default_rng(0), simulate_noise("independent", 25).omics["mrna"]
    table = pd.concat(noise.add_suffix(f"-{copy}", axis=0) for copy in range(4))
    group_ids = pd.DataFrame({"group": table.index.str[:-2]}, table.index)
    cohort = Cohort({"mrna": table + 0.1 * rng.standard_normal(table.shape)}, clinical=group_ids)
    with pytest.warns(UserWarning, match="no groups were found"):
        assert discover(cohort).nunique() == 1


@pytest.mark.parametrize("measure", ["cosine-similarity", "rbf-similarity"])
@pytest.mark.parametrize("count", [2, 3, 5])
def test_groups_are_independent_of_missingness_pattern(count, measure):
    cohort = drop_omics(simulate_cohort(240, signal=0))
    pattern = cohort.presence.dot([1, 2])
    assert adjusted_rand_score(pattern, discover(cohort, count, measure=measure)) < 0.1


def test_discover_assigns_patients_with_missing_omics():
    cohort = drop_omics(simulate_cohort(180, {"a": 150, "b": 150}, signal=3))
    assert compute_ari(cohort, discover(cohort)) > 0.9


def test_sample_null_preserves_mean_and_covariance():
    observed = Profiles.from_cohort(drop_omics(simulate_cohort(200, n_classes=2, signal=6)))
    null = observed.sample_null(np.random.default_rng(0))
    for rows in observed.list_patterns():
        before, after = observed.values[rows], null.values[rows]
        np.testing.assert_allclose(after.T @ after, before.T @ before, atol=1e-8)
        np.testing.assert_allclose(after.mean(axis=0), before.mean(axis=0), atol=1e-8)
        assert np.abs(after - before).max() > 1


def test_jaccard_index_compares_every_pair_of_groups():
    jaccard = compute_jaccard([np.array([0, 0, 1, 1]), np.array([1, 1, 1, 0])], 2)
    np.testing.assert_allclose(jaccard[0, :, 1], [[0, 2 / 3], [1 / 2, 1 / 4]])


@pytest.mark.parametrize(
    ("stability", "expected"), [([1, 0.85, 1, 0.75], 4), ([1, 0.7, 0.6, 0.5], 2), ([1] * 4, 5)]
)
def test_select_group_count_prefers_largest_stable_count(stability, expected):
    assert select_group_count(pd.Series(stability, [2, 3, 4, 5])) == expected


def test_sampling_error_does_not_switch_between_distant_group_counts():
    tied = pd.Series([0.95, 0.6, 0.6, 0.6, 0.72], [2, 3, 4, 5, 6])
    errors = np.random.default_rng(0).uniform(-0.01, 0.01, (100, 5))
    assert {(tied.index * (tied + error) ** 4).idxmax() for error in errors} == {2, 6}
    assert {select_group_count(tied + error) for error in errors} <= {3, 4, 5}


def test_overlapping_groups_pass_simplex_test_for_two_seeds():
    rng = np.random.default_rng(0)
    factors = 3.5 * np.eye(3)[np.arange(150) % 3] + rng.standard_normal((150, 3))
    table = pd.DataFrame(factors @ rng.standard_normal((3, 60)) + rng.standard_normal((150, 60)))
    cohort = Cohort({"mrna": table.add_prefix("gene").add_prefix("P", axis=0)})
    first, second = (discover_in_detail(cohort, random_state=seed) for seed in (1, 2))
    assert first.separation.loc[["density dip", "simplex"], "passed"].tolist() == [False, True]
    assert (first.chosen, second.chosen) == (3, 3)
    assert not first.by_number["stability"].equals(second.by_number["stability"])


def test_two_overlapping_groups_pass_only_mixture_test():
    rng = np.random.default_rng(0)
    factor = 3.5 * (np.arange(300) % 3 == 0) + rng.standard_normal(300)
    values = np.outer(factor, rng.normal(0, 0.3, 60)) + rng.standard_normal((300, 60))
    cohort = Cohort({"mrna": pd.DataFrame(values).add_prefix("gene").add_prefix("P", axis=0)})
    separation = discovery.GroupSearch(cohort, None, "cosine", True, 0).test_separation()
    assert separation.index[separation["passed"]].tolist() == ["mixture"]


@pytest.mark.parametrize("kind", ["lopsided continuum", "log-normal continuum"])
def test_skewed_continua_fail_simplex_test(kind):
    cohorts = (simulate_noise(kind, 90, seed) for seed in range(25))
    scores = [compute_simplex_score(Profiles.from_cohort(c, ranks=False)) for c in cohorts]
    assert max(scores) < THRESHOLDS["simplex"]


BATCH_DESIGNS = {
    "studies": {"study": np.repeat(["a", "b", None], [50, 35, 15])},
    "small plates": {"plate": np.r_[np.arange(96) // 4, 30:34]},
    "crossed": {"study": np.arange(100) // 50, "site": np.arange(100) % 3},
}


@pytest.mark.parametrize("columns", BATCH_DESIGNS.values(), ids=BATCH_DESIGNS)
def test_batch_effects_are_removed_before_clustering(columns):
    assert compute_ari(CLUSTERED, discover(add_batch_effects(CLUSTERED, **columns), 3)) > 0.9
    with pytest.warns(UserWarning, match="no groups were found"):
        discover(add_batch_effects(simulate_noise("correlated", 100), **columns))


def test_discover_warns_of_batch_confounding():
    cohort = add_batch_effects(CLUSTERED, **BATCH_DESIGNS["studies"])
    with pytest.warns(UserWarning, match="cannot be separated from the column 'study'"):
        discover(cohort, 3, remove_batches=False)


def test_find_batch_effects_lists_only_affected_omics():
    cohort = add_batch_effects(CLUSTERED, study=np.arange(100) // 50)
    cohort = cohort.with_omics(cohort.omics | {"mirna": CLUSTERED.omics["mirna"]})
    assert profiles.find_batch_effects(cohort) == {"mrna": ["study"]}


def test_discover_ignores_study_specific_features():
    cohort = add_batch_effects(simulate_cohort(100, {"mrna": 300}, signal=3), study=[0, 1] * 50)
    table = cohort.omics["mrna"].copy()
    table.iloc[::2, 30:160], table.iloc[1::2, 160:290] = np.nan, np.nan
    assert compute_ari(cohort, discover(cohort.with_omics({"mrna": table}), 3)) > 0.9


@pytest.mark.parametrize(
    ("first_id", "second_id", "missing_count", "expected"),
    [
        ("A{}", "B{}", 0, ["the sample ID prefix"]),
        ("X-01-{}", "X-02-{}", 0, ["the sample ID prefix"]),
        ("GSM10{:03}", "GSM57{:03}", 0, ["the sample ID prefix"]),
        ("P{:03}", "P{:03}", 20, ["which features of mrna are missing"]),
        ("P{:03}", "P{:03}", 50, ["which omics were measured"]),
        ("P{:03}", "P{:03}", 0, []),
    ],
)
def test_studies_are_inferred_from_ids_and_missingness(
    first_id, second_id, missing_count, expected
):
    ids = [(first_id if index < 50 else second_id).format(index) for index in range(100)]
    table = CLUSTERED.omics["mirna"].set_axis(ids)
    partial = table.copy()
    partial.iloc[:50, :missing_count] = np.nan
    cohort = Cohort({"mirna": table, "mrna": partial.dropna(how="all")})
    by_study, across_studies = np.arange(100) // 25, np.arange(100) % 4
    assert list(find_confounders(cohort, pd.Series(by_study, ids)).index) == expected
    assert find_confounders(cohort, pd.Series(across_studies, ids)).empty


def test_find_confounders_detects_single_study_group():
    cohort = add_batch_effects(simulate_cohort(300), study=np.arange(300) // 15)
    groups = pd.Series(np.r_[[3] * 15, np.arange(285) % 3], cohort.patients)
    assert list(find_confounders(cohort, groups).index) == ["the column 'study'"]


def test_iterative_solver_matches_dense_solver(monkeypatch):
    expected = Profiles.from_cohort(CLUSTERED).values
    monkeypatch.setattr(profiles, "_MAX_DENSE_RANK", 30)
    actual = Profiles.from_cohort(CLUSTERED).values
    np.testing.assert_allclose(actual @ actual.T, expected @ expected.T, atol=0.01)


def test_discover_assigns_patients_beyond_max_graph_size(monkeypatch):
    monkeypatch.setattr(discovery, "_MAX_GRAPH_SIZE", 100)
    cohort = simulate_cohort(200, signal=3)
    assert compute_ari(cohort, discover(cohort)) > 0.95


def test_degenerate_tables_raise_no_warning():
    cohort = simulate_cohort(100, {"mrna": 300}, signal=3)
    table = cohort.omics["mrna"].copy()
    table.iloc[::3, 20:40], table.iloc[:, 50], table.iloc[:, 51] = np.nan, 7.0, np.nan
    table.iloc[:, 52] *= 1e6
    omics = {"mrna": table, "rare": table.iloc[:3, :5], "constant": table.iloc[:, :4] * 0}
    with warnings.catch_warnings(action="error"):
        assert compute_ari(cohort, discover(Cohort(omics), 3)) > 0.9
        assert discover(Cohort({"one": table.iloc[:, :1]}), 4).nunique() == 4
        assert discover_in_detail(Cohort({"mirna": table[:10]}), 2).groups.nunique() == 2


@pytest.mark.parametrize(
    ("cohort", "options", "message"),
    [
        (CLUSTERED.omics["mrna"], {}, "takes a Cohort, not a DataFrame"),
        *[(CLUSTERED, {"n_groups": n}, "whole number from 2") for n in (0, 1, 2.5, "3", True)],
        (CLUSTERED, {"n_groups": 21}, "needs 105 different patients, and it has 100"),
        (CLUSTERED, {"measure": "cosin"}, "Unknown measure"),
        (CLUSTERED, {"random_state": -1}, "random_state must be"),
        (simulate_cohort(19), {}, "choosing the number of groups needs 20"),
        (Cohort({"constant": CLUSTERED.omics["mrna"] * 0}), {}, "no omic varies"),
        (drop_omics(CLUSTERED).only("mrna"), {}, "33 patients, such as 'P00000', have no"),
    ],
)
def test_discover_rejects_invalid_input(cohort, options, message):
    with pytest.raises(CmglError, match=message):
        discover(cohort, **options)


@pytest.mark.slow
def test_discover_recovers_published_subtypes(downloaded):
    cohort = downloaded("tcga-hnsc")
    complete = cohort.subset(cohort.patients[cohort.presence.all(axis=1)])
    assert compute_ari(cohort, discover(cohort, 4)) >= 0.3
    assert compute_ari(complete, discover(complete, 4)) >= 0.3
