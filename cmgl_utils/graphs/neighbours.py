"""Nearest neighbours, and the graphs built from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from cmgl_utils.data.inputs import OmicArrays
from cmgl_utils.graphs.measures import Measure

Rule = Literal["intersection", "union", "none"]
_CHUNK_SIZE = 2_000_000  # similarities held in memory at once


@dataclass(frozen=True)
class Neighbours:
    """The result of a nearest-neighbour search.

    Attributes:
        index: queries × k reference indices, nearest first, padded with -1.
        similarity: the similarity of each neighbour, or 0 for padding.
        n_reference: the number of reference patients.
        is_self_query: whether the queries are the reference patients.
    """

    index: np.ndarray
    similarity: np.ndarray
    n_reference: int
    is_self_query: bool

    def to_graph(self, k: int, weights: np.ndarray | None = None) -> csr_array:
        """Build the adjacency matrix of the queries' nearest neighbours.

        Args:
            k: the number of neighbours of each query.
            weights: the edge weights, shaped like `index`; by default, 1.

        Returns:
            Queries × reference patients, symmetrised if `is_self_query`.
        """
        rows, ranks = np.nonzero(self.index[:, :k] >= 0)
        values = np.ones(len(rows)) if weights is None else weights[rows, ranks]
        shape = (len(self.index), self.n_reference)
        graph = csr_array((values, (rows, self.index[rows, ranks])), shape=shape)
        graph.eliminate_zeros()
        return graph.maximum(graph.T).tocsr() if self.is_self_query else graph


def find_neighbours(
    reference: np.ndarray,
    k: int,
    measure: Measure,
    queries: np.ndarray | None = None,
    presence: tuple[np.ndarray, np.ndarray] | None = None,
) -> Neighbours:
    """Find each query's nearest reference patients by an exact, chunked search.

    Args:
        reference: reference patients × features.
        k: the number of neighbours of each query.
        measure: the similarity measure.
        queries: queries × features; by default, the rows of `reference`, with no self-matches.
        presence: masks of the queries, and of the reference patients, that have this omic.

    Returns:
        The neighbours and their similarities.
    """
    is_self_query = queries is None
    reference = np.asarray(reference, float)
    queries = reference if queries is None else queries
    k = min(k, len(reference))
    index, similarity = np.empty((len(queries), k), int), np.empty((len(queries), k))
    chunk_rows = max(64, _CHUNK_SIZE // len(reference))
    for start in range(0, len(queries), chunk_rows):
        rows = np.arange(start, min(start + chunk_rows, len(queries)))
        cost = measure.compute_similarity(queries[rows], reference)
        cost *= np.linspace(-1, -1 + 1e-10, len(reference))  # break ties deterministically
        if is_self_query:
            cost[rows - start, rows] = np.inf
        if presence is not None:
            cost[~presence[0][rows]] = cost[:, ~presence[1]] = np.inf
        nearest = np.argpartition(cost, k - 1, axis=1)[:, :k]
        order = np.take_along_axis(cost, nearest, 1).argsort(axis=1)
        nearest = np.take_along_axis(nearest, order, 1)
        index[rows], similarity[rows] = nearest, -np.take_along_axis(cost, nearest, 1)
    is_padding = ~np.isfinite(similarity)
    index[is_padding], similarity[is_padding] = -1, 0
    return Neighbours(index, similarity, len(reference), is_self_query)


class OmicNeighbours:
    """One search per omic, from which the graph is built for any neighbour count up to `k`.

    Args:
        reference: the reference patients.
        k: the largest neighbour count.
        measures: each omic's similarity measure.
        queries: the query patients; by default, `reference`.
    """

    def __init__(
        self,
        reference: OmicArrays,
        k: int,
        measures: Sequence[Measure],
        queries: OmicArrays | None = None,
    ) -> None:
        self.presence = ((queries or reference).present, reference.present)
        self.by_omic = [
            find_neighbours(
                reference.x[omic],
                k,
                measure,
                queries.x[omic] if queries else None,
                (self.presence[0][:, omic], self.presence[1][:, omic]),
            )
            for omic, measure in enumerate(measures)
        ]

    def to_graph(self, k: int, rule: Rule = "intersection") -> csr_array:
        """Combine the omics' graphs into one unweighted adjacency matrix.

        Args:
            k: the number of neighbours in each omic.
            rule: `"intersection"` selects an edge that is in every omic that both patients have,
                `"union"` an edge that is in any omic, and `"none"` no edge.

        Returns:
            Queries × reference patients.
        """
        first, *others = (neighbours.to_graph(k) for neighbours in self.by_omic)
        edges = sum(others, first).tocoo()
        shared_count = (self.presence[0][edges.row] & self.presence[1][edges.col]).sum(axis=1)
        mask = edges.data >= {"intersection": shared_count, "union": 1, "none": np.inf}[rule]
        return csr_array((np.ones(mask.sum()), (edges.row[mask], edges.col[mask])), edges.shape)


def compute_receptive_field(graph: csr_array, links: csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Extract the subgraph within two hops of the queries.

    Args:
        graph: the adjacency matrix of the training patients.
        links: the edges to the queries, as queries × training patients.

    Returns:
        The indices of the training patients in the subgraph, and its edges as a 2 × E array of
        source and target, numbered with those patients first and the queries after them. No edge
        leaves a query, so no query can affect another.
    """
    first_hop = np.unique(links.indices)
    inner, outer = graph[first_hop].tocoo(), links.tocoo()
    rows = np.union1d(first_hop, inner.col)
    sources = np.searchsorted(rows, np.concatenate([inner.col, outer.col]))
    targets = np.concatenate([np.searchsorted(rows, first_hop[inner.row]), len(rows) + outer.row])
    return rows.astype(np.int64), np.stack([sources, targets]).astype(np.int64)
