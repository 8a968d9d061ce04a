"""Add clinical covariates to a fitted network, as a linear term in its logits."""

from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from cmgl_utils.models.nn.lbfgs import minimise_loss

PENALTIES = (100.0, 10.0, 1.0)  # L2, on the summed loss


def fit_covariate_weights(
    logits: Tensor, design: np.ndarray, y: np.ndarray, folds: list[np.ndarray]
) -> tuple[Tensor, Tensor]:
    """Fit a ridge multinomial regression with the omics' logits as its offset.

    The penalty is selected by cross-validation. The weights are 0 unless they lower its loss by
    more than one standard error.

    Args:
        logits: patients × classes, out of fold.
        design: patients × encoded covariates, centred.
        y: the class indices.
        folds: disjoint holdout masks that cover all patients.

    Returns:
        The weights, as covariates × classes, and the out-of-fold logits with the covariates.
    """
    x, targets = torch.from_numpy(design), torch.from_numpy(y)
    zeros = torch.zeros(x.shape[1], logits.shape[1])

    def fit_weights(rows: np.ndarray, penalty: float) -> Tensor:
        def compute_loss(weights: Tensor) -> Tensor:
            loss = cross_entropy(logits[rows] + x[rows] @ weights, targets[rows])
            return loss + penalty * weights.square().sum() / (2 * int(rows.sum()))

        return minimise_loss(compute_loss, [zeros], [(-20.0, 20.0)])[0]

    candidates = {penalty: logits.clone() for penalty in PENALTIES}
    for (penalty, candidate), fold in product(candidates.items(), folds):
        candidate[fold] += x[fold] @ fit_weights(~fold, penalty)
    best = min(candidates, key=lambda penalty: float(cross_entropy(candidates[penalty], targets)))
    before, after = (
        cross_entropy(z, targets, reduction="none") for z in (logits, candidates[best])
    )
    if (before - after).mean() <= (before - after).std() / len(y) ** 0.5:
        return zeros, logits
    return fit_weights(np.ones(len(y), bool), best), candidates[best]
