"""The likelihoods and metrics of survival and continuous outcomes."""

import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import CoxPHFitter

from cmgl_utils.data import survival_metrics
from cmgl_utils.data.likelihoods import CoxLikelihood, GaussianLikelihood
from cmgl_utils.data.score_outcomes import Regression, Survival
from cmgl_utils.models.plus.solvers import fit_penalised_likelihood


def simulate_times(count, step, study_count=1):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 4))
    time, follow_up = rng.exponential(1000 * np.exp([-x[:, 0], 0 * x[:, 0]]))
    observed = np.ceil(np.minimum(time, follow_up) / step) * step
    return x, np.column_stack([observed, time <= follow_up, np.arange(count) % study_count])


@pytest.mark.parametrize(
    ("step", "study_count", "penalty"), [(1e-6, 1, 0), (400, 1, 0), (400, 3, 0), (400, 1, 0.1)]
)
def test_cox_solver_matches_lifelines_with_ties_strata_and_penalty(step, study_count, penalty):
    x, y = simulate_times(120, step, study_count)
    x /= x.std(axis=0, ddof=1)  # lifelines penalises standardised coefficients
    table = pd.DataFrame(np.hstack([x, y]), columns=[*"abcd", "time", "event", "study"])
    options = {"precision": 1e-12, "r_precision": 1e-16}
    expected = CoxPHFitter(penalizer=penalty).fit(
        table, "time", "event", strata="study", fit_options=options
    )
    variances = np.full(4, 1 / (penalty * len(x) or 1e-12))
    actual = fit_penalised_likelihood(CoxLikelihood(y), x, variances, tolerance=1e-8)
    np.testing.assert_allclose(actual, expected.params_, atol=1e-6)
    if not penalty:
        loss = CoxLikelihood(y).evaluate(x @ actual).loss
        assert loss == pytest.approx(-expected.log_likelihood_)


def test_gaussian_solver_matches_least_squares_with_study_intercepts():
    x, y = simulate_times(60, 1, 3)
    values = np.column_stack([np.log(y[:, 0]) + 5 * y[:, 2], y[:, 2]])
    design = np.hstack([x, y[:, [2]] == np.arange(3)])
    actual = fit_penalised_likelihood(GaussianLikelihood(values), x, np.full(4, 1e12), 0, 1e-8)
    np.testing.assert_allclose(actual, np.linalg.lstsq(design, values[:, 0])[0][:4], atol=1e-6)


@pytest.mark.parametrize("outcome", [Survival(), Regression("dose")])
def test_loss_gradient_matches_finite_differences(outcome):
    x, y = simulate_times(15, 400, 2)
    scores = torch.tensor(x[:, :1], requires_grad=True)
    assert torch.autograd.gradcheck(lambda s: outcome.compute_loss(s, torch.tensor(y)), scores)


def test_c_index_compares_only_within_studies():
    targets = pd.DataFrame({"time": [1, 2, 3, 4], "event": 1, "study": [*"aabb"]})
    assert survival_metrics.compute_c_index(targets, pd.Series([1, 0, 9, 8])) == 1
    assert np.isnan(survival_metrics.compute_c_index(targets.assign(event=0), targets["time"]))


def test_censoring_weights_recover_uncensored_brier_score_and_slope():
    x, y = simulate_times(6000, 1)
    targets = pd.DataFrame(y, columns=["time", "event", "study"])
    hazards = np.exp(x[:, :1]) / 1000
    curves = np.exp(-hazards * survival_metrics.TIME_GRID)
    predictions = pd.DataFrame(np.hstack([x[:, :1], curves]), columns=Survival.output_names)
    metrics = Survival().compute_metrics(targets, predictions)
    true_curves = np.exp(-hazards * np.linspace(0, survival_metrics.get_last_horizon(targets)))
    expected = np.mean(true_curves * (1 - true_curves))
    assert metrics["integrated_brier"] == pytest.approx(expected, abs=0.006)
    assert metrics["calibration_slope"] == pytest.approx(1, abs=0.06)
