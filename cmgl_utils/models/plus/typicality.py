"""Detection of corrupted profiles from the fraction of variance on the principal axes.

A valid profile has much of its variance on the training patients' leading principal axes. Noise, or
a profile whose features are permuted, does not.
"""

import numpy as np
import torch
from torch import Tensor

MAX_TYPICALITY_AXES = 20
FEATURES_PER_AXIS = 4  # so isotropic noise has at most a quarter of its variance on the axes
MIN_EXPLAINED_FRACTION = 1e-4  # keeps the logit finite
MIN_TYPICALITY_SD = 0.1  # a small sample of logits can underestimate the standard deviation
TRUST_STEEPNESS = 5  # trust goes from 1% to 99% over about two standard deviations
HARMONISED_MARGIN = 2  # standard deviations by which another platform may lower the typicality


def compute_explained_logit(components: Tensor, squared_norms: Tensor, n_features: int) -> Tensor:
    """Return the typicality: the logit of the fraction of each squared norm on the leading axes.

    Args:
        components: patients × principal components.
        squared_norms: the squared norm of each profile.
        n_features: the omic's feature count, which limits the number of axes.
    """
    leading = components[:, : _count_axes(n_features)]
    return (leading.square().sum(1) / squared_norms.clamp_min(1e-6)).logit(MIN_EXPLAINED_FRACTION)


def fit_trust_curve(logits: np.ndarray) -> np.ndarray:
    """Return the midpoint and scale of the trust sigmoid, from out-of-fold typicality `logits`.

    The midpoint is one standard deviation below the 1st percentile, and at least three below the
    mean.
    """
    sd = max(MIN_TYPICALITY_SD, float(logits.std()))
    lower_bound = min(np.quantile(logits, 0.01), logits.mean() - 2 * sd)
    return np.array([lower_bound - sd, sd / TRUST_STEEPNESS])


def compute_trust(logits: Tensor, trust_curve: Tensor) -> Tensor:
    """Return a trust from 0 to 1 for each of the typicality `logits`, under `trust_curve`."""
    return torch.sigmoid((logits - trust_curve[0]) / trust_curve[1]).detach()


def relax_trust_curve(trust_curve: Tensor, n_features: int) -> Tensor:
    """Return `trust_curve` for harmonised profiles of `n_features` features.

    Its midpoint falls by `HARMONISED_MARGIN`, but at most halfway to the typicality of noise.
    """
    midpoint, scale = trust_curve
    noise = torch.tensor(_count_axes(n_features) / n_features).logit(MIN_EXPLAINED_FRACTION).item()
    margin = torch.minimum(HARMONISED_MARGIN * TRUST_STEEPNESS * scale, (midpoint - noise) / 2)
    return torch.stack([midpoint - margin.clamp_min(0), scale])


def _count_axes(n_features: int) -> int:
    return max(1, min(MAX_TYPICALITY_AXES, n_features // FEATURES_PER_AXIS))
