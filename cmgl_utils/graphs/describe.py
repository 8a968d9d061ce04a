"""Describe a graph by its degree, homophily and components."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components


def describe_graph(graph: csr_array, y: np.ndarray) -> dict[str, float]:
    """Compute the summary statistics of a graph.

    Args:
        graph: the weighted adjacency matrix.
        y: each patient's class index.

    Returns:
        The statistics by name. Homophily is the fraction of the edge weight that joins two
        patients of one class.
    """
    edges = graph.tocoo()
    degree = np.bincount(edges.row, minlength=len(y))
    within_class_weight = edges.data[y[edges.row] == y[edges.col]].sum()
    return {
        "mean degree": float(degree.mean()),
        "share isolated": float((degree == 0).mean()),
        "homophily": float(within_class_weight / edges.data.sum()) if edges.nnz else np.nan,
        "components": connected_components(graph, directed=False)[0],
        "mean weight": float(edges.data.mean()) if edges.nnz else np.nan,
    }
