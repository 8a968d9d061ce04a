"""`MultiOmicsCox`, `MultiOmicsRegressor` and their baselines."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from cmgl_utils import (
    CMGL,
    MultiOmicsCox,
    MultiOmicsRegressor,
    concat_cohorts,
    cross_validate,
    harmonise,
    learn_transfer_scores,
)
from cmgl_utils.baselines.outcomes import ClinicalCox, CovariateCox, ElasticNet, RidgeCox
from cmgl_utils.data.simulate_outcomes import simulate_outcomes
from cmgl_utils.exceptions import (
    DataError,
    DistributionShiftError,
    ExtrapolationWarning,
    IncompleteWarning,
    ModelFileError,
    ParameterError,
)

COVARIATES = ["age", "sex"]
COHORT = simulate_outcomes(803)
TRAINING, NEW = COHORT.subset(COHORT.patients[:203]), COHORT.subset(COHORT.patients[203:])


def assign_columns(cohort, **columns):
    return cohort.replace(clinical=cohort.clinical.assign(**columns))


@pytest.fixture(scope="module")
def cox():
    return MultiOmicsCox("os", COVARIATES).fit(TRAINING)


@pytest.fixture(scope="module")
def regressor():
    return MultiOmicsRegressor("dose", COVARIATES).fit(TRAINING)


@pytest.fixture(params=["cox", "regressor"])
def model(request):
    return request.getfixturevalue(request.param)


def test_prediction_recovers_true_score(model):
    assert model.predict(NEW).corr(NEW.clinical["score"]) > 0.9


def test_survival_is_calibrated_and_monotonic(cox):
    curves = cox.predict_survival(NEW, times=[0, 365, 1826])
    expected = 0.5 ** (np.exp(NEW.clinical["score"]) * 1826 / 1500)
    assert (curves[0] == 1).all() and (curves[365] > curves[1826]).all()
    assert (curves[1826] - expected).abs().mean() < 0.11
    assert curves[1826].mean() == pytest.approx(expected.mean(), abs=0.06)
    with pytest.warns(ExtrapolationWarning):
        cox.predict_survival(NEW, 9000)
    with pytest.raises(ParameterError, match="times"):
        cox.predict_survival(NEW, [-1])


def test_intervals_cover_with_and_without_omics(regressor):
    widths = []
    for cohort in (NEW, NEW.only("protein")):
        interval = regressor.predict_interval(cohort, coverage=0.9)
        assert (
            0.85 < NEW.clinical["dose"].between(interval["lower"], interval["upper"]).mean() < 0.97
        )
        widths.append((interval["upper"] - interval["lower"]).median())
    assert widths[1] > widths[0]


def test_patient_has_same_result_alone_and_in_batch(model):
    alone = [model.predict_outputs(NEW.subset([patient])) for patient in NEW.patients[:3]]
    pd.testing.assert_frame_equal(pd.concat(alone), model.predict_outputs(NEW)[:3], rtol=1e-10)


def test_patient_without_omics_is_scored_from_covariates(cox):
    omics = {omic: table[1:] for omic, table in NEW.omics.items()}
    cohort = NEW.replace(omics=omics)
    parts = cox.compute_contributions(cohort).iloc[0]
    assert parts.isna().tolist() == [True, True, False, False]
    assert cox.predict(cohort).iloc[0] == pytest.approx(parts.sum())
    np.testing.assert_allclose(cox.confidence(cohort).sum(axis=1)[:2], [0, 1])
    with pytest.warns(IncompleteWarning, match="no usable omic or covariate"):
        assert MultiOmicsCox().fit(TRAINING).predict(cohort).iloc[0] == 0


def test_attributions_sum_to_risk(cox):
    cohort = NEW.subset(NEW.patients[:5])
    totals = cox.explain(cohort, top=1000).groupby("patient")["attribution"].sum()
    np.testing.assert_allclose(totals[cohort.patients], cox.predict(cohort), atol=1e-4)


def test_file_round_trips_and_has_no_row_per_patient(model, tmp_path):
    model.save(path := tmp_path / "model.cmgl")
    loaded = type(model).load(path)
    pd.testing.assert_frame_equal(loaded.predict_outputs(NEW), model.predict_outputs(NEW))
    assert loaded.get_params() == model.get_params() and b'"P1' not in path.read_bytes()
    assert not any(len(TRAINING) in array.shape for array in load_file(path).values())
    with pytest.raises(ModelFileError, match=f"{type(model).__name__}.load"):
        CMGL.load(path)


def test_checks_reject_other_scale_unless_harmonised(cox):
    shifted = NEW.with_omics({omic: 40 + 9 * table for omic, table in NEW.omics.items()})
    with pytest.raises(DistributionShiftError):
        cox.predict(shifted)
    assert cox.predict(harmonise(shifted, cox)).corr(cox.predict(NEW)) > 0.98


def test_corrupted_omic_is_flagged_and_left_out():
    cohort = simulate_outcomes(150, {"mrna": 400, "protein": 30})
    model, new = MultiOmicsCox().fit(cohort.subset(cohort.patients[:100])), cohort.patients[100:]
    mrna = cohort.omics["mrna"].loc[new]
    noise = mrna * 0 + np.random.default_rng(0).normal(mrna.mean(), mrna.std(), mrna.shape)
    corrupted = cohort.subset(new).replace(omics=cohort.omics | {"mrna": noise})
    is_flagged = model.flag_patients(corrupted, check=False)["distrusted omics"].str.contains(
        "mrna"
    )
    assert is_flagged.mean() > 0.5
    assert (model.compute_contributions(corrupted, check=False)["mrna"].isna() == is_flagged).all()
    assert model.flag_patients(cohort.subset(new))["unfamiliar"].mean() < 0.15


def test_unseen_category_counts_as_missing(cox):
    with pytest.warns(IncompleteWarning, match="'sex'"):
        actual = cox.predict(assign_columns(NEW, sex="other"))
    pd.testing.assert_series_equal(actual, cox.predict(assign_columns(NEW, sex=None)))


@pytest.mark.parametrize(
    ("model", "columns", "error", "message"),
    [
        (MultiOmicsCox(), {"os_event": 0.0}, DataError, "too few events"),
        (MultiOmicsCox("pfs"), {}, DataError, "no endpoint 'pfs'"),
        (MultiOmicsCox("os", "os_time"), {}, ParameterError, "is an outcome"),
        (MultiOmicsRegressor("dose"), {"dose": 3.0}, DataError, "constant"),
        (MultiOmicsRegressor("dose"), {"dose": np.nan}, DataError, "too few patients"),
        (MultiOmicsRegressor("sex"), {}, DataError, "not numeric"),
        (MultiOmicsRegressor("mrna_1"), {}, ParameterError, "exclude_columns"),
    ],
)
def test_invalid_outcome_raises_in_fit_and_cross_validate(model, columns, error, message):
    cohort = assign_columns(TRAINING, **columns)
    with pytest.raises(error, match=message):
        model.fit(cohort)
    with pytest.raises(error, match=message):
        cross_validate(cohort, [model], n_jobs=1)


def test_regressor_is_equivariant_to_target_units(regressor):
    cohort = assign_columns(TRAINING, dose=TRAINING.clinical["dose"] * 1e-9)
    actual = MultiOmicsRegressor("dose", COVARIATES).fit(cohort).predict_outputs(NEW) * 1e9
    np.testing.assert_allclose(actual, regressor.predict_outputs(NEW), atol=0.02)


def test_studies_get_own_baseline_and_their_offset_is_not_learnt():
    cohort = simulate_outcomes(300, omic_effect=0)
    first, second = cohort.subset(cohort.patients[:150]), cohort.subset(cohort.patients[150:])
    second = second.replace(omics={omic: table + 2 for omic, table in second.omics.items()})
    second = assign_columns(second, os_time=second.clinical["os_time"] / 5)
    pooled = concat_cohorts({"slow": first, "fast": second})
    model = MultiOmicsCox("os", COVARIATES).fit(pooled)
    results = model.predict_survival(pooled, [365]).join(model.predict(pooled))
    difference = results.groupby(pooled.clinical["study"]).mean().diff().iloc[-1]
    assert abs(difference["risk"]) < 0.25 < difference[365]
    scores = cross_validate(pooled, [model], split_by="study", n_jobs=1)
    assert (scores["c_index"] > 0.58).all()


def test_cross_validate_ranks_omics_models_above_covariates():
    methods = [kind("os", COVARIATES) for kind in (MultiOmicsCox, RidgeCox, ClinicalCox)]
    scores = cross_validate(TRAINING, methods, 2, 1, n_jobs=1).groupby("method")["c_index"].mean()
    assert scores["ClinicalCox"] + 0.05 < scores.drop("ClinicalCox").min()
    scores = cross_validate(TRAINING, [ElasticNet("dose", COVARIATES)], 2, 1, n_jobs=1)
    assert scores["pearson_r"].min() > 0.8


def test_uninformative_omics_cost_little():
    cohort = simulate_outcomes(800, omic_effect=0)
    training, new = cohort.subset(cohort.patients[:200]), cohort.subset(cohort.patients[200:])
    full, reference = (k("os", COVARIATES).fit(training) for k in (MultiOmicsCox, CovariateCox))
    assert abs(full.score(new) - reference.score(new)) < 0.02


def test_transfer_helps_small_cohort_and_excludes_target_patients():
    small, source = COHORT.subset(COHORT.patients[:25]), COHORT.subset(COHORT.patients[400:])
    scores = learn_transfer_scores(small, [source.replace(name="other"), TRAINING])
    assert scores.sources == ("other",)
    alone, helped = (
        MultiOmicsCox(transfer=transfer).fit(small).predict(NEW, check=False)
        for transfer in (None, scores)
    )
    assert helped.corr(NEW.clinical["score"]) > alone.corr(NEW.clinical["score"])
    with pytest.raises(DataError, match="learnt from 403 of its patients"):
        MultiOmicsCox(transfer=scores).fit(COHORT)
    with pytest.raises(DataError, match="no other cohort"):
        learn_transfer_scores(small, [TRAINING])


@pytest.mark.slow
@pytest.mark.parametrize("model", [MultiOmicsCox("os", "age"), MultiOmicsRegressor("dose", "age")])
def test_memory_is_linear_at_ten_times_the_patients(model):
    peaks = []
    for patient_count in (400, 4000):
        cohort = simulate_outcomes(patient_count)
        tracemalloc.start()
        model.fit(cohort).score(cohort)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 12 * peaks[0]
