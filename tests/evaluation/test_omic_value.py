"""The test of added value finds signal, and nothing in noise or in a confounded design."""

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import MultiOmicsCox, MultiOmicsRegressor, cross_fit
from cmgl_utils.data.simulate_outcomes import simulate_outcomes
from cmgl_utils.evaluation import measure_each_omic, measure_omic_value, pair_with_reference
from cmgl_utils.evaluation.omic_value import make_outcome_strata
from cmgl_utils.exceptions import DataError

MODELS = [MultiOmicsCox("os", ["age", "sex"]), MultiOmicsRegressor("dose", ["age", "sex"])]


def run_fits(cohort, model, seeds=(1, 2)):
    methods = pair_with_reference(model)
    return cross_fit(cohort, methods, 5, list(seeds), keep_models=True, n_jobs=1).fits


def add_batch_effect(cohort):
    """Return `cohort` with a batch that shifts a few features, the hazard and the dose."""
    is_late = pd.Series(np.arange(len(cohort)) % 2, cohort.patients)
    mrna, clinical = cohort.omics["mrna"].copy(), cohort.clinical
    mrna.iloc[:, :3] += 3 * is_late.to_numpy(np.float32)[:, None]
    clinical = clinical.assign(
        batch=is_late.astype(str),
        os_time=clinical["os_time"] / (1 + 5 * is_late),
        dose=clinical["dose"] + 2 * is_late,
    )
    omics = cohort.omics | {"mrna": mrna}
    return cohort.replace(omics=omics, clinical=clinical, batch_columns=("batch",))


def test_informative_omic_adds_value_and_is_identified():
    cohort = simulate_outcomes(150)
    noise = simulate_outcomes(150, seed=1).omics["protein"]
    fits = run_fits(cohort.replace(omics=cohort.omics | {"protein": noise}), MODELS[1], [1])
    assert measure_omic_value(fits)["adds_value"]
    losses = measure_each_omic(fits)
    assert losses.loc["mrna", "low"] > 0 and abs(losses.loc["protein", "difference"]) < 0.02


@pytest.mark.parametrize("model", MODELS)
def test_batch_confounded_with_outcome_adds_no_value(model):
    cohort = add_batch_effect(simulate_outcomes(200, omic_effect=0))
    assert not measure_omic_value(run_fits(cohort, model, [1]))["adds_value"]


def test_undeclared_batch_is_named_and_adds_no_value():
    cohort = add_batch_effect(simulate_outcomes(200, omic_effect=0))
    clinical = cohort.clinical.rename(columns={"batch": "trial"})
    fits = run_fits(cohort.replace(clinical=clinical, batch_columns=()), MODELS[1], [1])
    value = measure_omic_value(fits)
    assert value["p"] < 0.05 and not value["adds_value"] and value["confounder"] == "trial"
    assert measure_each_omic(fits).loc["mrna", "low"] < 0


def test_regressor_without_covariates_is_compared_with_chance():
    fits = run_fits(simulate_outcomes(100, {"mrna": 20}), MultiOmicsRegressor("dose"), [1])
    value = measure_omic_value(fits)
    assert value["without omics"] == 0 and value["adds_value"]


def test_batches_are_strata_if_every_patient_has_an_event():
    cohort = add_batch_effect(simulate_outcomes(100, omic_effect=0))
    cohort = cohort.replace(clinical=cohort.clinical.assign(os_event=1))
    assert make_outcome_strata(cohort, MODELS[0].outcome).columns == ("batch",)


def test_reference_below_chance_adds_no_value():
    cohort = simulate_outcomes(100, {"mrna": 10}, omic_effect=0)
    fits = run_fits(cohort, MODELS[1], [1])
    for fit in fits:
        reversed_target = -fit.targets["value"].to_numpy()
        noise = np.random.default_rng(fit.tags["fold"]).normal(size=len(reversed_target))
        fit.record["predictions"][:, 0] = noise if fit.method == "with omics" else reversed_target
    value = measure_omic_value(fits)
    assert value["p"] < 0.05 and not value["adds_value"] and value["is_near_chance"]


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_omics_that_only_reflect_age_add_value_in_at_most_5_percent_of_runs(model):
    cohorts = (simulate_outcomes(120, {"mrna": 40}, omic_effect=0, seed=seed) for seed in range(20))
    assert sum(measure_omic_value(run_fits(c, model))["adds_value"] for c in cohorts) <= 1


def test_too_few_events_in_a_training_fold_names_the_fold():
    cohort = simulate_outcomes(60)
    cohort.clinical["os_event"] = (np.arange(60) < 5).astype(int)
    with pytest.raises(DataError, match="without the test patients of fold 0: too few events"):
        cross_fit(cohort, [MultiOmicsCox("os")], n_jobs=1)
