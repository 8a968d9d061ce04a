"""Each equation against an independent reference value."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import digamma
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score
from torch.distributions import Dirichlet, kl_divergence

from cmgl_utils.models import linear
from cmgl_utils.models.classifier import compute_macro_f1
from cmgl_utils.models.nn import losses
from cmgl_utils.models.nn.layers import Dropout, OmicAttention
from cmgl_utils.models.paper.stage1 import ConfidenceNetwork, compute_quality_signals
from cmgl_utils.models.paper.stage2 import Fusion, GraphNetwork
from cmgl_utils.models.plus import solvers
from cmgl_utils.models.recipe import Recipe
from cmgl_utils.models.stage1_output import Stage1Output


def test_dirichlet_opinion_returns_mean_and_uncertainty():
    mean, uncertainty = losses.compute_dirichlet_opinion(torch.tensor([5.0, 2.0, 0.0]))
    assert mean.tolist() == pytest.approx([0.6, 0.3, 0.1])
    assert uncertainty == pytest.approx(0.3)


def test_quality_signals_match_closed_form():
    entropy = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25)) / math.log(2)
    expected = [math.log(3), 0.5, entropy, 0.75]
    assert compute_quality_signals(torch.tensor([2.0, 0.0])).tolist() == pytest.approx(expected)


@given(st.lists(st.floats(1, 50), min_size=2, max_size=8))
def test_kl_term_matches_torch_distributions(values):
    alpha = torch.tensor(values, dtype=torch.float64)
    expected = kl_divergence(Dirichlet(alpha), Dirichlet(torch.ones_like(alpha)))
    assert losses.compute_kl_from_uniform(alpha) == pytest.approx(float(expected), abs=1e-8)


def test_evidential_loss_penalises_only_wrong_evidence():
    evidence, y = torch.tensor([[[4.0, 1.0]]]), torch.tensor([0])
    kl = math.log(2) - 0.5  # KL(Beta(1, 2) ‖ uniform)
    expected = digamma(7) - digamma(5) + 0.4 * kl
    assert losses.compute_evidential_loss(evidence, y, 0.4) == pytest.approx(expected, rel=1e-5)


def test_mixture_loss_matches_closed_form():
    evidence, confidence = torch.tensor([[[2.0, 0.0], [0.0, 0.0]]]), torch.tensor([[0.8, 0.2]])
    loss = losses.compute_mixture_loss(evidence, confidence, torch.tensor([0]))
    assert loss == pytest.approx(-math.log(0.8 * 0.75 + 0.2 * 0.5))


def test_diversity_loss_is_zero_only_near_one_hot():
    assert losses.compute_diversity_loss(torch.full((1, 4), 0.25)) == pytest.approx(
        0.7 * math.log(4) + 0.3
    )
    assert losses.compute_diversity_loss(torch.tensor([[0.97, 0.01, 0.01, 0.01]])) == 0


def test_temperature_is_absolute_and_clamped():
    network, x = ConfidenceNetwork([3, 3], 2).eval().requires_grad_(False), [torch.randn(4, 3)] * 2

    def compute_log_odds(temperature):
        network.temperature.fill_(temperature)
        return network(x).confidence[:, 0].logit()

    torch.testing.assert_close(compute_log_odds(0.01), 2 * compute_log_odds(1.0))
    torch.testing.assert_close(compute_log_odds(-2.0), compute_log_odds(1.0) / 2)


def test_class_weights_and_smoothed_cross_entropy_match_closed_form():
    weights = losses.compute_class_weights(np.array([0] * 16 + [1] * 4 + [2]), 3)
    assert weights == pytest.approx(np.array([0.25, 0.5, 1]) * 3 / 1.75)
    logits = torch.tensor([[0.2, 0.7, 0.1]]).log()
    expected = -weights[1] * (0.9 * math.log(0.7) + 0.05 * math.log(0.2) + 0.05 * math.log(0.1))
    loss = losses.compute_smoothed_cross_entropy(
        logits, torch.tensor([1]), torch.tensor(weights), 0.1
    )
    assert loss == pytest.approx(expected, rel=1e-5)


def test_contrastive_loss_matches_equation_13_term_by_term():
    embedding, y = np.random.default_rng(0).normal(size=(6, 4)), [0, 0, 0, 1, 1, 2]
    unit_vectors = embedding / np.linalg.norm(embedding, axis=1, keepdims=True)
    scores = np.exp(unit_vectors @ unit_vectors.T / 0.1)
    terms = [
        np.mean([-np.log(scores[i, j] / np.delete(scores[i], i).sum()) for j in positives])
        for i in range(6)
        if (positives := [j for j in range(6) if j != i and y[j] == y[i]])
    ]
    loss = losses.compute_contrastive_loss(
        torch.tensor(embedding), torch.tensor(y), max_patients=100
    )
    assert loss == pytest.approx(np.mean(terms), rel=1e-4)


def test_attention_matches_pytorch():
    attention = OmicAttention(16, 4, 4, 0.0)
    reference = torch.nn.MultiheadAttention(16, 4, batch_first=True)
    reference.in_proj_weight, reference.in_proj_bias = attention.projection.parameters()
    reference.out_proj = attention.output
    tokens, present = torch.randn(5, 3, 16), torch.ones(5, 3, dtype=bool)
    present[1, 2] = present[3, 0] = False
    expected = reference(tokens, tokens, tokens, key_padding_mask=~present)[0]
    torch.testing.assert_close(attention(tokens, present), expected)


def test_fusion_applies_gate_and_confidence():
    fusion = Fusion([3, 2], Recipe(attention=False, width=4)).eval()
    x, confidence = [torch.randn(1, 3), torch.randn(1, 2)], torch.tensor([[0.7, 0.3]])
    expected = sum(
        r * torch.sigmoid(fusion.gate(torch.cat([v, r[None]]))) * v
        for v, r in zip(fusion.encode_tokens(x)[0], confidence[0], strict=True)
    )
    fused = fusion(Stage1Output(None, confidence, None, x))
    torch.testing.assert_close(fused[0], expected)


def test_propagate_applies_two_sage_layers_and_residual():
    network = GraphNetwork([3], 2, Recipe(width=8, self_loops=False), 4).eval()
    z = torch.randn(3, 8)
    mean = torch.tensor([[0, 0.5, 0.5], [1, 0, 0], [0, 0, 0]])

    def apply_sage(layer, h):
        return torch.nn.functional.normalize(layer.lin_l(mean @ h) + layer.lin_r(h))

    hidden = network.post_conv1(apply_sage(network.conv1, z))
    expected = network.post_conv2(apply_sage(network.conv2, hidden)) + network.residual(z)
    torch.testing.assert_close(network.propagate(z, torch.tensor([[1, 2, 0], [0, 0, 1]])), expected)


def test_dropout_zeroes_fraction_p_and_preserves_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.7)(torch.ones(333, 301))
    assert (dropped == 0).float().mean() == pytest.approx(0.7, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.02)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1))
def test_fast_macro_f1_matches_scikit_learn(pairs):
    y_true, y_pred = torch.tensor(pairs).T
    assert compute_macro_f1(y_true, y_pred) == pytest.approx(
        f1_score(y_true, y_pred, average="macro")
    )


@pytest.mark.parametrize("shape", [(12, 30), (30, 5)])
def test_ridge_matches_scikit_learn_and_axes_preserve_gram_matrix(shape):
    x, y = np.random.default_rng(0).normal(size=shape), np.arange(shape[0]) % 3
    expected = Ridge(alpha=0.1 * len(x)).fit(x, np.eye(3)[y]).coef_.T
    np.testing.assert_allclose(solvers.fit_ridge_regression(x, y, 0.1), expected, atol=1e-8)
    coordinates = x @ linear.compute_principal_axes(x)
    np.testing.assert_allclose(coordinates @ coordinates.T, x @ x.T, atol=1e-8)
