"""A sparse adjacency matrix with a fast differentiable product."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

_EDGE_CHUNK_SIZE = 1024  # small enough for the states to fit in a CPU's cache


class Adjacency:
    """A graph on a device. Calling it multiplies the patients' states by its adjacency matrix."""

    def __init__(self, graph: csr_array, device: torch.device) -> None:
        edges = graph.tocoo()
        by_source = np.argsort(edges.col, kind="stable")
        self.sources, self.targets, self.starts, self.by_source, self.source_starts = (
            torch.from_numpy(part.astype(np.int64)).to(device)
            for part in (edges.col, edges.row, graph.indptr[:-1], by_source, graph.tocsc().indptr)
        )
        self.weights = torch.from_numpy(edges.data).float().to(device)

    def __call__(self, states: Tensor, weights: Tensor | None = None) -> Tensor:
        """Return the sums of the neighbours' `states`, under `weights` or the graph's weights."""
        weights = self.weights if weights is None else weights
        return _SparseProduct.apply(self, states, weights.to(states.dtype))


class _SparseProduct(torch.autograd.Function):
    """Computes the gradient with the transposed graph, 20 times faster than PyTorch's autograd."""

    @staticmethod
    def forward(ctx: Any, graph: Adjacency, states: Tensor, weights: Tensor) -> Tensor:
        ctx.graph = graph
        ctx.save_for_backward(states, weights)
        return _aggregate_neighbours(states, graph.sources, graph.starts, weights)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor | None]:
        graph, (states, weights) = ctx.graph, ctx.saved_tensors
        order, starts = graph.by_source, graph.source_starts[:-1]
        state_gradient = _aggregate_neighbours(
            gradient.contiguous(), graph.targets[order], starts, weights[order]
        )
        if not ctx.needs_input_grad[2]:
            return None, state_gradient, None
        chunk_size = len(weights) if states.is_cuda else _EDGE_CHUNK_SIZE
        weight_gradients = [
            gradient.index_select(0, targets).mul_(states.index_select(0, sources)).sum(1)
            for targets, sources in zip(
                graph.targets.split(chunk_size), graph.sources.split(chunk_size), strict=True
            )
        ]
        return None, state_gradient, torch.cat(weight_gradients)


def _aggregate_neighbours(states: Tensor, rows: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(
        rows, states.detach(), starts, mode="sum", per_sample_weights=weights.detach()
    )
