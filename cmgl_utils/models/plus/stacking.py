"""Stacking on out-of-fold predictions, for any outcome."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cmgl_utils.data.outcomes import Outcome
from cmgl_utils.models.nn.lbfgs import minimise_loss, minimise_objective

# L2 penalties on the summed loss, so that each weighs less than one patient does.
MIXING_PENALTY, BIAS_PENALTY, REDUNDANCY_PENALTY = 0.25, 0.1, 0.05
# Bounds of the mixing, bias and redundancy. Only the 0 is expected to be active.
STACKING_BOUNDS = [(0.0, 50.0), (-20.0, 20.0), (-8.0, 8.0)]
PARTIAL_PATTERN_WEIGHT = 0.25  # of each omic alone and each omitted, relative to all omics


class StackingWeights(NamedTuple):
    """The result of `fit_stacking_weights`."""

    mixing: Tensor  # omics × experts, non-negative
    bias: Tensor  # omics × outputs
    redundancy: Tensor  # omics × omics: the log of how far the second discounts the first
    shift: Tensor  # outputs: the change of the intercept


def predict_out_of_fold[T](
    fit_model: Callable[[np.ndarray], T],
    compute_scores: Callable[[T, np.ndarray], np.ndarray],
    folds: list[np.ndarray],
) -> tuple[T, np.ndarray]:
    """Fit a model to the rows of all folds, and score each fold by a model of the others.

    Args:
        fit_model: fits a model to the rows of a mask.
        compute_scores: gives a model's scores of the rows of a mask.
        folds: disjoint masks. A row in no fold is scored by the full model, and never fitted.

    Returns:
        The full model, and the scores of all rows.
    """
    is_fitted = np.any(folds, axis=0)
    model = fit_model(is_fitted)
    scores = compute_scores(model, np.ones(len(is_fitted), bool))
    for fold in filter(np.any, folds):
        scores[fold] = compute_scores(fit_model(is_fitted & ~fold), fold)
    return model, scores


def fit_stacking_weights(
    outcome: Outcome,
    scores: Tensor,
    present: Tensor,
    y: Tensor,
    *,
    sample_weight: Tensor,
    offsets: Tensor,
    centring: Tensor,
) -> StackingWeights:
    """Stack the experts of all omics and, with less weight, of each omic omitted and alone.

    Args:
        outcome: supplies the loss.
        scores: patients × omics × experts × outputs, out of fold.
        present: patients × omics, true where the omic was measured.
        y: the encoded targets.
        sample_weight: the weight of each patient.
        offsets: patients × outputs, added to the stacked scores.
        centring: omics × experts × outputs; the bias of each expert if any patient lacks an omic.
            A fitted bias would then learn who was measured, so only the intercept is fitted.

    Returns:
        The weights that minimise the penalised loss.
    """
    patient_count, omic_count, expert_count, output_count = scores.shape
    is_complete, off_diagonal = bool(present.all()), 1 - np.eye(omic_count, dtype=np.float32)
    patterns, pattern_weights = _list_patterns(omic_count)
    weights = pattern_weights[:, None] * sample_weight / (sample_weight.mean() * patient_count)
    # The gradient is written out, since autograd takes several times as long on arrays this small.
    # Indices: p is the pattern, m and k an omic, e the expert, c the output and n the patient.
    trust = patterns[:, :, None] * present.numpy().T
    experts = scores.permute(1, 2, 3, 0).reshape(omic_count, expert_count, -1).numpy()
    centres, base = centring.numpy(), offsets.T.contiguous().numpy()
    penalties = [p / patient_count for p in (MIXING_PENALTY, BIAS_PENALTY, REDUNDANCY_PENALTY)]

    def split_intercept(mixing: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if is_complete:
            return intercept, np.zeros(output_count, np.float32)
        return np.einsum("me,mec->mc", mixing, centres), intercept[0]

    def evaluate_objective(*values: np.ndarray) -> tuple[float, list[np.ndarray]]:
        mixing, intercept, redundancy = values
        bias, shift = split_intercept(mixing, intercept)
        by_omic = (mixing[:, None] @ experts).reshape(*bias.shape, -1) + bias[..., None]
        discount = np.exp(redundancy) * off_diagonal
        divisors = 1 + discount @ trust
        omic_weights = trust / divisors
        stacked = np.einsum("pmn,mcn->pcn", omic_weights, by_omic) + (base + shift[:, None])
        inputs = torch.from_numpy(stacked).requires_grad_()
        loss = (weights * outcome.compute_loss(inputs, y, reduction="none")).sum()
        d_stacked = torch.autograd.grad(loss, inputs)[0].numpy()

        d_omic = np.einsum("pmn,pcn->mcn", omic_weights, d_stacked)
        d_divisors = -np.einsum("pcn,mcn->pmn", d_stacked, by_omic) * omic_weights / divisors
        d_mixing = (experts @ d_omic.reshape(omic_count, -1, 1))[..., 0]
        d_intercept = d_omic.sum(axis=2)
        if not is_complete:
            d_mixing += np.einsum("mc,mec->me", d_intercept, centres)
            d_intercept = d_stacked.sum(axis=(0, 2))[None]
        d_redundancy = discount * np.einsum("pmn,pkn->mk", d_divisors, trust)
        terms = list(zip(penalties, values, (d_mixing, d_intercept, d_redundancy), strict=True))
        total = loss.item() + sum(penalty * np.square(value).sum() for penalty, value, _ in terms)
        return total, [gradient + 2 * penalty * value for penalty, value, gradient in terms]

    initial_values = [
        np.full((omic_count, expert_count), 0.3),
        np.zeros((omic_count if is_complete else 1, output_count)),
        np.zeros((omic_count, omic_count)),
    ]
    mixing, intercept, redundancy = minimise_objective(
        evaluate_objective, initial_values, STACKING_BOUNDS
    )
    bias, shift = split_intercept(mixing, intercept)
    return StackingWeights(*map(torch.tensor, (mixing, bias, redundancy, shift)))


def _list_patterns(omic_count: int) -> tuple[np.ndarray, Tensor]:
    """Return the distinct masks of all omics, each omitted and each alone, and their weights."""
    identity = np.eye(omic_count, dtype=np.float32)
    masks = np.vstack([np.ones_like(identity[0]), 1 - identity, identity])
    patterns, indices = np.unique(masks, axis=0, return_inverse=True)
    weights = [1.0] + [PARTIAL_PATTERN_WEIGHT / omic_count] * (2 * omic_count)
    return patterns, torch.tensor(np.bincount(indices, weights), dtype=torch.float32)


def combine_experts(scores: Tensor, mixing: Tensor, bias: Tensor) -> Tensor:
    """Return patients × omics × outputs: the `scores` weighted by `mixing`, plus `bias`."""
    return (scores * mixing.unsqueeze(-1)).sum(2) + bias


def compute_omic_weights(trust: Tensor, redundancy: Tensor) -> Tensor:
    """Return each omic's `trust`, discounted by `redundancy` for every other trusted omic."""
    discount = redundancy.exp() * (1 - torch.eye(len(redundancy), device=trust.device))
    return trust / (1 + trust @ discount.T)


def fit_blend_weights(
    outcome: Outcome,
    parts: Tensor,
    y: np.ndarray,
    prior_mean: Tensor,
    bounds: list[tuple[float, float]],
    ratio_penalty: float = 0,
    prior_precision: Tensor | None = None,
) -> tuple[Tensor, float]:
    """Fit the weights with which the scores of several models are summed.

    Args:
        outcome: supplies the loss.
        parts: models × patients × outputs, out of fold.
        y: the encoded targets.
        prior_mean: the weights are shrunk towards it, with the strength of one patient.
        bounds: the range of each weight.
        ratio_penalty: holds the first weight to `prior_mean[0]` times the second, with the
            strength of this many patients.
        prior_precision: models × models; replaces the identity in the penalty on the weights.

    Returns:
        The weights, and their unpenalised loss.
    """

    def compute_loss(*weights: Tensor) -> Tensor:
        scores = torch.einsum("p,pnc->nc", torch.stack(weights), parts)
        return outcome.compute_loss(scores, torch.from_numpy(y))

    def compute_objective(*weights: Tensor) -> Tensor:
        change = torch.stack(weights) - prior_mean
        penalty = (
            change.square().sum() if prior_precision is None else change @ prior_precision @ change
        )
        if ratio_penalty:
            penalty = penalty + ratio_penalty * (weights[0] - prior_mean[0] * weights[1]).square()
        return compute_loss(*weights) + penalty / len(y)

    optimum = minimise_loss(compute_objective, list(prior_mean), bounds)
    return torch.stack(optimum), float(compute_loss(*optimum))
