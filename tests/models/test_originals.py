"""Details in which a reimplementation can differ from its original with no effect on scores."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from cmgl_utils.baselines.mosgat import GraphAttention, MosgatNetwork
from cmgl_utils.graphs.measures import Measure
from cmgl_utils.graphs.weighted import OmicGraph
from cmgl_utils.models.nn.training import seed_initialisation
from cmgl_utils.models.paper.stage2 import GraphNetwork
from cmgl_utils.models.recipe import PAPER, Recipe


@pytest.mark.parametrize(
    ("recipe", "means"),
    [
        (PAPER, [[1 / 2, 1 / 2, 0], [1 / 2, 1 / 2, 0], [0, 0, 1]]),
        (replace(PAPER, self_loops=False), [[0, 1, 0], [1, 0, 0], [0, 0, 0]]),
    ],
)
def test_paper_recipe_aggregates_with_self_loops(recipe: Recipe, means: list[list[float]]) -> None:
    """Patients 0 and 1 are linked, and 2 is isolated."""
    with seed_initialisation(0):
        network, fused = GraphNetwork([3], 2, recipe, 8).eval(), torch.randn(3, recipe.width)

    def apply_sage(layer: torch.nn.Module, states: Tensor) -> Tensor:
        neighbours = layer.get_submodule("lin_l")(torch.tensor(means).float() @ states)
        total: Tensor = neighbours + layer.get_submodule("lin_r")(states)
        return torch.nn.functional.normalize(total)

    hidden = network.post_conv1(apply_sage(network.conv1, fused))
    expected = network.post_conv2(apply_sage(network.conv2, hidden)) + network.residual(fused)
    torch.testing.assert_close(network.propagate(fused, torch.tensor([[0, 1], [1, 0]])), expected)


def test_threshold_graph_retains_all_edges_of_hub() -> None:
    x = 1 + np.random.default_rng(0).normal(size=(200, 300))
    x[0] = 1  # the centroid, which is every row's nearest neighbour
    distances = cdist(x, x, "cosine")
    is_edge = distances <= np.sort(distances, axis=None)[10 * 200] + 1e-12
    assert is_edge[0].all()
    graph = OmicGraph(x, 10, Measure(), "threshold")
    weights = (1 - distances) * is_edge
    np.testing.assert_allclose(
        graph.build_adjacency(None, symmetric=False).toarray(),
        weights / weights.sum(axis=1, keepdims=True),
        atol=1e-8,
    )
    assert np.count_nonzero(graph.build_adjacency(x[:1], symmetric=False).toarray()[-1]) == 201


def test_mosgat_initialises_concatenated_layers_separately() -> None:
    with seed_initialisation(0):
        weights = MosgatNetwork([5] * 20, (100, 64, 64), 64).state_dict()
    heads = torch.stack([weights[f"confidence_heads.{omic}.weight"] for omic in range(20)])
    attention = [
        *weights["attention.projection.weight"].chunk(3),
        weights["attention.output.weight"],
    ]
    fans = [(part, 64 + 6 * 64) for part in attention]
    for part, fan in [*fans, (heads[:, :-1], 64 + 64), (heads[:, -1], 64 + 1)]:
        assert float(part.std()) == pytest.approx(math.sqrt(2 / fan), rel=0.06)
        assert part.abs().max() > 2 * part.std()  # impossible for a uniform distribution


def test_graph_attention_initialises_scores_glorot_uniform() -> None:
    with seed_initialisation(0):
        scores = GraphAttention(3, 2000).score.weight.detach()
    assert scores.abs().amax(1).tolist() == pytest.approx([math.sqrt(6 / 2001)] * 2, rel=0.01)
