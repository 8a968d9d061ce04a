"""The losses of CMGL, numbered as in the paper."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cmgl_utils.models.nn.training import GENERATOR


def compute_dirichlet_opinion(evidence: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean π = α / S and the uncertainty u = C / S, for α = `evidence` + 1 (1–4)."""
    strength = (evidence + 1).sum(-1, keepdim=True)
    return (evidence + 1) / strength, evidence.shape[-1] / strength.squeeze(-1)


def compute_entropy(p: Tensor) -> Tensor:
    """Return the entropy, in nats, of the probabilities on the last axis of `p`."""
    return -(p * p.clamp_min(1e-12).log()).sum(-1)


def compute_kl_from_uniform(alpha: Tensor) -> Tensor:
    """Return KL(Dir(`alpha`) ‖ Dir(1)), with the classes on the last axis."""
    strength = alpha.sum(-1)
    normaliser = strength.lgamma() - alpha.lgamma().sum(-1) - math.lgamma(alpha.shape[-1])
    return normaliser + ((alpha - 1) * (alpha.digamma() - strength.digamma()[..., None])).sum(-1)


def compute_evidential_loss(evidence: Tensor, y: Tensor, kl_weight: float) -> Tensor:
    """Return the expected cross-entropy, plus a penalty on evidence for incorrect classes.

    Args:
        evidence: patients × omics × classes.
        y: the class indices.
        kl_weight: the weight of the penalty.
    """
    alpha = evidence + 1
    is_true_class = functional.one_hot(y, alpha.shape[-1]).bool().unsqueeze(1)
    loss = alpha.sum(-1).digamma() - (alpha * is_true_class).sum(-1).digamma()
    if kl_weight:
        loss = loss + kl_weight * compute_kl_from_uniform(alpha.masked_fill(is_true_class, 1.0))
    return loss.mean()


def compute_mixture_loss(evidence: Tensor, confidence: Tensor, y: Tensor) -> Tensor:
    """Return the cross-entropy on `y` of the predictions of `evidence`, mixed by `confidence`."""
    mixture = (confidence.unsqueeze(-1) * compute_dirichlet_opinion(evidence)[0]).sum(1)
    return functional.nll_loss(mixture.log(), y)


def compute_diversity_loss(confidence: Tensor) -> Tensor:
    """Return a penalty on `confidence` (patients × omics) that is near uniform over the omics."""
    entropy_penalty = (compute_entropy(confidence) - 0.3 * math.log(confidence.shape[1])).relu()
    range_penalty = (0.15 - (confidence.amax(1) - confidence.amin(1))).relu()
    return entropy_penalty.mean() + 2 * range_penalty.mean()


def compute_class_weights(y: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the inverse square root of the count in `y` of each of `n_classes`, with mean 1."""
    weights = np.bincount(y, minlength=n_classes).clip(1) ** -0.5
    return (weights / weights.mean()).astype(np.float32)


def compute_smoothed_cross_entropy(
    logits: Tensor, y: Tensor, weights: Tensor, smoothing: float
) -> Tensor:
    """Return the mean class-weighted cross-entropy with label smoothing (11, 12).

    Args:
        logits: patients × classes.
        y: the class indices.
        weights: the weight of each class.
        smoothing: ε, the target probability that is divided among the incorrect classes.
    """
    n_classes = logits.shape[1]
    losses = functional.cross_entropy(
        logits.float(), y, reduction="none", label_smoothing=smoothing * n_classes / (n_classes - 1)
    )
    return (weights[y] * losses).mean()


def compute_contrastive_loss(
    embedding: Tensor, y: Tensor, max_patients: int, temperature: float = 0.1, n_classes: int = -1
) -> Tensor:
    """Return the supervised contrastive loss (13).

    Args:
        embedding: patients × dimensions.
        y: the class indices.
        max_patients: with more patients, each call uses a new random sample of this size.
        temperature: the divisor of the cosine similarities.
        n_classes: the number of classes. The default, -1, reads it from `y`, which waits for a GPU.
    """
    if len(y) > max_patients:
        sample = torch.randperm(len(y), generator=GENERATOR.get(), device=y.device)[:max_patients]
        embedding, y = embedding[sample], y[sample]
    with torch.autocast(y.device.type, enabled=False):
        unit_vectors = functional.normalize(embedding.float(), dim=1)
        one_hot = functional.one_hot(y, n_classes).float()
        n_positives = one_hot @ one_hot.sum(0) - 1
        # Summing each class first gives the positives' term without a patients × patients mask.
        positive_sums = (unit_vectors * (one_hot @ (one_hot.T @ unit_vectors) - unit_vectors)).sum(
            1
        ) / temperature
        scores = (unit_vectors / temperature) @ unit_vectors.T
        scores.diagonal().fill_(-1e4)
        losses = scores.logsumexp(1) - positive_sums / n_positives.clamp_min(1)
        is_anchor = n_positives > 0
        return (losses * is_anchor).sum() / is_anchor.sum().clamp_min(1)
