"""Per-patient checks: swapped samples, outliers, rare classes and no usable omic."""

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import CMGL, Cohort, load_cohort
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.data.splits import split_first_fold
from cmgl_utils.models.conformal import compute_cutoff_table, get_cutoffs


@pytest.fixture(scope="module")
def breast():
    train, test = split_first_fold(load_cohort("tcga-brca"), seed=3)
    return CMGL().fit(train), train, test


def swap_samples(cohort, omic="mrna"):
    table = cohort.omics[omic]
    permuted = table.set_axis(np.roll(table.index, 1))
    return Cohort(cohort.omics | {omic: permuted}, cohort.labels).subset(cohort.patients)


def test_in_distribution_patients_are_rarely_flagged(breast):
    model, _, test = breast
    calls = model.calls(test)
    assert (calls["unfamiliar"] | calls["omics_disagree"]).mean() < 0.09
    assert "checks not made" not in calls


def test_swapped_sample_is_outvoted_by_two_omics(breast):
    model, _, test = breast
    calls = model.calls(swap_samples(test))
    detected = calls[calls["distrusted omics"] == "mrna"]
    assert len(detected) > 0.85 * len(test)
    assert detected[["omics_disagree", "in_doubt"]].all(axis=None)
    assert (detected["confidence in mrna"] == 0).all()
    expected = model.predict(test.only(["mirna", "methylation"]))
    assert detected["subtype"].equals(expected[detected.index])


@pytest.mark.slow
def test_swap_detection_tolerates_swaps_in_training(breast):
    _, train, test = breast
    mrna = train.omics["mrna"]
    permuted = dict(zip(mrna.index[::15], np.roll(mrna.index[::15], 1), strict=True))
    model = CMGL().fit(Cohort(train.omics | {"mrna": mrna.rename(permuted)}, train.labels))
    assert model.calls(swap_samples(test))["omics_disagree"].mean() > 0.7


def test_two_disagreeing_omics_are_flagged_but_not_distrusted(breast):
    model, _, test = breast
    calls = model.calls(swap_samples(test.only(["mrna", "mirna"])))
    assert calls["omics_disagree"].mean() > 0.7
    assert calls.loc[calls["omics_disagree"], "in_doubt"].all()
    assert (calls["distrusted omics"] == "").mean() > 0.97


def test_independent_omics_rarely_disagree():
    noise = simulate_cohort(500, {"a": 100, "b": 50, "c": 50}, signal=0)
    calls = CMGL().fit(noise.subset(noise.patients[:200])).calls(noise.subset(noise.patients[200:]))
    assert calls["omics_disagree"].mean() < 0.01
    assert calls["unfamiliar"].mean() < 0.09


def test_flags_do_not_depend_on_batch(breast):
    model, _, test = breast
    mixed = Cohort(test.omics | {"mrna": swap_samples(test).omics["mrna"][::2]})
    individual = pd.concat(model.calls(mixed.subset([patient])) for patient in mixed.patients[:12])
    pd.testing.assert_frame_equal(individual, model.calls(mixed)[:12], atol=1e-5)


def test_unseen_class_is_unfamiliar(breast):
    _, train, test = breast
    model = CMGL().fit(train.subset(train.patients[train.labels != "Basal-like"]))
    calls = model.calls(test)[test.labels == "Basal-like"]
    assert calls["unfamiliar"].mean() > 0.55
    assert calls.loc[calls["unfamiliar"], "prediction set"].str.endswith("none of these").all()


def test_shifted_cohort_is_rejected_and_single_patients_are_flagged(breast):
    model, _, test = breast
    mrna = test.omics["mrna"]
    shifted = Cohort({"mrna": mrna + mrna.std() * np.random.default_rng(0).normal(0, 1, 6000)})
    with pytest.raises(ValueError, match=r"are unfamiliar.*cmgl run 12"):
        model.calls(shifted)
    assert model.calls(shifted.subset(shifted.patients[:3]))["unfamiliar"].all()


def test_only_patients_without_usable_omic_are_not_called(breast):
    model, _, test = breast
    mrna = test.omics["mrna"][:20].copy()
    noise = np.random.default_rng(0).standard_normal(6000)
    mrna.iloc[0] = (mrna.mean() + mrna.std() * noise).astype(np.float32)
    cohort = Cohort({"mrna": mrna.drop(mrna.index[1]), "other": mrna.iloc[:5, :30]})
    calls = model.calls(cohort).loc[mrna.index]
    assert calls["subtype"].isna().tolist() == [True, True] + [False] * 18
    assert calls["reason"][:2].str.startswith("not called").all()
    assert calls["in_doubt"][:2].all()
    assert (calls.filter(like="confidence in")[:2] == 0).all(axis=None)
    assert set(model.explain(cohort, top=1)["patient"]) == set(mrna.index[2:])
    assert model.explain(cohort.subset(mrna.index[:1]), by="subtype").empty


def split_with_rare_class(count, stride):
    cohort = simulate_cohort(2 * count, n_classes=2, signal=0.5)
    rare = cohort.patients[cohort.labels == "class 1"]
    cohort = cohort.subset(cohort.patients.difference(rare[np.arange(count) % stride > 0]))
    return cohort.subset(cohort.patients[:400]), cohort.subset(cohort.patients[400:])


def test_prediction_sets_cover_rare_class():
    train, test = split_with_rare_class(2000, 15)
    sets = CMGL().fit(train).predict_set(test)
    assert sets.loc[test.labels == "class 1", "class 1"].mean() > 0.8


def test_class_too_small_to_calibrate_is_in_every_set():
    train, test = split_with_rare_class(600, 80)
    calls = CMGL().fit(train).calls(test)
    assert calls["prediction set"].str.contains("class 1").all()
    assert calls["reason"].str.contains(r"too few training patients.*class 1").mean() > 0.9


def test_cutoffs_match_manual_calculation():
    scores = np.append(np.arange(1, 20) / 20, [0.6, 0.7])
    y = np.repeat([0, 1], [19, 2])
    table = compute_cutoff_table(np.column_stack([scores, scores]), y, by_class=True)
    assert get_cutoffs(table, 0.9).tolist() == [2 / 20, 0]
    assert get_cutoffs(table, 0.6).tolist() == [8 / 20, 0.6]
