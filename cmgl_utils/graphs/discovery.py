"""`discover`: unsupervised clustering of patients."""

import warnings
from dataclasses import dataclass
from math import isqrt
from numbers import Integral

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.splits import encode_groups
from cmgl_utils.exceptions import DataError, DiscoveryWarning, ParameterError
from cmgl_utils.graphs.confounding import find_confounders
from cmgl_utils.graphs.grouping import Mixture, cluster_profiles, refine_with_em
from cmgl_utils.graphs.measures import Measure
from cmgl_utils.graphs.profiles import Profiles, find_batch_effects
from cmgl_utils.graphs.separation import (
    THRESHOLDS,
    compute_dip_score,
    compute_mixture_score,
    compute_simplex_score,
)
from cmgl_utils.graphs.stability import (
    MIN_STABILITY,
    SUBSAMPLE_COUNT,
    compare_with_null,
    compute_count_weights,
    compute_patient_stability,
    compute_stability,
    fit_subsamples,
    select_group_count,
)
from cmgl_utils.threads import limit_threads

MAX_GROUP_COUNT = 10  # when `n_groups` is None
_MIN_PATIENTS_PER_GROUP, _MIN_PATIENTS_TO_CHOOSE = 5, 20
_MAX_GRAPH_SIZE = 2000  # further patients are added at the expectation–maximisation step


@dataclass
class Discovery:
    """Groups, and the evidence for them.

    Attributes:
        groups: what `discover` returns.
        stability: for each patient, the fraction of subsamples that assign them to their group.
        by_number: a row for each number of groups that was tried. `stability` is the Jaccard
            index of a group between two subsamples, and `noise` the same in Gaussian cohorts
            with no groups. `gain` is (stability − noise) / (1 − noise), and `z` the
            standardised difference; both are descriptive. `weight` is the number's weight
            in `chosen`. `clear` is true if the cohort has groups and this number is
            `chosen` or has a stability of 0.5 or more.
        chosen: the weighted mean number of groups, rounded, whatever `n_groups` is; 1 if no
            test of `separation` passed.
        separation: the `score` and `threshold` of the three tests for groups against a
            continuum, and whether each `passed`.
        confounders: a row for each technical variable from which `groups` cannot be separated:
            a batch column, the sample ID prefix, or a pattern of missing omics or features.
        removed_batches: for each adjusted omic, the batch columns that were removed from it.
    """

    groups: pd.Series
    stability: pd.Series
    by_number: pd.DataFrame
    chosen: int
    separation: pd.DataFrame
    confounders: pd.DataFrame
    removed_batches: dict[str, list[str]]


def discover(
    cohort: Cohort,
    n_groups: int | None = None,
    *,
    measure: str = "cosine-similarity",
    remove_batches: bool = True,
    random_state: int | None = 0,
) -> pd.Series:
    """Cluster the patients on one graph over all omics.

    It uses no labels, and a patient needs only one of the omics. It warns if the groups coincide
    with a batch column, the sample ID prefix, or a pattern of missing omics or features.

    Args:
        cohort: the patients.
        n_groups: the number of groups, even for noise. By default it tests for groups against a
            continuum, and chooses their number, up to ten or √(patients / 2), by a consensus of
            subsamples. If it finds none, it warns and returns a single group.
        measure: one of the six measures of the similarity study.
        remove_batches: first remove each column of `cohort.batches` from the omics it affects.
        random_state: the seed of the subsamples.

    Returns:
        Each patient's group. "group 1" is the largest.

    >>> from cmgl_utils import discover, load_cohort
    >>> cohort = load_cohort("tcga-acc")
    >>> groups = discover(cohort, n_groups=2)
    >>> len(groups), cohort.labels.groupby(groups).agg(lambda labels: labels.mode()[0]).to_dict()
    (92, {'group 1': 'C1A', 'group 2': 'C1B'})
    """
    search = GroupSearch(cohort, n_groups, measure, remove_batches, random_state)
    if n_groups is None and search.test_separation()["passed"].any():
        n_groups = select_group_count(search.measure_stability(search.counts)[0])
    groups = search.assign_groups(n_groups or 1)
    if n_groups is None:
        warnings.warn(
            f"{cohort.name}: no groups were found. The patients cannot be distinguished from a "
            "continuum, so all are in group 1. Pass n_groups to split them regardless.",
            DiscoveryWarning,
            stacklevel=2,
        )
    elif len(confounders := find_confounders(cohort, groups)):
        warnings.warn(
            f"{cohort.name}: the groups cannot be separated from {confounders.index[0]}, so they "
            "may be technical and not subtypes.",
            DiscoveryWarning,
            stacklevel=2,
        )
    return groups


def discover_in_detail(
    cohort: Cohort,
    n_groups: int | None = None,
    *,
    measure: str = "cosine-similarity",
    remove_batches: bool = True,
    random_state: int | None = 0,
) -> Discovery:
    """Compute the groups of `discover`, with their stability, separation and confounders.

    Args:
        cohort: the patients.
        n_groups: the number of groups; by default, it is chosen.
        measure: one of the six measures of the similarity study.
        remove_batches: first remove each column of `cohort.batches` from the omics it affects.
        random_state: the seed of the subsamples and of the null cohorts.

    Returns:
        The groups and the evidence for them, instead of the warnings of `discover`.

    >>> from cmgl_utils.data.simulate import simulate_cohort
    >>> result = discover_in_detail(simulate_cohort(60, n_classes=3, signal=4))
    >>> result.chosen, bool(result.by_number.loc[3, "clear"]), bool(result.stability.mean() > 0.9)
    (3, True, True)
    """
    search = GroupSearch(cohort, n_groups, measure, remove_batches, random_state)
    separation = search.test_separation()
    stability, mixtures = search.measure_stability(sorted({*search.counts, n_groups or 2}))
    candidates = stability.loc[search.counts]
    chosen = select_group_count(candidates) if separation["passed"].any() else 1
    with limit_threads(search.sample.values.size):
        table = compare_with_null(search.sample, stability, measure, search.rng)
    table["weight"] = compute_count_weights(candidates).reindex(table.index, fill_value=0)
    table["clear"] = (chosen > 1) & ((stability >= MIN_STABILITY) | (table.index == chosen))

    count = int(n_groups or chosen)
    groups = search.assign_groups(count)
    patient_stability = pd.Series(1.0, groups.index, name="stability")
    if count > 1:
        codes = pd.factorize(groups)[0]
        patient_stability[:] = compute_patient_stability(search.profiles, codes, mixtures[count])
    confounders = find_confounders(cohort, groups)
    return Discovery(
        groups, patient_stability, table, chosen, separation, confounders, search.removed_batches
    )


class GroupSearch:
    """A validated request. Groups are fitted on one sample per person, and assigned to all."""

    def __init__(
        self, cohort: Cohort, n_groups: object, measure: str, remove_batches: bool, seed: int | None
    ) -> None:
        if not isinstance(cohort, Cohort):
            type_name = type(cohort).__name__
            raise ParameterError(f"discover takes a Cohort, not a {type_name}: see load_cohort.")
        Measure(measure)
        if seed is not None and not (isinstance(seed, Integral) and int(seed) >= 0):
            raise ParameterError(f"random_state must be an integer >= 0 or None, not {seed!r}.")
        self.cohort, self.measure, self.rng = cohort, measure, np.random.default_rng(seed)

        # Each person is represented by their sample with the most omics.
        order = np.argsort(-cohort.presence.sum(axis=1).to_numpy(), kind="stable")
        self.rows = np.sort(order[np.unique(encode_groups(cohort)[order], return_index=True)[1]])
        _validate_size(cohort.name, len(self.rows), n_groups)
        if len(self.rows) > _MAX_GRAPH_SIZE:
            self.rows = self.rng.permutation(self.rows)
        self.counts = list(range(2, min(MAX_GROUP_COUNT, isqrt(len(self.rows) // 2)) + 1))

        self.value_count = sum(table.size for table in cohort.omics.values())
        with limit_threads(self.value_count):
            self.removed_batches = find_batch_effects(cohort) if remove_batches else {}
        self.profiles = self._compute_profiles(ranks=True)
        if len(unusable := cohort.patients[~self.profiles.is_observed.any(axis=1)]):
            raise DataError(
                f"{cohort.name}: {len(unusable)} patients, such as {unusable[0]!r}, have no "
                "omic that varies among five patients or more. Remove them with `cohort.subset`."
            )
        self.representatives = self.profiles[self.rows]
        self.sample = self.profiles[self.rows[:_MAX_GRAPH_SIZE]]

    def test_separation(self) -> pd.DataFrame:
        """Return `Discovery.separation`."""
        with limit_threads(len(self.sample) ** 2):
            memberships = cluster_profiles(self.sample, self.counts, self.measure)
        partitions = [probabilities.argmax(axis=1) for probabilities in memberships]
        scores = {
            "density dip": compute_dip_score(self.sample, partitions),
            "mixture": compute_mixture_score(self.sample, partitions[0]),
            "simplex": compute_simplex_score(self._compute_profiles(ranks=False)[self.rows]),
        }
        table = pd.DataFrame({"score": scores, "threshold": THRESHOLDS}).rename_axis("test")
        return table.assign(passed=table["score"] >= table["threshold"])

    def measure_stability(self, counts: list[int]) -> tuple[pd.Series, dict[int, list[Mixture]]]:
        """Return the stability of each of `counts`, and the subsamples' mixtures."""
        with limit_threads(self.sample.values.size):
            mixtures = fit_subsamples(self.sample, counts, self.measure, SUBSAMPLE_COUNT, self.rng)
            stability = {count: compute_stability(self.sample, mixtures[count]) for count in counts}
        return pd.Series(stability).rename_axis("groups"), mixtures

    def assign_groups(self, count: int) -> pd.Series:
        """Return every sample's group among `count` groups, numbered by decreasing size."""
        codes = np.zeros(len(self.profiles), int)
        if count > 1:
            with limit_threads(len(self.sample) ** 2):
                (memberships,) = cluster_profiles(self.sample, [count], self.measure)
            if len(self.sample) < len(self.representatives):
                extended = Mixture.fit(self.sample, memberships).predict_proba(self.representatives)
                extended[: len(memberships)] = memberships
                memberships = refine_with_em(self.representatives, extended)
            codes = Mixture.fit(self.representatives, memberships).predict(self.profiles)
            codes[self.rows] = memberships.argmax(axis=1)
        ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
        groups = pd.Series(ranks[codes] + 1, self.cohort.patients, name="group")
        return groups.map("group {}".format)

    def _compute_profiles(self, ranks: bool) -> Profiles:
        with limit_threads(self.value_count):
            return Profiles.from_cohort(self.cohort, self.removed_batches, ranks=ranks)


def _validate_size(name: str, patient_count: int, n_groups: object) -> None:
    if n_groups is None:
        minimum, operation = _MIN_PATIENTS_TO_CHOOSE, "choosing the number of groups"
    elif isinstance(n_groups, Integral) and int(n_groups) >= 2:
        minimum, operation = _MIN_PATIENTS_PER_GROUP * int(n_groups), f"n_groups={n_groups}"
    else:
        raise ParameterError(f"n_groups must be a whole number from 2, or None, not {n_groups!r}.")
    if patient_count < minimum:
        raise DataError(
            f"{name}: {operation} needs {minimum} different patients, and it has {patient_count}."
        )
