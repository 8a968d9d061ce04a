"""The stacking equations of CMGL+, against closed-form values."""

import math

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from cmgl_utils.models.plus.pool import PooledEvidence
from cmgl_utils.models.plus.solvers import fit_logistic_regression
from cmgl_utils.models.recipe import Pooled


@pytest.fixture
def run_pool():
    """Return a function that stacks two omics with log-likelihood ratios (3, -3) and (-1, 1)."""
    pool = PooledEvidence(2, 2, Pooled())
    pool.mixing = torch.tensor([[1.0, 0.5, 0.0], [0.0, 0.0, 2.0]])
    pool.bias = torch.tensor([[0.0, 0.0], [1.0, -1.0]])
    pool.redundancy = torch.tensor([[9.0, 1.0], [3.0, 9.0]]).log()  # the diagonal is never used
    pool.base = torch.tensor([0.5, 0.0])
    scores = torch.tensor([[2.0, 2.0, 7.0], [7.0, 7.0, -1.0]])[None, :, :, None]
    scores = scores * torch.tensor([1, -1])
    return lambda *present: pool(scores, torch.tensor([present]), torch.tensor([present]).float())


def test_pool_discounts_each_omic_by_redundancy(run_pool):
    output = run_pool(True, True)  # the weights are 1 / (1 + 1) and 1 / (1 + 3)
    assert output.prior[0].tolist() == pytest.approx([0.5 + 3 / 2 - 1 / 4, -3 / 2 + 1 / 4])
    assert output.confidence[0].tolist() == pytest.approx([6 / 7, 1 / 7], abs=1e-3)
    assert output.evidence[0, 1].tolist() == pytest.approx([0, math.exp(1.5) - 1])
    assert output.mean_trust.item() == pytest.approx(1)


def test_pool_does_not_discount_single_omic(run_pool):
    output = run_pool(False, True)
    assert output.prior[0].tolist() == pytest.approx([0.5 - 1, 1])
    assert output.confidence[0].tolist() == [0, 1]
    assert output.mean_trust.item() == pytest.approx((2 / 4) / (1.5 / 2 + 2 / 4))


@pytest.mark.parametrize("n_features", [10, 300])
def test_logistic_solver_matches_scikit_learn(n_features):
    rng = np.random.default_rng(0)
    y, sample_weight = np.arange(90) % 3, rng.uniform(0.5, 2, 90)
    noise, means = rng.standard_normal((90, n_features)), rng.standard_normal((3, n_features))
    x = (noise + means[y] / 3) / n_features**0.5
    expected = LogisticRegression(alpha=0.005 * sample_weight.sum(), tol=1e-8).fit(
        x, y, sample_weight
    )
    actual = fit_logistic_regression(x, y, sample_weight, 0.005)
    np.testing.assert_allclose(actual[:-1], expected.coef_.T, atol=0.02)
    np.testing.assert_allclose(actual[-1], expected.intercept_, atol=0.02)
