"""Stage 2 for few labels: self-training with label propagation over the patient graph.

A linear classifier is fitted to the labels, and its predictions are propagated over a graph of
similar patients. It is refitted with the largest-margin predictions as pseudo-labels, for
`SELF_TRAINING_ITERATIONS` iterations. The graph is not stored.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import linalg, sparse
from scipy.special import softmax
from torch import Tensor

from cmgl_utils.data.inputs import OmicArrays
from cmgl_utils.data.preprocess import compute_f_scores
from cmgl_utils.graphs.fused import build_fused_graph
from cmgl_utils.models.nn.buffers import BufferModule
from cmgl_utils.models.plus.components import compute_basis_axes
from cmgl_utils.models.recipe import PlusRecipe

SELF_TRAINING_ITERATIONS = 4
PSEUDO_LABEL_FRACTION = 0.5  # of each class's predictions
PROPAGATION_ALPHA = 0.5  # the weight of the neighbours in each of two propagation steps
INVERSE_TEMPERATURE = 1.5  # of the softmax of standardised scores
SELF_TRAINING_PENALTY = 0.01  # L2, on profiles of unit norm
MIN_OMIC_CORRELATION = 0.02
SELF_TRAINING_AXES = 256  # per omic; the penalty shrinks the weights of later axes to almost 0


@dataclass
class WeightedProjection:
    """One omic's F-weighted, normalised profiles, on their principal axes."""

    feature_scales: np.ndarray
    axes: np.ndarray  # features × basis
    points: np.ndarray  # patients × basis


@dataclass
class RidgeFit:
    """One omic's linear model, and its scores of all rows: leave-one-out for the fitted rows."""

    weights: np.ndarray  # (basis + an intercept) × classes
    scores: np.ndarray


class SelfTrainingClassifier(BufferModule):
    """A ridge classifier per omic, fitted to labels and pseudo-labels."""

    feature_scales: Tensor  # for the features of all omics: √F, computed without pseudo-labels
    weights: Tensor  # those features × classes
    offsets: Tensor  # omics × classes

    def forward(self, x: list[Tensor], trust: Tensor) -> Tensor:
        """Return the sum of the omics' scores of the profiles `x`, weighted by `trust`."""
        dims = [omic.shape[1] for omic in x]
        omics = zip(x, self.feature_scales.split(dims), self.weights.split(dims), strict=True)
        scores = [normalise_rows(omic * scales) @ weights for omic, scales, weights in omics]
        return (trust.unsqueeze(-1) * (torch.stack(scores, 1) + self.offsets)).sum(1)

    def fit(
        self,
        data: OmicArrays,
        y: np.ndarray,
        folds: list[np.ndarray],
        recipe: PlusRecipe,
        omics: list[str],
    ) -> Tensor:
        """Run self-training without the labels of each fold, and then with all labels.

        Args:
            data: the labelled patients, followed by the unlabelled ones.
            y: the class indices of the labelled patients.
            folds: the holdout masks over the labelled patients.
            recipe: the neighbour counts, similarity measures and edge rule of the graph.
            omics: the names of the omics.

        Returns:
            The out-of-fold logits of the labelled patients.
        """
        present, n_classes = data.present, y.max() + 1
        pairs = list(zip(data.x, present.T, strict=True))
        unweighted = OmicArrays([project_omic(*pair, y[:0]).points for pair in pairs], present)
        graph = build_fused_graph(unweighted, recipe.ks, recipe.list_measures(omics), recipe.graph)

        logits = np.zeros((len(y), n_classes), np.float32)
        for fold in [*folds, np.zeros(len(y), bool)]:  # the last fit has all labels, and is stored
            labels = np.where(fold, -1, y)
            projections = [project_omic(*pair, labels) for pair in pairs]
            points = OmicArrays([projection.points for projection in projections], present)
            fits = run_self_training(points, labels, n_classes, graph)
            logits[fold] = np.sum([fit.scores[: len(y)] for fit in fits], axis=0)[fold]
        parts = zip(projections, fits, strict=True)
        self.set_buffers(
            feature_scales=np.concatenate(
                [projection.feature_scales for projection in projections]
            ),
            weights=np.vstack([projection.axes @ fit.weights[:-1] for projection, fit in parts]),
            offsets=[fit.weights[-1] for fit in fits],
        )
        return torch.from_numpy(logits)


def project_omic(x: np.ndarray, is_observed: np.ndarray, y: np.ndarray) -> WeightedProjection:
    """Weight one omic's features by √F, normalise its rows, and project them on principal axes.

    Args:
        x: patients × features.
        is_observed: a mask of the patients who have the omic.
        y: the class indices of the first `len(y)` rows; -1 marks a held-out row. If it is empty,
            the features are not weighted.
    """
    rows = np.flatnonzero(is_observed[: len(y)] & (y >= 0))
    feature_scales = np.ones(x.shape[1], np.float32)
    if len(rows):
        feature_scales = np.sqrt(compute_f_scores(x[rows], y[rows]) + 1e-9)
    normalised = normalise_rows(torch.from_numpy(x * feature_scales)).numpy()
    axes = compute_basis_axes(normalised[is_observed])[:, :SELF_TRAINING_AXES]
    return WeightedProjection(feature_scales, axes, normalised @ axes)


def normalise_rows(x: Tensor) -> Tensor:
    """Return `x` with rows of unit norm, so that a few outliers cannot dominate a small class."""
    return x / x.detach().norm(dim=1, keepdim=True).clamp_min(1e-6)


def run_self_training(
    points: OmicArrays, y: np.ndarray, n_classes: int, graph: sparse.csr_array
) -> list[RidgeFit]:
    """Run `SELF_TRAINING_ITERATIONS` iterations, and return the last ridge fit of each omic.

    Args:
        points: the projected profiles.
        y: the class indices of the first `len(y)` rows; -1 marks a held-out row.
        n_classes: the number of classes.
        graph: the weighted graph over all rows.
    """
    labels = np.pad(y, (0, len(points.present) - len(y)), constant_values=-1)
    # Held-out rows represent new patients, so they receive no pseudo-label.
    is_candidate = np.arange(len(labels)) >= len(y)
    omics = list(zip(points.x, points.present.T, strict=True))
    fits = [fit_balanced_ridge(*omic, labels, n_classes) for omic in omics]
    for _ in range(SELF_TRAINING_ITERATIONS):
        scores = np.sum([fit.scores for fit in fits], axis=0)
        probabilities = propagate_labels(scores, labels, graph)
        pseudo_labels = select_pseudo_labels(probabilities, labels, is_candidate)
        fits = [fit_balanced_ridge(*omic, pseudo_labels, n_classes) for omic in omics]
    return fits


def propagate_labels(scores: np.ndarray, labels: np.ndarray, graph: sparse.csr_array) -> np.ndarray:
    """Return the softmax of `scores` after two steps along `graph`. In `labels`, -1 is unknown."""
    centred = scores - scores.mean(axis=1, keepdims=True)
    initial = softmax(INVERSE_TEMPERATURE * centred / (centred.std() or 1), axis=1)
    initial[labels >= 0] = np.eye(initial.shape[1])[labels[labels >= 0]]
    propagated, degree = initial, graph.sum(axis=1).clip(1e-9)[:, None]
    for _ in range(2):
        messages = PROPAGATION_ALPHA * (graph @ propagated) / degree
        propagated = (1 - PROPAGATION_ALPHA) * initial + messages
    return propagated


def select_pseudo_labels(
    probabilities: np.ndarray, labels: np.ndarray, is_candidate: np.ndarray
) -> np.ndarray:
    """Return `labels`, with pseudo-labels for the rows of largest margin in each predicted class.

    Args:
        probabilities: patients × classes.
        labels: the class indices; -1 marks an unlabelled row.
        is_candidate: a mask of the rows that may receive a pseudo-label.
    """
    ranked, predictions = np.sort(probabilities), probabilities.argmax(axis=1)
    margin, pseudo_labels = ranked[:, -1] - ranked[:, -2], labels.copy()
    for label in range(probabilities.shape[1]):
        rows = np.flatnonzero(is_candidate & (predictions == label))
        by_margin = rows[np.argsort(-margin[rows])]
        pseudo_labels[by_margin[: int(PSEUDO_LABEL_FRACTION * len(rows))]] = label
    return pseudo_labels


def fit_balanced_ridge(
    x: np.ndarray, is_observed: np.ndarray, labels: np.ndarray, n_classes: int
) -> RidgeFit:
    """Fit a class-balanced ridge regression, scaled by its squared leave-one-out correlation.

    Args:
        x: patients × dimensions.
        is_observed: a mask of the patients who have the omic.
        labels: the class indices; -1 marks an unlabelled row.
        n_classes: the number of classes.

    Returns:
        The fit, which is zero with fewer than 2 classes or 4 labelled rows.
    """
    rows = is_observed & (labels >= 0)
    if len(np.unique(labels[rows])) < 2 or rows.sum() < 4:
        return RidgeFit(np.zeros((x.shape[1] + 1, n_classes)), np.zeros((len(x), n_classes)))
    sample_weight = 1 / np.bincount(labels[rows])[labels[rows]]
    sample_weight /= sample_weight.sum()
    targets = np.eye(n_classes)[labels[rows]]
    centre, targets = sample_weight @ x[rows], targets - sample_weight @ targets
    centred = x[rows] - centre
    gram = centred.T * sample_weight @ centred + SELF_TRAINING_PENALTY * np.eye(x.shape[1])
    solution = linalg.solve(gram, centred.T * sample_weight, assume_a="pos")
    weights, leverage = solution @ targets, np.einsum("ij,ji->i", centred, solution)[:, None]

    scores = (x - centre) @ weights * is_observed[:, None]
    scores[rows] = loo_scores = (scores[rows] - leverage * targets) / (1 - leverage)
    variances = [sample_weight @ np.square(part).sum(axis=1) for part in (loo_scores, targets)]
    covariance = sample_weight @ (loo_scores * targets).sum(axis=1)
    correlation = covariance / (np.sqrt(np.prod(variances)) or 1)
    scale = max(correlation, MIN_OMIC_CORRELATION) ** 2 / (scores[is_observed].std() or 1)
    return RidgeFit(scale * np.vstack([weights, -centre @ weights]), scale * scores)
