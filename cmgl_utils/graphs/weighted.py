"""Weighted graphs of one omic, for graph convolutions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from cmgl_utils.data.options import validate_value
from cmgl_utils.graphs.measures import Measure
from cmgl_utils.graphs.neighbours import Neighbours, find_neighbours

Edges = Literal["nearest", "threshold", "random", "none"]


@dataclass
class OmicGraph:
    """Weighted edges among the training patients, and from them to new patients.

    A measure and its distance select the same edges. The weight of an edge is the measure's
    value, or 0 if that is negative.

    Attributes:
        x: training patients × features.
        k: the neighbour count.
        measure: the similarity measure.
        edges: `"nearest"` selects each patient's `k` nearest neighbours. `"threshold"` is
            MOGONET's rule: the pairs above the one similarity that leaves `k` − 1 neighbours on
            average. `"random"` is a control with the degrees and weights of `"nearest"`, and
            `"none"` has no edges.
        seed: the seed of the `"random"` control.
        training: the adjacency matrix of the training patients.
    """

    x: np.ndarray
    k: int
    measure: Measure
    edges: Edges = "nearest"
    seed: int = 0

    def __post_init__(self) -> None:
        validate_value("edges", self.edges, Edges)
        neighbours = self._find_neighbours(None)
        self.threshold = -np.inf
        if self.edges == "threshold":
            descending = np.sort(neighbours.similarity[neighbours.index >= 0])[::-1]
            self.threshold = descending[min((self.k - 1) * len(self.x), len(descending) - 1)] - 1e-9
        # Permuting the nodes preserves the degrees and weights, and removes the homophily.
        self.permutation = np.arange(len(self.x))
        if self.edges == "random":
            self.permutation = np.random.default_rng(self.seed).permutation(len(self.x))
        self.training = self._weight_edges(neighbours)[self.permutation][:, self.permutation]

    def build_adjacency(self, queries: np.ndarray | None, symmetric: bool) -> sparse.csr_array:
        """Build the degree-normalised adjacency matrix with self-loops.

        Args:
            queries: new patients × features, or None for the training patients alone.
            symmetric: normalise as D^-½ (A + I) D^-½; if False, as D⁻¹ (A + I).

        Returns:
            A square matrix over the training patients and then `queries`.
        """
        graph = self.training
        if queries is not None:
            query_edges = self._weight_edges(self._find_neighbours(queries))
            graph = sparse.vstack([graph, query_edges[:, self.permutation]])
            graph.resize((graph.shape[0], graph.shape[0]))
        graph = graph + sparse.eye_array(graph.shape[0])
        scale = sparse.diags_array(graph.sum(axis=1) ** (-0.5 if symmetric else -1.0))
        return sparse.csr_array(scale @ graph @ scale if symmetric else scale @ graph)

    def _find_neighbours(self, queries: np.ndarray | None) -> Neighbours:
        # Under a threshold a hub has many times k edges. The cap avoids quadratic memory.
        k = max(25 * self.k, 100) if self.edges == "threshold" else self.k
        return find_neighbours(self.x, k, self.measure, queries)

    def _weight_edges(self, neighbours: Neighbours) -> sparse.csr_array:
        weights = self.measure.convert_similarity(neighbours.similarity).clip(0)
        weights *= neighbours.similarity >= self.threshold
        return neighbours.to_graph(
            0 if self.edges == "none" else neighbours.index.shape[1], weights
        )
