"""Spectral clustering of the patients, refined by a Gaussian mixture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array

from cmgl_utils.graphs.measures import Measure
from cmgl_utils.graphs.neighbours import find_neighbours
from cmgl_utils.graphs.profiles import Profiles

_MAX_NEIGHBOURS = 10
_ITERATION_COUNT = 10


@dataclass
class Mixture:
    """A Gaussian mixture with one diagonal covariance. A patient's absent omics are ignored."""

    centres: np.ndarray  # groups × components
    variances: np.ndarray
    proportions: np.ndarray

    @classmethod
    def fit(cls, profiles: Profiles, memberships: np.ndarray) -> Self:
        """Estimate the mixture of `profiles` from `memberships` (patients × groups).

        Each centre is shrunk to 0 by one pseudo-patient, and each variance halfway to the mean.
        """
        sums, counts = memberships.T @ profiles.values, memberships.T @ profiles.is_observed
        centres = sums / (counts + 1)
        total = np.einsum("ij,ij->j", profiles.values, profiles.values)
        within = total - (2 * centres * sums - counts * centres**2).sum(axis=0)
        variances = (within + 1e-6) / counts.sum(axis=0).clip(1)
        return cls(centres, (variances + variances.mean()) / 2, memberships.mean(axis=0))

    def predict_proba(self, profiles: Profiles) -> np.ndarray:
        """Return the posterior probabilities of `profiles`, as patients × groups."""
        logits = self._compute_logits(profiles)
        likelihoods = np.exp(logits - logits.max(axis=0))
        return (likelihoods / likelihoods.sum(axis=0)).T

    def predict(self, profiles: Profiles) -> np.ndarray:
        """Return the index of the most probable group of each row of `profiles`."""
        return self._compute_logits(profiles).argmax(axis=0)

    def _compute_logits(self, profiles: Profiles) -> np.ndarray:
        slopes = self.centres / self.variances
        logits = slopes @ profiles.values.T - (slopes * self.centres) @ profiles.is_observed.T / 2
        return logits + np.log(self.proportions.clip(1e-9))[:, None]


def build_graph(profiles: Profiles, measure: str) -> csr_array:
    """Return the symmetric nearest-neighbour graph of `profiles`, weighted by `measure`."""
    points = profiles.impute_omics()
    fitted, k = Measure.fit(measure, points), int(np.clip(len(points) // 6, 3, _MAX_NEIGHBOURS))
    neighbours = find_neighbours(points, k, fitted)
    return neighbours.to_graph(k, fitted.convert_similarity(neighbours.similarity).clip(1e-6))


def embed_graph(graph: csr_array, is_observed: np.ndarray, count: int) -> np.ndarray:
    """Compute the spectral embedding, orthogonal to the indicator of having each omic.

    Args:
        graph: the result of `build_graph`.
        is_observed: `Profiles.is_observed` of the same patients.
        count: the number of eigenvectors, including the trivial one, which comes first.

    Returns:
        Patients × `count`.
    """
    sqrt_degree = np.sqrt(graph.sum(axis=1))
    presence = is_observed[:, np.r_[True, (is_observed[:, 1:] != is_observed[:, :-1]).any(axis=0)]]
    excluded = linalg.orth(np.column_stack([sqrt_degree, sqrt_degree[:, None] * presence]))
    affinity = graph.toarray() / np.outer(sqrt_degree, sqrt_degree) + np.eye(len(is_observed))
    affinity -= excluded @ (excluded.T @ affinity)
    affinity -= affinity @ excluded @ excluded.T
    # A sparse solver can miss the repeated eigenvalue of well-separated groups.
    index_range = [len(affinity) - count + 1, len(affinity) - 1]
    vectors = linalg.eigh(affinity.astype(np.float32), subset_by_index=index_range, driver="evx")[1]
    if vectors.shape[1] < count - 1:  # LAPACK returns too few where many eigenvalues tie
        vectors = np.linalg.eigh(affinity)[1][:, 1 - count :]
    return np.column_stack([sqrt_degree / np.linalg.norm(sqrt_degree), vectors[:, ::-1]])


def cluster_embedding(vectors: np.ndarray) -> np.ndarray:
    """Run K-means on the normalised rows, initialised by a pivoted QR decomposition.

    Args:
        vectors: the result of `embed_graph`, with one column per group to make.

    Returns:
        Each patient's group index.
    """
    count = vectors.shape[1]
    points = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    pivots = linalg.qr(vectors.T, mode="r", pivoting=True)[1][:count]
    left, _, right = np.linalg.svd(vectors[pivots])
    groups = (points @ (left @ right).T).argmax(axis=1)
    groups[pivots] = np.arange(count)
    for _ in range(_ITERATION_COUNT):
        memberships = np.eye(count)[groups]
        centres = memberships.T @ points / memberships.sum(axis=0)[:, None]
        updated = (points @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
        if np.array_equal(updated, groups) or _has_empty_group(updated, count):
            break
        groups = updated
    return groups


def refine_with_em(profiles: Profiles, memberships: np.ndarray) -> np.ndarray:
    """Return `memberships` after expectation–maximisation, stopped before a group empties."""
    for _ in range(_ITERATION_COUNT):
        updated = Mixture.fit(profiles, memberships).predict_proba(profiles)
        if _has_empty_group(updated.argmax(axis=1), memberships.shape[1]):
            break
        memberships = updated
    return memberships


def cluster_profiles(profiles: Profiles, counts: Sequence[int], measure: str) -> list[np.ndarray]:
    """Cluster one graph into each of several numbers of groups.

    Args:
        profiles: the patients.
        counts: the numbers of groups.
        measure: the similarity measure of the graph.

    Returns:
        For each of `counts`, the membership probabilities as patients × groups.
    """
    vectors = embed_graph(build_graph(profiles, measure), profiles.is_observed, max(counts))
    initial = (np.eye(count)[cluster_embedding(vectors[:, :count])] for count in counts)
    return [refine_with_em(profiles, memberships) for memberships in initial]


def _has_empty_group(groups: np.ndarray, count: int) -> bool:
    return not np.bincount(groups, minlength=count).all()
