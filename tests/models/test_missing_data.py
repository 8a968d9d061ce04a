"""Small cohorts, missing values and class-dependent missingness."""

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import CMGL, Cohort, cross_validate
from cmgl_utils.data.missingness import balance_missingness
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.models.methods import make_method


def split_cohort(cohort, count):
    return cohort.subset(cohort.patients[:count]), cohort.subset(cohort.patients[count:])


def drop_mirna_by_class(cohort, rates, seed):
    probability = cohort.labels.map(dict(zip(cohort.classes, rates, strict=True)))
    is_measured = np.random.default_rng(seed).random(len(cohort)) < probability
    return Cohort(cohort.omics | {"mirna": cohort.omics["mirna"][is_measured]}, cohort.labels)


@pytest.mark.filterwarnings("ignore:The paper recipe needs every omic")
@pytest.mark.parametrize("rates", [(0.9, 0.1), pytest.param((1, 0), marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["cmgl-plus", "cmgl-paper", "xgboost", "logistic"])
def test_missingness_does_not_leak_labels(name, rates):
    """Predicting from the missingness pattern would score 0.9 and 1."""
    scores = []
    for seed in range(1 if name == "cmgl-paper" else 3):
        noise = simulate_cohort(400, n_classes=2, signal=0, seed=seed)
        train, test = split_cohort(drop_mirna_by_class(noise, rates, seed), 160)
        calls = make_method(name, 15).fit(train).predict_proba(test, check=False).idxmax(axis=1)
        scores.append((calls == test.labels).mean())
    assert np.mean(scores) < 0.62


def test_partly_measured_omic_remains_predictive():
    signal, noise = (simulate_cohort(400, n_classes=2, signal=s) for s in (1.5, 0))
    cohort = Cohort({"mrna": noise.omics["mrna"], "mirna": signal.omics["mirna"]}, signal.labels)
    train, test = split_cohort(cohort, 200)
    assert CMGL().fit(drop_mirna_by_class(train, (0.9, 0.2), 0)).score(test) > 0.85


def test_balance_missingness_resamples_only_excess_absent_profiles():
    y = np.repeat([0, 1], 10)
    present = np.column_stack([np.ones(20, bool), ~np.isin(range(20), [0, 1, *range(10, 17)])])
    sources = balance_missingness(present, y, np.arange(20) != 5, seed=0)
    assert (sources != np.arange(20)[:, None]).sum(axis=0).tolist() == [0, 5]
    assert present[sources[:, 1], 1].reshape(2, 10).sum(axis=1).tolist() == [8, 8]
    assert (sources[:, 1] == 5).sum() == 1


def test_twenty_patients_suffice_for_strong_signal():
    cohort = simulate_cohort(20, {"mrna": 300}, 2, signal=3)
    assert cross_validate(cohort, seed=1, n_jobs=1)["accuracy"].mean() > 0.9


@pytest.mark.parametrize("count", [8, 14, 26])
def test_small_cohort_model_trusts_in_distribution_patients(count):
    cohort = simulate_cohort(count + 60, {"a": 300, "b": 2000}, 2, signal=2)
    train, test = split_cohort(cohort, count)
    model = CMGL().fit(train)
    assert model.score(test) > 0.95
    assert model.inspect(test).distrusted.mean(axis=None) < 0.1


@pytest.mark.parametrize("is_training_incomplete", [True, False])
def test_prediction_with_missing_values_does_not_depend_on_batch(is_training_incomplete):
    cohort = simulate_cohort(130, {"protein": 200})
    table = cohort.omics["protein"]
    missing_rates = np.linspace(0.35, 0.31, 130)[:, None]
    is_missing = np.random.default_rng(0).random(table.shape) < missing_rates
    is_missing[:100] &= is_training_incomplete
    train, test = split_cohort(Cohort({"protein": table.mask(is_missing)}, cohort.labels), 100)
    model = CMGL().fit(train)
    tables = [test.omics["protein"].loc[[patient]] for patient in test.patients[:10]]
    if is_training_incomplete:  # a single patient's file may list only the detected features
        tables += [table.dropna(axis=1) for table in tables]
    individual = pd.concat(model.predict_proba(Cohort({"protein": table})) for table in tables)
    expected = model.predict_proba(test).loc[individual.index]
    np.testing.assert_allclose(individual, expected, atol=1e-5)
