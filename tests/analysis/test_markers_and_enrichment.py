import numpy as np
import pandas as pd
import pytest
from scipy.stats import hypergeom, mannwhitneyu, ttest_ind

from cmgl_utils import load_cohort
from cmgl_utils.analysis.enrichment import find_enriched_sets
from cmgl_utils.analysis.markers import (
    compute_marker_means,
    compute_overlap_p,
    compute_upregulation_p,
    find_upregulated,
    rank_by_effect_size,
    score_signature,
    select_gene_omic,
    select_markers,
    summarise_groups,
)
from cmgl_utils.data.preprocess import standardise_table
from cmgl_utils.data.simulate import simulate_cohort

GENES = [f"G{n}" for n in range(200)]
NOISE_GENERATORS = {
    "skewed": lambda rng, shape: rng.lognormal(0, 1.5, shape),
    "mutations": lambda rng, shape: 1.0 * (rng.random(shape) < 0.03),
    "gains and losses": lambda rng, shape: rng.choice([-1.0, 0, 1], shape, p=[0.02, 0.96, 0.02]),
    "missing": lambda rng, shape: rng.normal(size=shape) + rng.choice([0, np.nan], shape),
}


@pytest.fixture
def library(tmp_path):
    sets = {f"set {n}": [*GENES[10 * n : 10 * n + 10], "UNMEASURED"] for n in range(20)}
    sets["too small to test"] = GENES[:3]
    path = tmp_path / "custom.gmt"
    path.write_text("".join("\t".join([term, "", *genes]) + "\n" for term, genes in sets.items()))
    return path


def find_markers(table, groups, **options):
    return select_markers(find_upregulated(table, groups, **options))


def simulate_modules(seed, upregulated=(), n_patients=60, effect=5):
    """Simulate two groups, with genes that are co-expressed within each set of the library."""
    rng, groups = np.random.default_rng(seed), pd.Series(["a", "b"] * (n_patients // 2))
    values = rng.normal(size=(n_patients, 200)) + rng.normal(size=(n_patients, 20)).repeat(
        10, axis=1
    )
    table = pd.DataFrame(values, columns=GENES)
    table.loc[groups == "a", list(upregulated)] += effect
    return table, groups


def test_effect_size_is_cohens_d():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 5)), columns=list("abcde"))
    groups = pd.Series(["x"] * 15 + ["y"] * 24 + ["singleton"])
    table.loc[:14, "c"] += 2
    t = ttest_ind(table["c"][:15], table["c"][15:]).statistic
    expected_row = ["x", 1, "c", pytest.approx(t * np.sqrt(1 / 15 + 1 / 25), 1e-4)]
    assert find_markers(table, groups).iloc[0, :4].tolist() == expected_row
    ranked = rank_by_effect_size(table, groups, max_rank=2)
    assert ranked.iloc[0].tolist() == expected_row
    assert "singleton" not in set(ranked["group"])


def test_p_matches_rank_sum_test_or_fisher_test_for_sparse_data():
    is_member = np.arange(100) < 10
    dense, sparse = np.r_[np.arange(10) + 85.5, np.arange(90)], 1.0 * (np.arange(100) < 5)
    values = np.vstack([np.column_stack([dense, sparse]), np.full((7, 2), np.nan)])
    p = compute_upregulation_p(values, np.r_[is_member, [True] * 7][:, None], np.zeros(107, int))[0]
    assert p[0] == pytest.approx(2 * mannwhitneyu(dense[:10], dense[10:]).pvalue)
    assert p[1] == pytest.approx(4 * hypergeom.sf(4, 100, 5, 10))


def test_overlap_p_is_tight_upper_bound_on_exact_tail():
    overlap = np.arange(51)
    bound, exact = compute_overlap_p(overlap, 500, 50, 100), hypergeom.sf(overlap - 1, 500, 50, 100)
    assert (bound >= exact * (1 - 1e-9)).all()
    assert bound[exact < 1e-3] == pytest.approx(exact[exact < 1e-3], rel=0.05, abs=0)


@pytest.mark.parametrize("distribution", NOISE_GENERATORS)
@pytest.mark.parametrize(("count", "limit"), [(6, 1), pytest.param(40, 2, marks=pytest.mark.slow)])
def test_noise_has_no_markers(distribution, count, limit):
    rng, groups = np.random.default_rng(0), pd.Series(np.repeat([*"abcd"], [70, 20, 7, 3]))
    tables = (pd.DataFrame(NOISE_GENERATORS[distribution](rng, (100, 300))) for _ in range(count))
    assert sum(not find_markers(table, groups).empty for table in tables) <= limit


def test_markers_and_term_are_detected_with_ten_patients_per_group(library):
    table, groups = simulate_modules(0, GENES[:10], n_patients=20)
    assert set(find_markers(table, groups)["feature"]) == set(GENES[:10])
    assert find_enriched_sets(table, groups, [library])["term"].tolist() == ["set 0"]


def test_samples_of_one_person_count_once(library):
    table, groups = (pd.concat([part] * 5, ignore_index=True) for part in simulate_modules(0))
    person_ids = pd.Series(table.index % 60)
    assert len(find_markers(table, groups))
    assert find_markers(table, groups, person_ids=person_ids).empty
    assert find_enriched_sets(table, groups, [library], person_ids).empty


def test_term_p_is_adjusted_over_all_groups_and_sets(library):
    table, groups = simulate_modules(1, [*GENES[:8], GENES[10]], n_patients=200, effect=8)
    terms = find_enriched_sets(table.rename(columns=str.lower), groups, [library])
    (term,) = terms.to_dict("records")
    assert (term["group"], term["term"], term["overlap"], term["size"]) == ("a", "set 0", 8, 10)
    assert term["p"] == pytest.approx(hypergeom.sf(7, 200, 10, 9), rel=1e-3, abs=0)
    assert term["FDR-adjusted p"] / term["p"] == pytest.approx(2 * 20)


def test_coexpressed_null_sets_are_not_reported(library):
    results = [
        find_enriched_sets(*simulate_modules(seed, GENES[:40]), [library])["term"]
        for seed in range(40)
    ]
    expected_terms = {f"set {n}" for n in range(4)}
    assert sum(set(terms) != expected_terms for terms in results) <= 2


def test_results_are_empty_without_significant_features(library):
    table, groups = simulate_modules(0)
    for labels in (groups, groups[:1], groups[:0]):
        markers = find_markers(table, labels)
        assert markers.columns.tolist() == ["group", "rank", "feature", "effect", "FDR-adjusted p"]
        assert summarise_groups(labels, markers, None)["markers"].isna().all()
        assert compute_marker_means(table, labels, markers).empty
        assert find_enriched_sets(table, labels, [library]).empty


def test_enrichment_rejects_unknown_genes_and_libraries(library):
    table, groups = simulate_modules(0)
    with pytest.raises(ValueError, match="named by gene symbol"):
        find_enriched_sets(table.add_prefix("f"), groups, [library])
    with pytest.raises(ValueError, match="neither a GMT file"):
        find_enriched_sets(table, groups, ["KEGG_2021"])


@pytest.mark.slow
def test_cell_cycle_is_enriched_in_brca_subtypes_but_not_in_permuted_labels():
    cohort = load_cohort("tcga-brca")
    assert (select_gene_omic(cohort), select_gene_omic(simulate_cohort())) == ("mrna", "mrna")
    table, labels, rng = cohort.omics["mrna"], cohort.labels, np.random.default_rng(0)
    results = find_enriched_sets(table, labels, ["go-bp"])
    cycle = results[results["term"].str.startswith("cell cycle process")]
    assert cycle["group"].tolist() == ["Basal-like", "Luminal B"]
    assert (cycle["FDR-adjusted p"] < 1e-8).all()
    permuted = pd.Series(rng.permutation(labels), labels.index)
    assert find_enriched_sets(table, permuted, ["go-bp"]).empty


@pytest.mark.parametrize(
    ("signature_scale", "other_scale"), [(1, 1), (900, 900), (1, 900), (900, -1)]
)
def test_score_signature_standardises_subset_like_full_table(signature_scale, other_scale):
    scales = np.where(np.arange(len(GENES)) < 3, signature_scale, other_scale)
    table = pd.DataFrame(np.random.default_rng(0).lognormal(size=(50, 200)) * scales, columns=GENES)
    expected = standardise_table(table)[GENES[:3]].mean(axis=1)
    np.testing.assert_allclose(score_signature(table, GENES[:3])[0], expected, atol=1e-5)


def test_enrichment_opens_no_connection_and_accepts_numeric_gene_names(tmp_path, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("opened a connection"))
    table, groups = simulate_modules(0, GENES[:10])
    names = [str(number) for number in range(10)] + GENES[10:]
    library = tmp_path / "numeric.gmt"
    library.write_text("\t".join(["numeric", "", *names[:12]]))
    terms = find_enriched_sets(table.set_axis(names, axis=1), groups, [library])
    (term,) = terms.to_dict("records")
    assert (term["term"], term["overlap"]) == ("numeric", 10)


def test_marker_is_listed_only_for_group_with_highest_mean():
    groups = pd.Series(np.repeat([*"abc"], [60, 30, 10]))
    table = pd.DataFrame(
        np.random.default_rng(0).normal(size=(100, 2)), columns=["shared", "specific"]
    )
    table["shared"] += groups.map({"a": 0, "b": 4, "c": 6})
    table["specific"] += 3 * (groups == "b")
    assert "shared" in set(find_upregulated(table, groups).query("group == 'b'")["feature"])
    for markers in (find_markers(table, groups), rank_by_effect_size(table, groups)):
        assert markers[["group", "feature"]].to_numpy().tolist() == [
            ["b", "specific"],
            ["c", "shared"],
        ]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_strata_remove_batch_effects_and_keep_class_effects(library, is_sparse):
    rng, batches = np.random.default_rng(0), pd.Series(np.arange(200) % 2)
    groups = (batches ^ (rng.random(200) < 0.15)).astype(int).map({0: "a", 1: "b"})
    values = rng.normal(size=(200, 200)) + 2 * np.outer(batches, np.arange(200) < 40)
    table = pd.DataFrame(1.0 * (values > 1.5) if is_sparse else values, columns=GENES)
    assert len(find_enriched_sets(table, groups, [library])) == 4
    assert find_markers(table, groups, strata=batches).empty
    assert find_enriched_sets(table, groups, [library], strata=batches).empty
    assert find_markers(table, groups, strata=groups).empty
    table.loc[groups == "a", "G100"] = 1 if is_sparse else table["G100"] + 2
    assert find_markers(table, groups, strata=batches)["feature"].tolist() == ["G100"]
