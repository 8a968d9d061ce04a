"""The expert of a model that is trained on several studies.

The inner folds share their studies, so stacking favours the few markers that are strongest in
those. A dense model spreads its weight, and averages out another platform's errors in single
features. Such a model therefore gives half of each omic's evidence.
"""

import numpy as np

from cmgl_utils.models.plus.components import PCABasis
from cmgl_utils.models.plus.experts import SHARP_PENALTY, OmicExperts, add_pseudo_observations
from cmgl_utils.models.plus.pool import PooledEvidence
from cmgl_utils.models.plus.solvers import fit_logistic_regression
from cmgl_utils.models.plus.stacking import predict_out_of_fold
from cmgl_utils.models.recipe import Pooled


def average_with_dense_expert(
    experts: OmicExperts, basis: PCABasis, y: np.ndarray, folds: list[np.ndarray]
) -> OmicExperts:
    """Average the stacked experts of one omic with a logistic regression on all its features.

    Each is calibrated first, so that an uninformative one adds nothing.

    Args:
        experts: the result of `fit_experts`.
        basis: the PCA basis of the omic.
        y: the class indices.
        folds: the holdout masks that `experts` were fitted with.

    Returns:
        One expert, with its out-of-fold scores.
    """
    class_count, is_fitted = experts.scores.shape[2], np.any(folds, axis=0)
    weights, offsets, scores = 0.0, 0.0, 0.0
    for part in (experts, _fit_dense_expert(basis, y, class_count, folds)):
        pool = PooledEvidence(1, class_count, Pooled())
        pool.fit([part], np.ones((len(y), 1), bool), y, is_fitted)
        mixing = pool.mixing[0].numpy()
        weights += mixing @ part.weights.reshape(-1, len(mixing), class_count)
        offsets += mixing @ part.offsets.reshape(-1, class_count)
        scores += mixing[None] @ part.scores
    return OmicExperts.from_raw_scores(weights, offsets, scores)


def _fit_dense_expert(
    basis: PCABasis, y: np.ndarray, class_count: int, folds: list[np.ndarray]
) -> OmicExperts:
    scale = len(basis.axes) ** -0.5  # the variances then sum to 1
    points = scale * basis.coordinates

    def fit_model(rows: np.ndarray) -> np.ndarray:
        labels = np.concatenate([y[rows], np.arange(class_count)])
        x = add_pseudo_observations(points[rows], class_count)
        return fit_logistic_regression(x, labels, np.ones(len(x)), SHARP_PENALTY)

    def compute_scores(model: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return (points[rows] @ model[:-1] + model[-1])[:, None]

    model, scores = predict_out_of_fold(fit_model, compute_scores, folds)
    return OmicExperts.from_raw_scores(scale * basis.axes @ model[:-1], model[-1], scores)
