"""Decide how much of each feature's estimated class effect a batch correction preserves.

Preserving a chance estimate would separate the classes (Nygaard et al. 2016). The effects are
therefore tested, and then shrunk by empirical Bayes.
"""

import numpy as np
from scipy import special

EFFECT_ALPHA = 0.025  # of each of the two tests for a class effect
# The components of the prior: the variance of a true effect over its sampling variance.
_VARIANCE_RATIOS = np.append(0, 2.0 ** np.arange(-2, 13))
_EM_ITERATION_COUNT = 30


def has_sparse_effect(r_squared: np.ndarray, degrees: np.ndarray, rank: int) -> bool:
    """Return whether any feature differs between the classes, by Simes' test.

    Args:
        r_squared: the fraction of each feature's variance that the classes explain.
        degrees: each feature's total degrees of freedom, which exceed `rank`.
        rank: the degrees of freedom of the classes.
    """
    p_values = np.sort(special.betaincc(rank / 2, (degrees - rank) / 2, r_squared))
    return bool((p_values <= EFFECT_ALPHA * np.arange(1, len(degrees) + 1) / len(degrees)).any())


def compute_shrinkage(r_squared: np.ndarray, degrees: np.ndarray, rank: int) -> np.ndarray:
    """Return the posterior mean of each feature's effect, as a fraction of its estimate.

    The prior is a mixture of Zellner's g-priors, whose weights are fitted to all features by EM.
    The arguments are those of `has_sparse_effect`.
    """
    g = _VARIANCE_RATIOS[:, None]
    logs = (degrees - rank) * np.log1p(g) - degrees * np.log1p(g * (1 - r_squared))
    likelihoods = special.softmax(logs / 2, axis=0)
    weights = np.append(len(g), np.ones(len(g) - 1))  # EM starts from half of the features null
    for _ in range(_EM_ITERATION_COUNT):
        weights = weights * (likelihoods @ (1 / (weights @ likelihoods))) / len(degrees)
    return (
        (weights * _VARIANCE_RATIOS / (1 + _VARIANCE_RATIOS))
        @ likelihoods
        / (weights @ likelihoods)
    )
