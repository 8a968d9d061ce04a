"""Conformal prediction sets: the minimum probability at which each class enters a set."""

import math

import numpy as np
from scipy.special import softmax

from cmgl_utils.exceptions import ParameterError

_STEPS = 1000  # miscoverage rates are tabulated in thousandths, and rounded down on lookup
# The simulated study: the Dirichlet concentration of its class proportions about the training
# ones, and its added noise relative to the within-class spread of the logits.
SHIFT_CONCENTRATION, SHIFT_NOISE = 10, 0.6
_SHIFT_DRAW_COUNT = 4000  # in all, and at least one per patient


def compute_cutoffs(scores: np.ndarray) -> np.ndarray:
    """Return, for each miscoverage rate α, the ⌊(n + 1) α⌋-th smallest of n `scores`, or else 0.

    `scores` holds each held-out patient's predicted probability of their true class.
    """
    ranked = np.concatenate([[0.0], np.sort(scores)])
    return ranked[len(ranked) * np.arange(_STEPS) // _STEPS]


def compute_cutoff_table(probabilities: np.ndarray, y: np.ndarray, by_class: bool) -> np.ndarray:
    """Tabulate the cutoffs of every class.

    Args:
        probabilities: held-out patients × classes.
        y: their class indices.
        by_class: calibrate each class on its patients only (Mondrian), instead of on all.

    Returns:
        Classes × miscoverage rates.
    """
    scores = probabilities[np.arange(len(y)), y]
    classes = range(probabilities.shape[1])
    return np.stack([compute_cutoffs(scores[y == c] if by_class else scores) for c in classes])


def compute_shifted_cutoff_table(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Tabulate each class's cutoffs for patients of another study.

    Each held-out patient is drawn several times, with two errors that a new study adds to the
    logits: that of centring it at the wrong class proportions, and measurement noise.

    Args:
        logits: held-out patients × classes.
        y: their class indices.

    Returns:
        Classes × miscoverage rates.
    """
    rng, draw_count = np.random.default_rng(0), max(1, _SHIFT_DRAW_COUNT // len(y))
    members = y == np.arange(logits.shape[1])[:, None]
    means = members @ logits / members.sum(axis=1, keepdims=True).clip(1)
    prior, rows = members.mean(axis=1), np.tile(np.arange(len(y)), draw_count)
    errors = rng.dirichlet(SHIFT_CONCENTRATION * prior, len(rows)) - prior
    noise = SHIFT_NOISE * (logits - means[y])[rng.permutation(rows)]
    scores = softmax(logits[rows] + errors @ means + noise, axis=1)[np.arange(len(rows)), y[rows]]
    # One score per patient, so that a small class keeps its finite-sample correction.
    ranked = (np.sort(scores[mask[rows]])[draw_count // 2 :: draw_count] for mask in members)
    return np.stack([compute_cutoffs(class_scores) for class_scores in ranked])


def get_cutoffs(table: np.ndarray, coverage: float) -> np.ndarray:
    """Return each class's cutoff in `table` at `coverage`; 0 if the class has too few patients."""
    if not 0 < coverage < 1:
        raise ParameterError(f"coverage must be between 0 and 1, such as 0.9; got {coverage}.")
    return table[:, min(math.floor(_STEPS * (1 - coverage) + 1e-6), _STEPS - 1)]
