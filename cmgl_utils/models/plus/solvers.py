"""Solvers for small linear models, of which CMGL+ fits dozens."""

import numpy as np
from scipy import linalg, optimize
from scipy.special import softmax

from cmgl_utils.data.likelihoods import Likelihood

LOGISTIC_STEP_COUNT = 30


def fit_logistic_regression(
    x: np.ndarray,
    y: np.ndarray,
    sample_weight: np.ndarray,
    penalty: float,
    step_count: int = LOGISTIC_STEP_COUNT,
) -> np.ndarray:
    """Fit a multinomial logistic regression.

    The curvature of the loss is at most one half (Böhning 1992), so each step is a ridge regression
    with the same matrix, which is inverted once. scikit-learn's solver takes four times as long on
    tables of this size.

    Args:
        x: patients × features.
        y: the class indices.
        sample_weight: the weight of each patient in the mean cross-entropy.
        penalty: the loss includes `penalty` / 2 times the squared weights.
        step_count: the number of iterations.

    Returns:
        The weights: (features + intercept) × classes.
    """
    sample_weight = (sample_weight / sample_weight.sum()).astype(x.dtype)
    sqrt_weight, centre = np.sqrt(sample_weight), sample_weight @ x
    x = (x - centre) * sqrt_weight[:, None]
    is_wide = x.shape[0] < x.shape[1]
    gram = x @ x.T if is_wide else x.T @ x
    gram[np.diag_indices_from(gram)] += 2 * penalty
    inverse = linalg.inv(gram, overwrite_a=True, check_finite=False, assume_a="pos")

    # Classes are the rows here, so that the softmax is vectorised over the patients.
    targets = (y == np.arange(y.max() + 1)[:, None]).astype(x.dtype)
    scores = lookahead = np.zeros_like(targets)
    for step in range(step_count):
        response = lookahead + 2 * (targets - softmax(lookahead, axis=0))
        intercept = (response @ sample_weight)[:, None]
        centred = (response - intercept) * sqrt_weight
        solution = (centred if is_wide else centred @ x) @ inverse
        fitted = centred - 2 * penalty * solution if is_wide else solution @ x.T
        previous, scores = scores, intercept + fitted / sqrt_weight
        lookahead = scores + step / (step + 3) * (scores - previous)  # Nesterov's momentum
    weights = (solution @ x if is_wide else solution).T
    return np.vstack([weights, intercept.T - centre @ weights])


def fit_ridge_regression(x: np.ndarray, y: np.ndarray, penalty: float) -> np.ndarray:
    """Return the ridge weights of `x` for the centred indicators of `y`; `penalty` is per patient.

    scikit-learn's `Ridge` gives the same weights. A fit calls this dozens of times on small tables,
    where the input validation of `Ridge` makes it up to six times slower.
    """
    targets = np.eye(y.max() + 1, dtype=x.dtype)[y]
    targets -= targets.mean(axis=0)
    x = x - x.mean(axis=0)
    is_wide = x.shape[0] < x.shape[1]
    gram = x @ x.T if is_wide else x.T @ x
    gram[np.diag_indices_from(gram)] += penalty * len(x)
    factor = linalg.cho_factor(gram, overwrite_a=True, check_finite=False)
    solution = linalg.cho_solve(factor, targets if is_wide else x.T @ targets, check_finite=False)
    return x.T @ solution if is_wide else solution


def fit_penalised_likelihood(
    likelihood: Likelihood,
    x: np.ndarray,
    variances: np.ndarray,
    offset: np.ndarray | float = 0.0,
    tolerance: float = 0.03,
) -> np.ndarray:
    """Fit a ridge Cox or linear model by L-BFGS, in time and memory linear in the size of `x`.

    Args:
        likelihood: the loss of the scores `x @ weights + offset`.
        x: patients × features.
        variances: each weight's prior variance; the loss includes `weight² / (2 · variance)`.
        offset: a fixed part of each patient's score.
        tolerance: the largest remaining gradient, in units of each weight's standard error.

    Returns:
        The weights.
    """
    if not x.shape[1]:
        return np.zeros(0)
    curvature = likelihood.evaluate(np.zeros(len(x)) + offset).weights.astype(x.dtype)
    # Scaling the Hessian's diagonal to 1 cuts the iterations to about ten.
    scales = (np.einsum("i,ij,ij->j", curvature, x, x) + 1 / variances) ** -0.5

    def evaluate_objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = scales * point
        loss, residuals, _ = likelihood.evaluate(x @ weights.astype(x.dtype) + offset)
        gradient = weights / variances - residuals.astype(x.dtype) @ x
        return loss + weights @ (weights / variances) / 2, scales * gradient

    options = {"gtol": tolerance, "ftol": 0, "maxiter": 200}
    start = np.zeros(x.shape[1])
    result = optimize.minimize(
        evaluate_objective, start, jac=True, method="L-BFGS-B", options=options
    )
    return scales * result.x
