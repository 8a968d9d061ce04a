"""Measure how well groups recur in subsamples of the patients, and choose their number."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import softmax

from cmgl_utils.graphs.grouping import Mixture, cluster_profiles
from cmgl_utils.graphs.profiles import Profiles

SUBSAMPLE_COUNT, NULL_COUNT = 80, 8
MIN_STABILITY = 0.5  # below it, a group's best match differs in more patients than it shares
STABILITY_EXPONENT, INVERSE_TEMPERATURE = 4, 4
_SUBSAMPLE_FRACTION = 2 / 3
_MAX_SUBSAMPLE_SIZE, _SUBSAMPLE_SIZE_PER_GROUP = 350, 25  # the larger limit applies


def fit_subsamples(
    profiles: Profiles, counts: Sequence[int], measure: str, repeats: int, rng: np.random.Generator
) -> dict[int, list[Mixture]]:
    """Cluster random subsamples of the patients.

    Args:
        profiles: the patients.
        counts: the numbers of groups.
        measure: the similarity measure of the graph.
        repeats: the number of subsamples.
        rng: the source of the subsamples.

    Returns:
        For each of `counts`, the mixture of each subsample.
    """
    max_size = max(_MAX_SUBSAMPLE_SIZE, _SUBSAMPLE_SIZE_PER_GROUP * max(counts))
    size = min(int(_SUBSAMPLE_FRACTION * len(profiles)), max_size)
    mixtures: dict[int, list[Mixture]] = {count: [] for count in counts}
    for _ in range(repeats):
        subsample = profiles[rng.permutation(len(profiles))[:size]]
        partitions = cluster_profiles(subsample, counts, measure)
        for count, memberships in zip(counts, partitions, strict=True):
            mixtures[count].append(Mixture.fit(subsample, memberships))
    return mixtures


def compute_jaccard(partitions: Sequence[np.ndarray], count: int) -> np.ndarray:
    """Compute the Jaccard index of every two groups of several partitions.

    Args:
        partitions: for each partition, every patient's group index.
        count: the number of groups in each.

    Returns:
        An array of partitions × groups × partitions × groups.
    """
    indicators = np.hstack([np.eye(count, dtype=np.float32)[groups] for groups in partitions])
    overlap, sizes = indicators.T @ indicators, indicators.sum(axis=0)
    jaccard = overlap / (sizes + sizes[:, None] - overlap).clip(1)
    return jaccard.reshape(len(partitions), count, len(partitions), count)


def compute_stability(profiles: Profiles, mixtures: Sequence[Mixture]) -> float:
    """Average the Jaccard index of each group with its best match in each other subsample.

    Args:
        profiles: the patients whom every mixture classifies.
        mixtures: two or more mixtures with the same number of groups.

    Returns:
        The stability, from 0 to 1.
    """
    partitions = [mixture.predict(profiles) for mixture in mixtures]
    pairs = compute_jaccard(partitions, len(mixtures[0].centres)).max(axis=3).mean(axis=1)
    return float(pairs[~np.eye(len(pairs), dtype=bool)].mean())


def compute_patient_stability(
    profiles: Profiles, groups: np.ndarray, mixtures: Sequence[Mixture]
) -> np.ndarray:
    """Compute how often each patient is in the best match of their group.

    Args:
        profiles: the patients.
        groups: their group indices.
        mixtures: the mixtures of the subsamples, with as many groups as `groups`.

    Returns:
        For each patient, a fraction of `mixtures`.
    """
    partitions = np.array([mixture.predict(profiles) for mixture in mixtures])
    jaccard = compute_jaccard([groups, *partitions], len(mixtures[0].centres))
    best_matches = jaccard[0, :, 1:].argmax(axis=2)
    return (best_matches[groups] == partitions.T).mean(axis=1)


def compare_with_null(
    profiles: Profiles, stability: pd.Series, measure: str, rng: np.random.Generator
) -> pd.DataFrame:
    """Compare the stability with that of Gaussian cohorts with the same covariance.

    Args:
        profiles: the patients.
        stability: their stability, indexed by the number of groups.
        measure: the similarity measure of the graph.
        rng: the source of the null cohorts.

    Returns:
        The columns `stability`, `noise`, `gain` and `z` of `Discovery.by_number`.
    """
    rows = []
    for _ in range(NULL_COUNT):
        cohort = profiles.sample_null(rng)
        pairs = fit_subsamples(cohort, list(stability.index), measure, 2, rng)
        rows.append([compute_stability(cohort, pair) for pair in pairs.values()])
    null = np.array(rows)
    # Stability saturates at 1, so `z` compares the logarithms of the instability.
    observed, expected = np.log(1.005 - stability), np.log(1.005 - null)
    noise = null.mean(axis=0)
    return stability.to_frame("stability").assign(
        noise=noise,
        gain=(stability - noise) / (1 - noise).clip(1e-9),
        z=(expected.mean(axis=0) - observed) / expected.std(axis=0, ddof=1).clip(0.05),
    )


def compute_count_weights(stability: pd.Series) -> pd.Series:
    """Weight each number of groups by a softmax of the number times a power of its stability.

    Merging true groups can be as stable as separating them, so the number itself is a factor.

    Args:
        stability: the stability, indexed by the number of groups.

    Returns:
        Weights that sum to 1, with the same index.
    """
    scores = stability.index.to_numpy() * stability.to_numpy() ** STABILITY_EXPONENT
    return pd.Series(softmax(INVERSE_TEMPERATURE * scores), stability.index)


def select_group_count(stability: pd.Series) -> int:
    """Return the rounded mean number of groups under `compute_count_weights(stability)`.

    Unlike an argmax, the mean is continuous in `stability`: sampling error shifts it gradually,
    and does not switch it between two distant numbers that score alike.
    """
    return round(np.average(stability.index, weights=compute_count_weights(stability)))
