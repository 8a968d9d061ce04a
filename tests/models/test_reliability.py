"""Chance accuracy on noise, coverage in small cohorts, and robustness to a corrupted omic."""

import numpy as np
import pytest

from cmgl_utils import CMGL, Cohort, cross_validate, load_cohort
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.data.splits import make_folds


def test_accuracy_is_at_chance_on_noise():
    noise = simulate_cohort(240, {"a": 1500, "b": 200}, 2, signal=0)
    scores = cross_validate(noise, "cmgl-plus", n_folds=3, seed=1, n_jobs=1)
    assert scores["accuracy"].mean() == pytest.approx(0.5, abs=0.09)


def test_accuracy_is_at_chance_on_permuted_labels():
    cohort = load_cohort("tcga-brca")
    shuffled = cohort.labels.sample(frac=1, random_state=1).set_axis(cohort.patients)
    permuted = Cohort(cohort.omics, shuffled)
    scores = cross_validate(permuted, "cmgl-plus", n_folds=2, seed=1, n_jobs=1)
    assert scores["macro_auc"].mean() == pytest.approx(0.5, abs=0.06)
    assert scores["accuracy"].mean() <= shuffled.value_counts(normalize=True).max() + 0.02


@pytest.mark.parametrize("signal", [0, pytest.param(0.5, marks=pytest.mark.slow)])
def test_sets_reach_coverage_with_thirty_training_patients(signal):
    covered = []
    for seed in range(8):
        cohort = simulate_cohort(230, signal=signal, seed=seed)
        test = cohort.subset(cohort.patients[30:])
        model = CMGL(random_state=seed).fit(cohort.subset(cohort.patients[:30]))
        sets = model.predict_set(test, 0.9)
        covered += [sets.at[patient, label] for patient, label in test.labels.items()]
    assert np.mean(covered) >= 0.87


def test_unsupported_coverage_includes_every_class(model, parts):
    assert model.predict_set(parts[1], coverage=0.999).all(axis=None)
    assert (model.predict_set(parts[1], coverage=0.5).sum(axis=1) == 1).all()


def test_corrupted_omic_loses_confidence_and_accuracy_is_preserved():
    cohort = load_cohort("tcga-brca")
    split = make_folds(cohort, seed=1)[0]
    model = CMGL().fit(cohort.subset(split.train))
    test, rng = cohort.subset(split.test), np.random.default_rng(0)
    mrna = test.omics["mrna"]
    noise = mrna.mean() + mrna.std() * (0 * mrna + rng.standard_normal(mrna.shape))
    half_noise = mrna.copy()
    half_noise[::2] = noise[::2].astype("float32")
    corrupted = {
        "100% noise": noise,
        "half noise": half_noise,
        "features shuffled": 0 * mrna + rng.permuted(mrna.to_numpy(), axis=1),
    }
    cases = {name: test.with_omics(test.omics | {"mrna": x}) for name, x in corrupted.items()}
    cases |= {"intact": test, "without mrna": test.only(["methylation", "mirna"])}
    confidence = {name: model.confidence(case)["mrna"] for name, case in cases.items()}
    assert confidence["intact"].mean() > 0.5
    assert (confidence["without mrna"] == 0).all()
    assert confidence["half noise"][::2].max() < 0.05
    np.testing.assert_allclose(confidence["half noise"][1::2], confidence["intact"][1::2])
    for name in ("100% noise", "features shuffled"):
        assert confidence[name].mean() < 0.05
        assert model.score(cases[name]) >= model.score(cases["without mrna"]) - 0.02 > 0.7


def test_fit_accepts_omic_absent_from_entire_class():
    cohort = simulate_cohort(60)
    mirna = cohort.omics["mirna"]
    omics = cohort.omics | {"mirna": mirna[cohort.labels != "class 0"], "rare": mirna[:2]}
    partial = Cohort(omics, cohort.labels)
    assert CMGL().fit(partial).score(partial) > 0.9


def test_raw_counts_score_as_well_as_log_values():
    cohort = simulate_cohort(150, {"mrna": 300}, signal=0.7)
    rng = np.random.default_rng(0)
    means = 2 ** (cohort.omics["mrna"] + rng.uniform(4, 12, 300))
    counts = means.mul(2 ** rng.normal(0, 1, 150), axis=0).apply(rng.poisson)
    logs, raw = (
        cross_validate(c, "cmgl-plus", n_folds=2, seed=1, n_jobs=1)["accuracy"].mean()
        for c in (cohort, Cohort({"mrna": counts}, cohort.labels))
    )
    assert raw >= logs - 0.04 > 0.8
