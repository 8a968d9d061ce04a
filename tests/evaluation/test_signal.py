import numpy as np
import pandas as pd
import pytest

from cmgl_utils import Cohort
from cmgl_utils.data.splits import select_one_per_group
from cmgl_utils.evaluation.signal import run_permutation_test, run_signal_test


def simulate_calls(sizes, effect, seed):
    """Return five-fold nearest-centroid predictions on features with four latent factors."""
    rng, label = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    x = rng.normal(size=(len(label), 100))
    x += 0.5 * rng.normal(size=(len(label), 4)) @ rng.normal(size=(4, 100))
    x += effect * (np.arange(100) // 10 == label[:, None])
    fold, call = np.arange(len(label)) % 5, label.copy()
    for holdout in fold == np.arange(5)[:, None]:
        means = np.array([x[~holdout & (label == c)].mean(axis=0) for c in range(len(sizes))])
        call[holdout] = np.square(x[holdout, None] - means).sum(axis=2).argmin(axis=1)
    return pd.DataFrame({"patient": range(len(label)), "fold": fold, "label": label, "call": call})


def compute_p_value(calls):
    return run_permutation_test(calls, [calls["fold"]])[2]


def run_with_clinical(calls, has_second_omic=True, **clinical):
    """Test `calls` in a cohort with these clinical columns."""
    calls = calls.assign(patient=calls["patient"].map("P{}".format))
    patients = pd.Index(calls["patient"].unique())
    omic = pd.DataFrame({"gene": np.random.default_rng(0).normal(size=len(patients))}, patients)
    omics = {"first": omic, "second": omic[np.broadcast_to(has_second_omic, len(omic))]}
    clinical = pd.DataFrame({name: np.asarray(v) for name, v in clinical.items()}, patients)
    return run_signal_test(
        calls, Cohort(omics, calls.groupby("patient")["label"].first(), clinical)
    )


@pytest.mark.parametrize("sizes", [(10, 10), (30, 30, 30, 30), (90, 10), (60, 20, 10, 5, 5)])
def test_permutation_test_false_positive_rate_is_at_most_5_percent(sizes):
    assert sum(compute_p_value(simulate_calls(sizes, 0, s)) < 0.05 for s in range(100)) <= 5


@pytest.mark.parametrize("sizes", [(10, 10), (10, 10, 10), (25, 5)])
def test_permutation_test_detects_signal_in_small_cohorts(sizes):
    assert all(compute_p_value(simulate_calls(sizes, 3, seed)) < 0.05 for seed in range(5))


def test_majority_class_predictions_score_at_chance():
    calls = simulate_calls((80, 10, 10), 0, 0).assign(call=0)
    assert run_permutation_test(calls, [calls["fold"]]) == pytest.approx((1 / 3, 1 / 3, 1))


def test_predictions_from_missingness_are_not_significant():
    calls = simulate_calls((50, 50), 0, 0)
    is_measured = (calls["label"] == 1) ^ (calls.index % 7 == 0)
    calls["call"] = is_measured.astype(int)
    assert run_with_clinical(calls).is_significant
    assert not run_with_clinical(calls, is_measured).is_significant


@pytest.mark.parametrize("column", ["batch", "study", "Site", "plate_id"])
@pytest.mark.parametrize("crossover", [0, 0.15])
def test_predictions_from_batch_are_confounded(column, crossover):
    calls = simulate_calls((50, 50), 0, 0)
    is_crossed = np.random.default_rng(0).random(100) < crossover
    calls["call"] = batches = (calls["label"] ^ is_crossed).astype(int)
    result = run_with_clinical(calls, **{column: batches.map({0: "x", 1: "y"})})
    assert (result.is_significant, result.is_confounded) == (False, True)
    assert (result.stratified_by, result.comparable_fraction) == (column, float(crossover > 0))
    assert result.unstratified_p_value < 0.01


def test_predictions_from_two_batch_columns_are_confounded():
    rng, calls = np.random.default_rng(0), simulate_calls((150, 150), 0, 0)
    study, plate = (calls["label"] ^ (rng.random(300) < 0.25) for _ in range(2))
    calls["call"] = (study & plate).astype(int)
    result = run_with_clinical(calls, study=study, plate=plate)
    assert result.is_confounded
    assert set(result.stratified_by.split(" and ")) == {"study", "plate"}


def test_signal_within_batches_is_significant():
    rng, calls = np.random.default_rng(0), simulate_calls((50, 50), 3, 0)
    assert run_with_clinical(calls, study=calls["label"] ^ (rng.random(100) < 0.2)).is_significant
    assert run_with_clinical(calls, plate=rng.permutation(100) // 3).is_significant


def test_samples_of_one_group_count_once():
    calls = simulate_calls((10, 10), 0, 0).assign(call=[0] * 7 + [1] * 10 + [0] * 3)
    copies = pd.concat([calls] * 10, ignore_index=True)
    samples = copies.assign(patient=copies.index)
    assert run_with_clinical(samples).is_significant
    result = run_with_clinical(samples, group=copies["patient"])
    assert (result.balanced_accuracy, result.is_significant) == (pytest.approx(0.7), False)
    with pytest.raises(ValueError, match="a patient twice"):
        run_with_clinical(copies)


def test_select_one_per_group_ignores_row_order():
    groups, samples = pd.Series(["x", "x", "x", None, None], list("abcde")), pd.Index([*"abcdef"])
    selected = select_one_per_group(samples, groups)
    assert selected[1:].tolist() == ["d", "e", "f"]
    assert select_one_per_group(samples[::-1], groups).equals(selected[::-1])


@pytest.mark.parametrize(("is_followed", "expected"), [(True, "freezer"), (False, "")])
def test_unrecognised_column_is_named_only_if_it_explains_the_calls(is_followed, expected):
    calls = simulate_calls((60, 60), 3, 0)
    freezer = (calls["label"] + (np.arange(120) % 6 == 0)) % 2
    calls["call"] = freezer if is_followed else calls["label"]
    columns = {"freezer": freezer.map({0: "x", 1: "y"}), "copy": calls["label"]}
    columns["pam50_claudin"] = calls["label"].map({0: "LumA", 1: "LumB"})
    test = run_with_clinical(calls, **columns)
    assert (test.is_significant, test.explained_by) == (True, expected)
