import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from cmgl_utils.data.inputs import OmicArrays
from cmgl_utils.graphs import neighbours
from cmgl_utils.graphs.describe import describe_graph
from cmgl_utils.graphs.measures import FAMILIES, Measure, estimate_gamma
from cmgl_utils.graphs.neighbours import OmicNeighbours, compute_receptive_field, find_neighbours
from cmgl_utils.graphs.weighted import OmicGraph

A, B = np.random.default_rng(0).normal(size=(2, 90, 6))
HYBRID = 0.3 * cosine_similarity(A, B).clip(0) + 0.7 * rbf_kernel(A, B, gamma=0.2)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cosine-similarity", cosine_similarity(A, B)),
        ("cosine-distance", cdist(A, B, "cosine")),
        ("rbf-similarity", rbf_kernel(A, B, gamma=0.2)),
        ("rbf-distance", 1 - np.exp(-0.2 * cdist(A, B, "sqeuclidean"))),
        ("hybrid-similarity", HYBRID),
        ("hybrid-distance", 1 - HYBRID),
    ],
)
def test_measures_match_scipy_and_scikit_learn(name, expected):
    measure = Measure(name, gamma=0.2, weight=0.3)
    np.testing.assert_allclose(
        measure.convert_similarity(measure.compute_similarity(A, B)), expected, atol=1e-12
    )


def test_estimate_gamma_matches_median_heuristic():
    assert estimate_gamma(A) == pytest.approx(0.5 / np.median(pdist(A, "sqeuclidean")))


@pytest.mark.parametrize(("name", "metric"), [("cosine", "cosine"), ("rbf", "euclidean")])
def test_neighbours_match_scikit_learn_across_chunks(name, metric, monkeypatch):
    monkeypatch.setattr(neighbours, "_CHUNK_SIZE", 1)
    reference = NearestNeighbors(n_neighbors=5, metric=metric).fit(A)
    for queries in (B, None):
        actual = find_neighbours(A, 5, Measure.fit(name, A), queries)
        np.testing.assert_array_equal(actual.index, reference.kneighbors(queries)[1])


@given(st.integers(0, 1000), st.sampled_from(FAMILIES), st.integers(1, 6))
def test_distance_and_similarity_differ_only_in_weights(seed, family, k):
    x = np.random.default_rng(seed).uniform(size=(20, 8))
    similarity, distance = (
        Measure.fit(f"{family}-{form}", x) for form in ("similarity", "distance")
    )
    distances = distance.convert_similarity(distance.compute_similarity(x, x))
    expected = distances.argsort(axis=1)[:, 1 : k + 1]
    np.testing.assert_array_equal(find_neighbours(x, k, similarity).index, expected)
    first, second = (OmicGraph(x, k, m).training.toarray() for m in (similarity, distance))
    np.testing.assert_array_equal(first > 0, second > 0)
    np.testing.assert_allclose((first + second)[first > 0], 1)


def test_omic_graphs_are_symmetrised_before_intersection():
    directed = [kneighbors_graph(x, 15, metric="cosine").toarray() > 0 for x in (A, B)]
    first, second = (graph | graph.T for graph in directed)
    search = OmicNeighbours(OmicArrays([A, B], np.ones((90, 2), bool)), 20, [Measure()] * 2)
    np.testing.assert_array_equal(search.to_graph(15).toarray(), first & second)
    np.testing.assert_array_equal(search.to_graph(15, "union").toarray(), first | second)
    assert search.to_graph(15, "none").nnz == 0


def test_intersection_uses_only_shared_omics():
    present = np.ones((90, 2), bool)
    present[0, 1] = present[1, 0] = False
    search = OmicNeighbours(OmicArrays([A, B], present), 5, [Measure()] * 2)
    graph, first = search.to_graph(5).toarray(), search.by_omic[0].to_graph(5).toarray()
    np.testing.assert_array_equal(graph[0], first[0])
    assert graph[0].sum() >= 5
    assert graph[0, 1] == 0


def test_receptive_field_spans_two_hops():
    path = csr_array(np.eye(5, k=1) + np.eye(5, k=-1))
    rows, edges = compute_receptive_field(path, csr_array([[0, 0, 0, 0, 1]]))
    assert rows.tolist() == [3, 4]
    assert edges.T.tolist() == [[0, 1], [1, 2]]


def test_threshold_graph_matches_mogonet():
    distances = cdist(A, A, "cosine")
    mask = (distances <= np.sort(distances, axis=None)[3 * 90] + 1e-12) & ~np.eye(90, dtype=bool)
    expected = (1 - distances) * mask + np.eye(90)
    actual = (
        OmicGraph(A, 3, Measure(), "threshold").build_adjacency(None, symmetric=False).toarray()
    )
    np.testing.assert_allclose(actual, expected / expected.sum(axis=1, keepdims=True), atol=1e-8)


def test_control_graphs_preserve_degrees_or_have_no_edges():
    nearest, random, empty = (OmicGraph(A, 4, Measure(), e) for e in ("nearest", "random", "none"))
    assert sorted(np.diff(random.training.indptr)) == sorted(np.diff(nearest.training.indptr))
    assert (nearest.training * random.training).nnz < 0.18 * nearest.training.nnz
    np.testing.assert_array_equal(empty.build_adjacency(B, True).toarray(), np.eye(180))


def test_adjacency_has_no_edges_from_queries():
    nearest = OmicGraph(A, 4, Measure())
    joint = nearest.build_adjacency(B, True).toarray()
    np.testing.assert_allclose(joint[:90, :90], nearest.build_adjacency(None, True).toarray())
    assert np.count_nonzero(joint[:, 90:]) == 90


def test_describe_graph_returns_summary_statistics():
    graph = csr_array([[0, 3, 1, 0], [3, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]])
    assert list(describe_graph(graph, np.array([0, 0, 1, 1])).values()) == [1, 0.25, 0.75, 2, 2]
