"""Training on several studies or batches, and validating across them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

from cmgl_utils import (
    CMGL,
    Cohort,
    concat_cohorts,
    cross_fit,
    cross_validate,
    harmonise,
    load_cohort,
)
from cmgl_utils.data.batch_correction import correct_batches
from cmgl_utils.evaluation.agreement import check_coverage
from cmgl_utils.evaluation.signal import run_signal_test
from cmgl_utils.exceptions import AssumedMixWarning, CentredWarning, IncompleteWarning
from cmgl_utils.io.concat import find_shared_patients
from cmgl_utils.models.conformal import compute_cutoff_table, compute_shifted_cutoff_table
from cmgl_utils.models.tissue import check_tissue

BAYES = {"naive Bayes": GaussianNB()}
FEATURES = [f"f{number}" for number in range(80)]


def simulate_study(seed, sizes=(20, 20, 20), effect=0.8, shift=2.0):
    """Return a study with `sizes` patients per class, and its own feature offsets and slopes."""
    shared, rng = np.random.default_rng(99), np.random.default_rng(seed)
    baselines, means = shared.normal(8, 2, 80), effect * shared.normal(size=(3, 80))
    y = np.repeat(range(3), sizes)
    values = (means[y] + rng.normal(size=(len(y), 80))) * rng.lognormal(0, 0.15 * shift, 80)
    patients = [f"S{seed}N{row}" for row in range(len(y))]
    table = pd.DataFrame(values + baselines + rng.normal(0, shift, 80), patients, FEATURES)
    return Cohort({"mrna": table}, pd.Series(y, patients).map("type{}".format), name=f"s{seed}")


@pytest.fixture(scope="module")
def pooled():
    sizes = [(45, 10, 5), (5, 45, 10), (10, 5, 45)]
    return concat_cohorts([simulate_study(seed, size) for seed, size in enumerate(sizes)])


@pytest.fixture(scope="module")
def model(pooled, tmp_path_factory):
    CMGL().fit(pooled).save(path := tmp_path_factory.mktemp("models") / "model.cmgl")
    return CMGL.load(path)


def test_correction_removes_offsets_and_keeps_class_effects(pooled):
    table, studies = correct_batches(pooled)[0]["mrna"], pooled.clinical["study"]
    class_means = table.groupby(pooled.labels).mean()
    residuals = table - class_means.loc[pooled.labels].to_numpy()
    assert residuals.groupby(studies).mean().abs().mean(axis=None) < 0.1
    ratio = np.sqrt(class_means.var().mean() / residuals.var().mean())
    assert ratio == pytest.approx(0.8, abs=0.12)  # z-scores within each study give under 0.6


def test_studies_of_one_class_each_keep_their_difference():
    sizes = [(30, 0, 0), (30, 0, 0), (0, 30, 0)]
    cohort = concat_cohorts([simulate_study(i, size, shift=0.2) for i, size in enumerate(sizes)])
    tables = (cohort.omics["mrna"], correct_batches(cohort)[0]["mrna"])
    before, after = (table.groupby(cohort.labels).mean().diff().iloc[1] for table in tables)
    np.testing.assert_allclose(after, before, atol=0.3)
    assert CMGL().fit(cohort).score(cohort) > 0.95


@pytest.mark.parametrize("is_counts", [False, True])
@pytest.mark.parametrize("shift", [0.0, 1.0])
def test_batch_is_corrected_only_if_it_has_an_effect(shift, is_counts):
    cohort = concat_cohorts([simulate_study(seed, shift=shift) for seed in range(2)])
    table = cohort.omics["mrna"].mask(np.random.default_rng(0).random((120, 80)) < 0.05)
    clinical = cohort.clinical.rename(columns={"study": "plate"})
    cohort = Cohort({"mrna": 2**table if is_counts else table}, cohort.labels, clinical)
    tables, corrections = correct_batches(cohort)
    assert bool(corrections) == bool(shift)
    logs = np.log2(1 + tables["mrna"]) if is_counts else tables["mrna"]
    assert logs.groupby(clinical["plate"]).mean().diff().abs().mean(axis=None) < 0.25
    assert logs.isna().equals(table.isna())


def test_patient_of_training_study_has_same_call_alone_and_without_the_column(pooled, model):
    expected = model.predict_proba(pooled)
    assert (expected.idxmax(axis=1) == pooled.labels).mean() > 0.95
    for patient in pooled.patients[::60]:
        table = pooled.omics["mrna"].loc[[patient]]
        for clinical in (None, pd.DataFrame({"study": "s1"}, [patient])):
            actual = model.predict_proba(Cohort({"mrna": table}, clinical=clinical))
            np.testing.assert_allclose(actual, expected.loc[[patient]], atol=1e-4)


@pytest.mark.parametrize("reference", ["model", "cohort"])
def test_pooled_model_classifies_new_study(pooled, model, reference):
    new = simulate_study(7)
    harmonised = harmonise(new, model if reference == "model" else pooled, mix="training")
    assert model.score(harmonised) > 0.95
    assert check_coverage(new.labels, model.predict_set(harmonised)).mean() > 0.9
    assert model.about_["held-out studies"] == 3


def test_rejected_estimate_of_very_different_proportions_warns(pooled, monkeypatch):
    monkeypatch.setattr("cmgl_utils.models.label_shift.measure_support", lambda *_: 0.0)
    with pytest.warns(AssumedMixWarning, match=r"nothing confirms .*\(type0 [7-9]\d%"):
        assert harmonise(simulate_study(7, (56, 2, 2), shift=0.3), pooled).mix_source == "assumed"
    assert harmonise(simulate_study(7, shift=0.3), pooled).mix_source == "estimated"


def test_each_study_of_a_new_cohort_is_harmonised_separately(model):
    studies = [simulate_study(7), simulate_study(8), simulate_study(9, (2, 2, 2))]
    with pytest.warns(IncompleteWarning, match="6 patients were left out"):
        together = harmonise(concat_cohorts(studies), model, mix="training")
    expected = model.predict_proba(harmonise(studies[1], model, mix="training"))
    np.testing.assert_allclose(model.predict_proba(together)[60:], expected, atol=1e-4)


@pytest.mark.parametrize("options", [{"panel": 10}, {"recipe": "portable"}])
def test_panel_and_portable_models_train_on_pooled_studies(pooled, options):
    fitted, new = CMGL(**options).fit(pooled), simulate_study(7, shift=0.5)
    inputs = harmonise(new, fitted, mix="training") if fitted.panel else new
    assert (fitted.predict(inputs, check=False) == new.labels).mean() > 0.85


def test_portable_model_of_pooled_studies_accepts_tied_values():
    def simulate_copy_number(seed):
        study = simulate_study(seed, shift=0)
        table = study.omics["mrna"] - study.omics["mrna"].mean()
        table[::3] = table[::3].where(table[::3].abs() > 2, 0)  # genomes with few changes
        return study.replace(omics={"cnv": table})

    with pytest.warns(CentredWarning):
        fitted = CMGL("portable").fit(concat_cohorts(map(simulate_copy_number, range(2))))
    assert fitted.inputs_.transform(simulate_copy_number(7), check=True).present.all()


@pytest.mark.parametrize("column", ["plate", "study"])
def test_minority_class_of_each_batch_is_found_by_a_single_marker(column):
    cohort = simulate_unbalanced_batches(4.0 * (np.arange(600) == 0))
    cohort = Cohort(cohort.omics, cohort.labels, cohort.clinical.set_axis([column], axis=1))
    fitted, new = CMGL().fit(cohort.subset(cohort.patients[:120])), cohort.patients[120:]
    is_correct = fitted.predict(cohort.subset(new)) == cohort.labels[new]
    assert is_correct.groupby([cohort.labels, cohort.clinical[column]]).mean().mean() > 0.85


def test_held_out_study_is_harmonised_without_its_labels():
    sizes = [(20, 20, 20), (15, 15, 15), (4, 4, 4)]
    cohort = concat_cohorts([simulate_study(seed, size) for seed, size in enumerate(sizes)])
    scores = cross_validate(cohort, {"plus": "cmgl-plus", **BAYES}, split_by="study", n_jobs=1)
    assert scores["study"].tolist() == ["s0", "s1", "s2"] * 2
    assert scores["accuracy"].min() > 0.9
    relabelled = cohort.labels.mask(cohort.clinical["study"] == "s0", "type0")
    first, second = (
        cross_fit(c, BAYES, split_by="study", n_jobs=1).fits[0].predictions
        for c in (cohort, cohort.replace(labels=relabelled))
    )
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize("split_by", [None, "study"])
def test_confounded_noise_gives_no_signal(split_by):
    sizes = [(40, 10, 0), (10, 40, 0), (25, 25, 0)]
    cohort = concat_cohorts([simulate_study(i, size, effect=0) for i, size in enumerate(sizes)])
    calls = cross_fit(cohort, n_folds=3, seed=1, split_by=split_by, n_jobs=1).calls
    assert not run_signal_test(calls, cohort).is_significant


def simulate_unbalanced_batches(marker_effect, shift=1.0, batch_count=2):
    """Return 240 patients whose batches alternate between 85% and 15% of one class."""
    rng, batches = np.random.default_rng(1), np.arange(240) % batch_count
    y = rng.random(240) < np.where(batches % 2, 0.85, 0.15)
    values = rng.normal(size=(240, 600)) + rng.normal(0, shift, (batch_count, 600))[batches]
    values += np.outer(y, marker_effect)
    table = pd.DataFrame(values).add_prefix("f").add_prefix("P", axis=0)
    labels = pd.Series(np.where(y, "type1", "type0"), table.index)
    return Cohort({"mrna": table}, labels, pd.DataFrame({"plate": batches}, table.index))


def test_correction_creates_no_class_difference_in_noise():
    cohort = simulate_unbalanced_batches(np.zeros(600))
    table = correct_batches(cohort)[0]["mrna"]
    assert table.groupby(cohort.clinical["plate"]).mean().diff().abs().mean(axis=None) < 0.02
    fitted = CMGL().fit(cohort.subset(cohort.patients[:120]))
    assert fitted.about_["held-out accuracy"] < 0.65
    probabilities = fitted.predict_proba(cohort.subset(cohort.patients[120:]), check=False)
    assert probabilities.max(axis=1).mean() < 0.65


@pytest.mark.parametrize("effect", [2.0 * (np.arange(600) == 0), np.full(600, 0.3)])
def test_correction_keeps_sparse_and_dense_class_effects(effect):
    cohort = simulate_unbalanced_batches(effect)
    table = correct_batches(cohort)[0]["mrna"]
    difference = table.groupby(cohort.labels).mean().diff().iloc[1]
    assert difference @ effect / (effect @ effect) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("panel", [None, 10])
def test_calibration_patients_are_held_out_of_the_correction(panel):
    cohort = simulate_unbalanced_batches(2.0 * (np.arange(600) == 0))
    fitted = CMGL(panel=panel).fit(cohort.subset(cohort.patients[:120]))
    new = cohort.subset(cohort.patients[120:])
    probabilities = fitted.predict_proba(new, check=False)
    accuracy = (probabilities.idxmax(axis=1) == new.labels).mean()
    assert fitted.about_["held-out accuracy"] < accuracy + 0.07
    assert probabilities.max(axis=1).mean() < accuracy + 0.07


def test_tissue_check_accepts_new_patients_of_training_batches():
    cohort = load_cohort("tcga-brca").only("mrna")
    table = cohort.omics["mrna"].iloc[:300, :400]
    batches, rng = np.arange(300) % 6, np.random.default_rng(0)
    table = (table - table.mean()) / table.std() + rng.normal(0, 1.5, (6, 400))[batches]
    clinical = pd.DataFrame({"plate": batches}, table.index)
    cohort = Cohort({"mrna": table - table.mean()}, cohort.labels[table.index], clinical)
    fitted = CMGL().fit(cohort.subset(cohort.patients[:200]))
    result = fitted.inspect(cohort.subset(cohort.patients[200:]))
    assert result.tissue_check is None
    assert result.called.all()


def test_tissue_check_of_portable_model_ignores_study_effects():
    fitted = CMGL("portable").fit(simulate_study(0, shift=0))
    new = concat_cohorts([simulate_study(seed) for seed in range(1, 5)])
    checks = check_tissue(new, fitted.inputs_, fitted.subtypes_, fitted.coexpression_)
    assert checks["mrna"].status == "match"


def test_renormalised_samples_of_another_study_are_found():
    first, second = simulate_study(0, shift=0), simulate_study(1, shift=0)
    assert find_shared_patients(second, first).empty
    copies = first.omics["mrna"][::6].add_prefix("copy of ", axis=0)
    table = pd.concat([second.omics["mrna"], copies])
    second = Cohort({"mrna": 0.7 * table + np.random.default_rng(0).normal(0, 2, 80)})
    assert set(find_shared_patients(second, first)) == set(copies.index)
    groups = concat_cohorts([first, second]).clinical["group"]
    assert groups[copies.index].tolist() == groups[first.patients[::6]].tolist()


def test_shifted_cutoffs_are_lower_and_keep_small_classes_in_every_set():
    y = np.repeat([0, 1, 2], [100, 100, 5])
    logits = 3 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(205, 3))
    probabilities = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    plain = compute_cutoff_table(probabilities, y, by_class=True)[:, 100]
    shifted = compute_shifted_cutoff_table(logits, y)[:, 100]
    assert (shifted[:2] > 0).all() and (shifted[:2] < plain[:2]).all()
    assert shifted[2] == plain[2] == 0
