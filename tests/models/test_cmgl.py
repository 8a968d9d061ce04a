import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

from cmgl_utils import CMGL, Cohort, load_cohort
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.exceptions import IncompleteWarning
from cmgl_utils.models.recipe import PAPER, PLUS, PORTABLE, Pooled

RECIPES = {"paper": replace(PAPER.capped(4), ks=(7,)), "plus": PLUS, "portable": PORTABLE}


@pytest.fixture(scope="module")
def training(parts):
    return parts[0].subset(parts[0].patients[:100])


@pytest.fixture(scope="module")
def defaults(training):
    return {name: CMGL(recipe).fit(training) for name, recipe in RECIPES.items()}


def test_model_is_accurate_and_returns_labelled_tables(model, parts):
    test = parts[1]
    assert model.score(test) > 0.9
    assert model.predict(test).index.equals(test.patients)
    assert list(model.predict_proba(test)) == test.classes
    assert list(model.confidence(test)) == list(test.omics)
    assert model.transform(test).shape == (len(test), 64)
    np.testing.assert_allclose(model.confidence(test).sum(axis=1), 1, atol=1e-6)


def test_outputs_do_not_depend_on_batch(model, parts):
    test = parts[1]
    assert all(links.nnz for links in model.inspect(test).output.links)
    for method in (model.predict_proba, model.transform, model.confidence):
        individual = pd.concat(method(test.subset([patient])) for patient in test.patients[:12])
        np.testing.assert_allclose(individual, method(test)[:12], atol=2e-5)


def test_predictions_ignore_test_labels(model, parts):
    test = parts[1]
    mislabelled = Cohort(test.omics, test.labels[::-1].set_axis(test.patients))
    pd.testing.assert_frame_equal(
        model.predict_proba(mislabelled), model.predict_proba(Cohort(test.omics))
    )


@pytest.mark.parametrize("name", ["paper", "plus"])
def test_stage2_does_not_change_confidence(name, parts, training, defaults):
    changes = {"paper": {"graph": "union", "dropout": 0.1}, "plus": {"prior": False}}
    other = replace(RECIPES[name], **changes[name])
    first, second = defaults[name], CMGL(other).fit(training)
    assert first.confidence(parts[1]).equals(second.confidence(parts[1]))
    assert not first.transform(parts[1]).equals(second.transform(parts[1]))


def test_joint_training_changes_confidence(parts):
    joint = replace(RECIPES["paper"], confidence="joint")
    first, second = (CMGL(replace(joint, class_weight=w)).fit(parts[0]) for w in (0.0, 30.0))
    assert not first.confidence(parts[1]).equals(second.confidence(parts[1]))


@pytest.mark.parametrize("name", RECIPES)
def test_fit_is_reproducible_and_preserves_global_rng(name, parts, training):
    model, state = CMGL(RECIPES[name], random_state=3), torch.get_rng_state()
    fits = (model, clone(model), clone(model).set_params(random_state=4))
    first, repeated, other = (fit.fit(training).predict_proba(parts[1]) for fit in fits)
    assert first.equals(repeated)
    assert not first.equals(other)
    assert torch.equal(state, torch.get_rng_state())


def test_paper_recipe_selects_best_k_and_largest_on_ties(paper):
    best = paper.history_.query("stage == 2").groupby("k")["validation"].max()
    assert list(best.index) == [7, 15]
    assert paper.ks_ == (best.index[best == best.max()].max(),)


VARIANTS = [
    ("paper", {"confidence": "uniform"}),
    ("paper", {"confidence": "joint"}),
    ("paper", {"attention": False}),
    ("paper", {"graph": "union"}),
    ("paper", {"graph": "none"}),
    ("paper", {"self_loops": False}),
    ("paper", {"contrast_weight": 0}),
    ("paper", {"omics": ("mirna",)}),
    ("paper", {"measure": (("mirna", "rbf-similarity"),)}),
    ("plus", {"stage1": Pooled(out_of_fold=False)}),
    ("plus", {"stage1": Pooled(weighting=False)}),
    ("plus", {"stage1": Pooled(balanced=False)}),
    ("plus", {"stage1": Pooled(typicality=False)}),
    ("plus", {"prior": False}),
]


@pytest.mark.parametrize(("name", "change"), VARIANTS, ids=str)
def test_ablation_changes_outputs_and_round_trips(
    name, change, parts, training, defaults, tmp_path
):
    variant, default = CMGL(replace(RECIPES[name], **change)).fit(training), defaults[name]
    outputs = [
        pd.concat([m.predict_proba(parts[1]), m.transform(parts[1])]) for m in (variant, default)
    ]
    assert not outputs[0].equals(outputs[1])
    variant.save(tmp_path / "model")
    assert CMGL.load(tmp_path / "model").transform(parts[1]).equals(variant.transform(parts[1]))


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize(
    ("patients", "omics", "classes"),
    [(4, {"a": 1}, 2), (30, dict.fromkeys("abcdef", 12), 2), (64, {"a": 300, "b": 3}, 32)],
)
@pytest.mark.filterwarnings("ignore:The training a was centred")
def test_fit_accepts_any_omic_and_class_count(name, patients, omics, classes):
    cohort = simulate_cohort(patients, omics, classes)
    probabilities = CMGL(RECIPES[name]).fit(cohort).predict_proba(cohort)
    assert probabilities.shape == (patients, classes)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("name", RECIPES)
def test_fit_accepts_constant_and_empty_features(name):
    cohort = simulate_cohort(40)
    mrna = cohort.omics["mrna"].assign(flat=0.1, blank=np.nan)
    cohort = Cohort({"mrna": mrna, "flat": mrna[["flat"]]}, cohort.labels)
    assert np.isfinite(CMGL(RECIPES[name]).fit(cohort).predict_proba(cohort)).all(axis=None)


def test_predict_preserves_integer_labels(parts):
    codes = parts[0].labels.str[-1].astype(int)
    assert CMGL(RECIPES["plus"]).fit(Cohort(parts[0].omics, codes)).predict(parts[1]).dtype == int


def test_paper_recipe_warns_of_mean_imputation(paper, parts):
    with pytest.warns(IncompleteWarning, match="60 patients lack one.*training mean"):
        paper.predict(Cohort({"mrna": parts[1].omics["mrna"]}))


def test_fit_accepts_counts_absent_omics_and_unlabelled_patients():
    cohort = load_cohort("tcga-acc")
    confidence = CMGL().fit(cohort).confidence(cohort)
    assert not (confidence > 0)[~cohort.presence].any(axis=None)
    assert (confidence > 0)[cohort.presence].mean(axis=None) > 0.97


def test_invalid_input_raises_descriptive_error(parts, plus):
    train = parts[0]
    with pytest.raises(NotFittedError):
        CMGL().predict(train)
    for model, cohort, message in [
        (CMGL("best"), train, "Unknown recipe"),
        (CMGL(device="tpu"), train, "Unknown device"),
        (CMGL(), Cohort(train.omics), "no labels"),
        (CMGL(), Cohort(train.omics, train.labels.str[:5]), "only one class"),
        (
            CMGL(),
            Cohort(train.omics, train.labels.mask(train.patients == "P00000", "x")),
            "'x' has 1",
        ),
        (CMGL(), train.omics["mrna"], "takes a Cohort"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(cohort)
    with pytest.raises(ValueError, match="coverage"):
        plus.predict_set(train, coverage=90)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
@pytest.mark.parametrize("recipe", [PLUS, replace(PLUS, prior=False), PAPER.capped(50)])
def test_gpu_model_predicts_equally_on_cpu(recipe, parts, tmp_path):
    model = CMGL(recipe, device="cuda").fit(parts[0])
    model.save(tmp_path / "model")
    on_cpu = CMGL.load(tmp_path / "model", device="cpu").predict_proba(parts[1])
    np.testing.assert_allclose(model.predict_proba(parts[1]), on_cpu, atol=1e-3)
    assert model.score(parts[1]) > 0.9
    assert len(model.explain(parts[1], top=1)) == len(parts[1])


def test_score_accepts_single_class_cohort(parts, plus):
    one_class = parts[1].subset(parts[1].patients[parts[1].labels == "class 0"])
    assert plus.score(one_class) == (plus.predict(one_class) == "class 0").mean() > 0.8


def test_cmgl_is_scikit_learn_classifier():
    assert is_classifier(CMGL())


@pytest.mark.parametrize("random_state", [np.random.RandomState(0), -1, "seed", 0.5])
def test_invalid_random_state_error_names_parameter(parts, random_state):
    with pytest.raises(ValueError, match="random_state"):
        CMGL(random_state=random_state).fit(parts[0])


@pytest.mark.parametrize(("umask", "expected_mode"), [(0o022, 0o644), (0o077, 0o600)])
def test_saved_file_mode_follows_umask(plus, tmp_path, umask, expected_mode):
    previous_umask = os.umask(umask)
    try:
        plus.save(tmp_path / "model.cmgl")
    finally:
        os.umask(previous_umask)
    assert (tmp_path / "model.cmgl").stat().st_mode & 0o777 == expected_mode
