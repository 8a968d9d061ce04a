"""Prevent a model from learning the pattern of missing omics.

If one class was measured more often, the presence of an omic predicts the label in the training
cohort, but does not generalise to new patients.
"""

import numpy as np


def balance_missingness(
    present: np.ndarray, y: np.ndarray, donor_mask: np.ndarray, seed: int
) -> np.ndarray:
    """Choose hot-deck donors so that each omic is missing equally often in every class.

    Where a class lacks an omic more often than another class does, its excess patients take the
    profile of a donor, drawn without regard to class.

    Args:
        present: patients × omics, true where the omic is observed.
        y: the class indices.
        donor_mask: the patients whose profiles may be copied.
        seed: the seed of the draws.

    Returns:
        Patients × omics: the row index of the profile to train on, by default the patient's.
    """
    rng = np.random.default_rng(seed)
    sources = np.tile(np.arange(len(present))[:, None], present.shape[1])
    classes = [y == code for code in np.unique(y)]
    for omic, observed in enumerate(present.T):
        min_fraction = min(np.mean(~observed[members]) for members in classes)
        for members in classes:
            missing = rng.permutation(np.flatnonzero(members & ~observed))
            excess = missing[round(min_fraction * members.sum()) :]
            sources[excess, omic] = rng.choice(np.flatnonzero(observed & donor_mask), len(excess))
    return sources


def compute_missingness_offsets(present: np.ndarray, y: np.ndarray, n_classes: int) -> np.ndarray:
    """Compute the log frequency of each patient's missingness pattern in each class.

    Added to the logits in training and never in prediction, the offsets remove any gain from
    learning the pattern.

    Args:
        present: patients × omics, true where the omic is observed.
        y: the class indices.
        n_classes: the number of classes.

    Returns:
        Patients × classes; all 0 if no omic is missing.
    """
    pattern = np.unique(present, axis=0, return_inverse=True)[1]
    counts = np.zeros((pattern.max() + 1, n_classes))
    np.add.at(counts, (pattern, y), 1)
    counts += counts.sum(axis=1, keepdims=True) / len(y)  # smooth with one pseudo-count per class
    return np.log(counts / counts.sum(axis=0))[pattern].astype(np.float32)
