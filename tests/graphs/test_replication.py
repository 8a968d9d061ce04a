import numpy as np
import pandas as pd
import pytest

from cmgl_utils import Cohort, discover
from cmgl_utils.exceptions import DataError
from cmgl_utils.graphs import assess_replication

FEATURES = [f"feature_{index}" for index in range(80)]


def make_cohort(values, prefix, batches=None):
    patients = [f"{prefix}{index}" for index in range(len(values))]
    clinical = None if batches is None else pd.DataFrame({"batch": batches}, patients)
    return Cohort({"mrna": pd.DataFrame(values, patients, FEATURES)}, None, clinical, prefix)


@pytest.fixture(scope="module")
def planted():
    """Return a cohort of three groups, their indices, and a function that draws new profiles."""
    rng = np.random.default_rng(0)
    centres, codes = rng.normal(0, 0.8, (3, 80)), np.arange(120) % 3

    def draw_values(codes):
        return centres[codes] + rng.normal(size=(len(codes), 80))

    cohort = make_cohort(draw_values(codes), "A")
    return cohort, pd.Series(codes, cohort.patients), draw_values


def test_groups_replicate_across_batches_and_proportions(planted):
    cohort, groups, draw_values = planted
    codes, batches = np.repeat([0, 1, 2], [90, 40, 20]), np.arange(150) % 2
    offsets = np.random.default_rng(1).normal(0, 5, (2, 80))
    target = make_cohort(3 * draw_values(codes) + offsets[batches], "B", batches)
    result = assess_replication(cohort, groups, target)
    assert result.table["replicates"].all()
    assert (result.groups == codes).mean() > 0.97


def test_absent_group_does_not_replicate(planted):
    cohort, groups, draw_values = planted
    target = make_cohort(draw_values(np.arange(150) % 2), "B")
    table = assess_replication(cohort, groups, target).table
    assert table["replicates"][[0, 1]].any()
    assert not table["replicates"][2]


def test_batches_that_mimic_the_groups_do_not_replicate_them(planted):
    cohort, groups, draw_values = planted
    batches = np.arange(150) % 3
    target = make_cohort(draw_values(batches), "B", batches)
    assert not assess_replication(cohort, groups, target).table["replicates"].any()


def test_patients_of_the_discovery_cohort_are_excluded(planted):
    cohort, groups, draw_values = planted
    values = cohort.omics["mrna"].to_numpy()
    for copy in (make_cohort(values, "B"), make_cohort(2 * values + 1, "A")):
        with pytest.raises(DataError, match="20 patients who are not in A, got 0"):
            assess_replication(cohort, groups, copy)
    same_ids = make_cohort(draw_values(np.arange(120) % 3), "A")
    assert assess_replication(cohort, groups, same_ids).overlap_count < 10


def test_cut_through_correlated_noise_has_a_signature_and_does_not_replicate():
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(3, 80))
    cohort, target = (
        make_cohort(rng.normal(size=(150, 3)) @ loadings + rng.normal(size=(150, 80)), prefix)
        for prefix in "AB"
    )
    table = assess_replication(cohort, discover(cohort, 3), target).table
    assert (table["signature p"] < 0.01).all()
    assert not table["replicates"].any()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["independent", "correlated", "skewed continuum", "confounded"])
def test_false_replication_rate_is_low(kind):
    rng, batches = np.random.default_rng(1), np.arange(150) % 2
    draw_factors = rng.exponential if kind == "skewed continuum" else rng.normal
    counts = pd.Series(0, ["pass both tests", "replicate"])
    for repeat in range(20):
        loadings = rng.normal(size=(3, 80)) * (kind != "independent")
        offsets = rng.normal(0, 3, (2, 80))[batches] * (kind == "confounded")
        noise = draw_factors(size=(2, 150, 3)) @ loadings + rng.normal(size=(2, 150, 80))
        cohort, target = (
            make_cohort(values + offsets, prefix, batches if kind == "confounded" else None)
            for values, prefix in zip(noise, "AB", strict=True)
        )
        table = assess_replication(cohort, discover(cohort, 2 + repeat % 3), target).table
        counts += [(table["Holm-adjusted p"] < 0.05).any(), table["replicates"].any()]
    assert counts["replicate"] <= 1
    assert counts["pass both tests"] <= 2 or kind == "skewed continuum"
