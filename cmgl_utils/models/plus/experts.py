"""The three linear experts that CMGL+ fits to each omic.

The *broad* expert is ridge regression on all features, for a dense, weak signal. The *sharp* expert
is logistic regression on features weighted by their ANOVA F-statistic, for a few strong markers.
The *soft* expert is intermediate: ridge regression on features weighted by √F.

The penalties are per patient, on inputs whose variances sum to 1, so that one value applies to
cohorts of any size. They were chosen on the development cohorts.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cmgl_utils.data.preprocess import compute_f_scores
from cmgl_utils.models.nn.losses import compute_class_weights
from cmgl_utils.models.plus.components import PCABasis
from cmgl_utils.models.plus.solvers import fit_logistic_regression, fit_ridge_regression
from cmgl_utils.models.plus.stacking import predict_out_of_fold
from cmgl_utils.models.recipe import Pooled

EXPERT_COUNT, SOFT_INDEX = 3, 2  # the order is broad, sharp, soft
BROAD_PENALTY = 0.002
SHARP_PENALTY = 0.0002  # small, since the F weights already suppress most features
SOFT_PENALTY = 0.005
MAX_WEIGHTED_FEATURES = 1000  # of the sharp and soft experts; more would only add time
COVARIANCE_SHRINKAGE = 0.05  # of the mean variance, added to the discriminant's singular covariance
MIN_SCORE_SCALE = 1e-3  # prevents scaling near-constant scores up to unit variance


@dataclass
class OmicExperts:
    """One omic's experts. `x @ weights + offsets` gives their standardised class scores."""

    weights: np.ndarray  # features × (experts · classes)
    offsets: np.ndarray
    scores: np.ndarray  # training patients × experts × classes, out of fold

    @classmethod
    def from_raw_scores(cls, weights: np.ndarray, offsets: np.ndarray, scores: np.ndarray) -> Self:
        """Return the experts, with `weights` and `offsets` rescaled to standardise `scores`."""
        centre = scores.mean(axis=0)
        scale = (scores - centre).std(axis=(0, 2)).clip(MIN_SCORE_SCALE).repeat(scores.shape[2])
        scores = (scores - centre) / scale.reshape(centre.shape)
        return cls(weights / scale, (offsets - centre.ravel()) / scale, scores)


def fit_experts(
    x: np.ndarray,
    basis: PCABasis,
    y: np.ndarray,
    n_classes: int,
    folds: list[np.ndarray],
    settings: Pooled,
) -> OmicExperts:
    """Fit the experts of one omic to all folds, and score each fold by a fit to the others.

    Args:
        x: patients × features.
        basis: the PCA basis of `x`.
        y: the class indices.
        n_classes: the number of classes.
        folds: disjoint holdout masks. A patient in no fold is scored, and their label is not used.
        settings: `weighting` enables the F weights, and `out_of_fold` the refits.

    Returns:
        The experts, and their scores of all patients.
    """
    points = basis.coordinates

    def fit_model(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the broad expert's weights on `basis`, and the other experts' on the features."""
        labels = np.concatenate([y[rows], np.arange(n_classes)])
        is_weighted = settings.weighting and rows.any()
        f_scores = compute_f_scores(x[rows], y[rows]) if is_weighted else None
        broad = fit_ridge_regression(
            add_pseudo_observations(points[rows], n_classes), labels, BROAD_PENALTY * x.shape[1]
        )
        return broad, _fit_weighted_experts(x, rows, labels, f_scores)

    def compute_scores(model: tuple[np.ndarray, np.ndarray], rows: np.ndarray) -> np.ndarray:
        broad, weighted = model
        scores = np.hstack([points[rows] @ broad, x[rows] @ weighted[:-1] + weighted[-1]])
        return scores.reshape(-1, EXPERT_COUNT, n_classes)

    is_fitted = np.any(folds, axis=0)
    if settings.out_of_fold:
        (broad, weighted), scores = predict_out_of_fold(fit_model, compute_scores, folds)
    else:
        broad, weighted = fit_model(is_fitted)
        scores = compute_scores((broad, weighted), np.ones(len(x), bool))

    # Ridge scores mask rare classes, and a linear discriminant on the scores recovers them.
    directions = _fit_discriminant(scores[is_fitted, SOFT_INDEX], y[is_fitted])
    scores[:, SOFT_INDEX] = scores[:, SOFT_INDEX] @ directions
    weighted[:, n_classes:] = weighted[:, n_classes:] @ directions

    weights = np.hstack([basis.axes @ broad, weighted[:-1]])
    offsets = np.append(np.zeros(n_classes), weighted[-1])
    return OmicExperts.from_raw_scores(weights, offsets, scores)


def add_pseudo_observations(x: np.ndarray, n_classes: int) -> np.ndarray:
    """Return `x` with `n_classes` rows of zeros, the mean, so that every fold has every class."""
    return np.vstack([x, np.zeros((n_classes, x.shape[1]), x.dtype)])


def _fit_weighted_experts(
    x: np.ndarray, rows: np.ndarray, y: np.ndarray, f_scores: np.ndarray | None
) -> np.ndarray:
    """Return the weights of the sharp and soft experts: (features + intercept) × (2 · classes)."""
    n_classes = y.max() + 1
    if f_scores is None:
        columns, f_scores = np.arange(x.shape[1]), np.ones(x.shape[1], np.float32)
    else:
        columns = np.sort(np.argsort(-f_scores)[:MAX_WEIGHTED_FEATURES])
        f_scores = f_scores[columns] + 1e-9
    selected = add_pseudo_observations(x.take(columns, axis=1)[rows], n_classes)
    sharp, soft = f_scores / np.linalg.norm(f_scores), np.sqrt(f_scores / f_scores.sum())

    sample_weight = compute_class_weights(y, n_classes)[y]
    logistic = fit_logistic_regression(selected * sharp, y, sample_weight, SHARP_PENALTY)
    ridge = fit_ridge_regression(selected * soft, y, SOFT_PENALTY)
    weights = np.zeros((x.shape[1] + 1, 2 * n_classes), np.float32)
    weights[columns] = np.hstack([sharp[:, None] * logistic[:-1], soft[:, None] * ridge])
    weights[-1, :n_classes] = logistic[-1]
    return weights


def _fit_discriminant(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the linear discriminant directions of `scores` for `y`: classes × classes."""
    n_classes = scores.shape[1]
    if len(y) < 2:
        return np.zeros((n_classes, n_classes))
    one_hot = np.eye(n_classes)[y]
    centred = scores - scores.mean(axis=0)
    means = one_hot.T @ centred / (one_hot.sum(axis=0)[:, None] + 1)
    covariance = (centred - means[y]).T @ (centred - means[y]) / len(y)
    shrinkage = COVARIANCE_SHRINKAGE * np.trace(covariance) / n_classes + 1e-4
    covariance += shrinkage * np.eye(n_classes)
    directions = np.linalg.solve(covariance, means.T)
    return directions - directions.mean(axis=1, keepdims=True)
