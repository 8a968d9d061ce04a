from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import CMGL, Cohort, harmonise, load_cohort
from cmgl_utils.data.splits import split_first_fold
from cmgl_utils.exceptions import AssumedMixWarning, CentredWarning
from cmgl_utils.models.recipe import PORTABLE

LUMINAL = ["Luminal A", "Luminal B"]


@pytest.fixture(scope="module")
def breast():
    """A model, its cohort, and other patients on a simulated platform, with their ER status."""
    source = load_cohort("tcga-brca")
    mrna, rng = source.omics["mrna"], np.random.default_rng(0)
    mrna = mrna.loc[:, mrna.columns.str.startswith("ESR1_") | (np.arange(6000) % 4 == 0)]
    train, test = (Cohort({"mrna": mrna[start::2]}, source.labels) for start in (0, 1))
    gains, offsets = rng.lognormal(0, 0.2, mrna.shape[1]), rng.normal(3, 0.5, mrna.shape[1])
    shifted = test.omics["mrna"] * gains * 0.5 + offsets
    status = pd.DataFrame({"ER status": np.where(test.labels.isin(LUMINAL), "Pos", "neg")})
    test = Cohort({"mrna": shifted}, test.labels, status.set_axis(test.patients))
    return CMGL().fit(train), train, test


def standardise_cohort(cohort):
    table = cohort.omics["mrna"]
    return cohort.with_omics({"mrna": (table - table.mean()) / table.std()})


def test_harmonise_matches_reference_names_and_scale(parts):
    reference, mrna = parts[0], parts[1].omics["mrna"]
    external = (1000 + 50 * mrna.iloc[:, ::-1] - 3000).rename(columns=str.upper)
    result = harmonise(Cohort({"mrna": external, "other": mrna}), reference, mix="training").omics
    assert list(result) == ["mrna"]
    assert result["mrna"].rank().equals(mrna.rank())
    np.testing.assert_allclose(result["mrna"].mean(), reference.omics["mrna"].mean(), atol=0.05)
    np.testing.assert_allclose(result["mrna"].std(), reference.omics["mrna"].std(), rtol=0.08)


@pytest.mark.parametrize("is_luminal", [True, False])
def test_estimated_mix_preserves_accuracy_under_label_shift(breast, is_luminal):
    model, train, test = breast
    subset = test.subset(test.patients[test.labels.isin(LUMINAL) == is_luminal])
    baseline_score = model.score(harmonise(test, model).subset(subset.patients))
    assert model.score(harmonise(subset, model)) > baseline_score - 0.06 > 0.7
    assert model.score(harmonise(subset, model, mix="training")) < baseline_score - 0.2
    expected_mix = harmonise(subset, train).mix
    np.testing.assert_allclose(harmonise(subset, model).mix, expected_mix, atol=1e-4)
    assert "training mix" not in harmonise(subset, model).account
    assert "training mix" in harmonise(train, model).account


def test_harmonise_ignores_cohort_labels(breast):
    model, _, test = breast
    unlabelled = harmonise(Cohort(test.omics), model)
    assert unlabelled.omics["mrna"].equals(harmonise(test, model).omics["mrna"])


def test_centred_cohort_warns_and_accepts_mix_or_anchor(breast):
    model, _, test = breast
    subset = standardise_cohort(test.subset(test.patients[~test.labels.isin(LUMINAL)]))
    with pytest.warns(AssumedMixWarning, match="centred within the cohort.*anchor"):
        assumed = harmonise(subset, model)
    given = harmonise(subset, model, mix=subset.labels.str.upper().value_counts())
    anchored = harmonise(subset, model, anchor="er_status")
    assert [c.mix_source for c in (assumed, given, anchored)] == ["assumed", "given", "anchor"]
    assert min(model.score(given), model.score(anchored)) > 0.7 > 0.55 > model.score(assumed)


def test_centred_training_cohort_warns_in_harmonise_and_portable(breast):
    _, train, test = breast
    centred = standardise_cohort(train)
    with pytest.warns(AssumedMixWarning, match="training features were centred"):
        assert CMGL().fit(centred).score(harmonise(test, centred)) > 0.7
    with pytest.warns(CentredWarning):
        portable = CMGL("portable").fit(centred)
    assert portable.calls(test)["unfamiliar"].mean() > 0.5


def test_anchor_column_of_both_cohorts_determines_mix(parts):
    train, test = (
        Cohort(c.omics, c.labels, (c.labels == "class 0").to_frame("marker")) for c in parts
    )
    skewed = test.subset(test.patients[test.labels == "class 0"].union(test.patients[:12]))
    proportion = (skewed.labels == "class 0").mean()
    assert harmonise(skewed, train, anchor="Marker").mix["class 0"] == pytest.approx(proportion)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mix": {"class 9": 1}}, "mix names 'class 9'"),
        ({"mix": {"class 0": -1}}, "none negative"),
        ({"mix": {"class 0": "most"}}, "shares or counts"),
        ({"mix": "trianing"}, "not allowed"),
        ({"anchor": "er_status"}, "no clinical column"),
        ({"anchor": "a", "mix": "training"}, "not both"),
    ],
)
def test_invalid_mix_or_anchor_is_rejected(parts, options, message):
    with pytest.raises(ValueError, match=message):
        harmonise(parts[1], parts[0], **options)


def test_too_few_patients_or_features_are_rejected(parts):
    with pytest.raises(ValueError, match="at least 20, but mrna has 5"):
        harmonise(parts[1].subset(parts[1].patients[:5]), parts[0])
    with pytest.raises(ValueError, match=r"Too little overlap.*'mrna': 30"):
        parts[0].shared_with(Cohort({"mrna": parts[1].omics["mrna"].iloc[:, :30]}))


def test_shared_with_matches_features_across_spellings(parts):
    other = Cohort({"mrna": parts[1].omics["mrna"].iloc[:, 40:].rename(columns=str.upper)})
    shared = parts[0].shared_with(other)
    assert list(shared.omics) == ["mrna"]
    assert shared.omics["mrna"].equals(parts[0].omics["mrna"].iloc[:, 40:])


def test_portable_model_is_invariant_to_units(breast, tmp_path):
    _, train, test = breast
    CMGL("portable").fit(train).save(tmp_path / "model")
    model, table = CMGL.load(tmp_path / "model"), test.omics["mrna"]
    assert model.score(test) > 0.75
    expected = model.calls(test)[:1]
    for units in (2 ** table[:1], 100 * table[:1] - 3000, table[:1].rank(axis=1)):
        pd.testing.assert_frame_equal(model.calls(Cohort({"mrna": units})), expected, atol=1e-3)
    shuffled = 0 * table + np.random.default_rng(0).permuted(table.to_numpy(), axis=1)
    assert model.calls(Cohort({"mrna": shuffled}))["unfamiliar"].all()
    assert model.explain(test, top=3)["z"].abs().median() < 5


def test_portable_model_tolerates_attenuated_baselines(breast):
    _, train, test = breast
    table = test.omics["mrna"]
    attenuated = test.with_omics({"mrna": table - 0.7 * table.mean()})
    robust, plain = (CMGL(replace(PORTABLE, fading=f)).fit(train) for f in (True, False))
    assert robust.score(attenuated) > max(0.75, plain.score(attenuated))


@pytest.mark.slow
def test_models_generalise_to_external_cohort(downloaded):
    target = downloaded("scanb")
    source = split_first_fold(load_cohort("tcga-brca"), seed=1)[0].shared_with(target)
    assert CMGL().fit(source).score(harmonise(target, source)) > 0.8
    assert CMGL("portable").fit(source).score(target) > 0.72
