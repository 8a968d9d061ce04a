"""Stage 2 of CMGL+: self-training on unlabelled patients, and the MLP for large cohorts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import CMGL, Cohort
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.models.recipe import PLUS


def split_with_few_labels(cohort, train_count=300, labels_per_class=8):
    train = cohort.subset(cohort.patients[:train_count])
    test = cohort.subset(cohort.patients[train_count:])
    labelled_ids = train.labels.groupby(train.labels).head(labels_per_class).index
    return (
        train.without_labels(train.patients.difference(labelled_ids)),
        train.subset(labelled_ids),
        test,
    )


def test_self_training_improves_accuracy():
    gains = []
    for seed in range(3):
        cohort = simulate_cohort(500, {"a": 300, "b": 300}, signal=0.5, seed=seed)
        partial, labelled, test = split_with_few_labels(cohort)
        gains.append(CMGL().fit(partial).score(test) - CMGL().fit(labelled).score(test))
    assert np.mean(gains) > 0.03


def test_self_training_preserves_accuracy_if_labels_are_independent_of_clusters():
    gains = []
    for seed in range(4):
        table = simulate_cohort(500, {"a": 300}, 2, signal=2, seed=seed).omics["a"]
        labels = pd.Series(np.arange(500) % 2, table.index)
        table.iloc[:, -5:] += 2.5 * labels.to_numpy(np.float32)[:, None]
        partial, labelled, test = split_with_few_labels(
            Cohort({"a": table}, labels), labels_per_class=10
        )
        gains.append(CMGL().fit(partial).score(test) - CMGL().fit(labelled).score(test))
    assert np.mean(gains) > -0.02


def test_self_training_is_not_overconfident_on_noise():
    max_probabilities, is_covered = [], []
    for seed in range(4):
        partial, _, test = split_with_few_labels(
            simulate_cohort(500, signal=0, seed=seed), labels_per_class=12
        )
        result = CMGL().fit(partial).inspect(test, check=False)
        max_probabilities.append(result.probabilities.max(axis=1).mean())
        sets = result.sets()
        is_covered += [sets.at[patient, label] for patient, label in test.labels.items()]
    assert np.mean(max_probabilities) < 0.5
    assert np.mean(is_covered) > 0.85


@pytest.mark.parametrize(
    "change",
    [{"graph": "none"}, {"ks": (3,)}, {"measure": (("mirna", "rbf"),)}, {"correction": False}],
    ids=str,
)
def test_graph_settings_change_self_training_and_round_trip(change, tmp_path):
    partial, _, test = split_with_few_labels(simulate_cohort(330, signal=1.0))
    default, variant = (CMGL(recipe).fit(partial) for recipe in (PLUS, replace(PLUS, **change)))
    assert not default.predict_proba(test).equals(variant.predict_proba(test))
    variant.save(tmp_path / "model")
    assert CMGL.load(tmp_path / "model").calls(test).equals(variant.calls(test))


def test_mlp_is_trained_only_for_nonlinear_labels():
    linear = simulate_cohort(1800, {"a": 12}, 2, signal=1)
    table = linear.omics["a"]
    xor = Cohort(linear.omics, (table["a_5"] * table["a_6"] > 0).astype(int))
    train, test = xor.subset(xor.patients[:1500]), xor.subset(xor.patients[1500:])
    model = CMGL().fit(train)
    assert model.score(test) > 0.85
    assert CMGL(replace(PLUS, correction=False)).fit(train).score(test) < 0.75
    assert model.explain(test, top=1)["feature"].isin(["a_5", "a_6"]).mean() > 0.7
    assert CMGL().fit(linear).history_.empty
