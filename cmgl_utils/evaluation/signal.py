"""Test whether held-out calls predict the labels better than chance, within batches."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.splits import select_one_per_group
from cmgl_utils.evaluation.confounding import (
    Strata,
    compute_comparable_fraction,
    list_possible_batches,
    make_strata,
)
from cmgl_utils.evaluation.statistics import ALPHA
from cmgl_utils.exceptions import DataError

PERMUTATION_COUNT = 1999


@dataclass(frozen=True)
class SignalTest:
    """The result of `run_signal_test`.

    Attributes:
        p_value: that of the test within strata, on which any finding rests.
        balanced_accuracy: the mean recall of the calls, on one sample per person.
        permuted_balanced_accuracy: its mean when the calls are permuted within strata.
        stratified_by: the batch columns that define the strata; empty if there are none.
        comparable_fraction: the fraction of patients whose stratum holds more than one class.
        unstratified_p_value: the p-value if the batch columns are ignored.
        explained_by: other clinical columns, within which significant calls are at chance.
        permutation_count: the number of permutations behind each p-value.
    """

    p_value: float
    balanced_accuracy: float
    permuted_balanced_accuracy: float
    stratified_by: str
    comparable_fraction: float
    unstratified_p_value: float
    explained_by: str = ""
    permutation_count: int = PERMUTATION_COUNT

    @property
    def is_significant(self) -> bool:
        return self.p_value < ALPHA

    @property
    def is_confounded(self) -> bool:
        """Whether the batches could explain calls that beat chance, or leave nothing to test."""
        is_masked = self.unstratified_p_value < ALPHA or not self.comparable_fraction
        return is_masked and not self.is_significant


def run_signal_test(
    calls: pd.DataFrame, cohort: Cohort, strata: Strata | None = None
) -> SignalTest:
    """Test one cross-validation's calls by a conservative, modified permutation test.

    Calls are permuted among patients who have the same omics and the same batch, since either
    may predict the label with no biology. Without batches, they also stay within their fold.

    Args:
        calls: a row per patient, with the columns `patient`, `fold`, `label` and `call`.
        cohort: the source of the batches, the groups and each patient's omics.
        strata: the result of `make_strata(cohort)`, if it has been computed.

    Returns:
        The p-values, with and without strata, and the balanced accuracy.
    """
    if calls["patient"].duplicated().any():
        raise DataError("calls holds a patient twice. Pass the calls of one method and one seed.")
    calls = calls.set_index("patient")
    calls = calls.loc[select_one_per_group(calls.index, cohort.clinical.get("group"))]
    presence = [column for _, column in cohort.presence.loc[calls.index].items()]
    strata = strata or make_strata(cohort)
    score, null_score, p_value = run_permutation_test(calls, [calls["fold"], *presence])
    unstratified_p_value = p_value
    if strata.columns:
        # Permuting across folds is conservative, and keeps small batches from being fragmented.
        _, null_score, p_value = run_permutation_test(calls, [strata.codes[calls.index], *presence])
    fraction = compute_comparable_fraction(calls["label"], strata)
    explained_by = ", ".join(
        other.name
        for other in (list_possible_batches(cohort) if p_value < ALPHA else ())
        if run_permutation_test(calls, [other.codes[calls.index], *presence])[2] >= ALPHA
    )
    return SignalTest(
        p_value, score, null_score, strata.name, fraction, unstratified_p_value, explained_by
    )


def run_permutation_test(calls: pd.DataFrame, keys: list[pd.Series]) -> tuple[float, float, float]:
    """Permute `call` against `label` among the rows that agree in all `keys`.

    Folds train on each other, so the predictions of two similar patients are dependent. That can
    double the null variance, so the deviations of the permuted scores are multiplied by √2.
    The upper tail is doubled, as in a two-sided test.

    Returns:
        The balanced accuracy, its mean over the permutations, and the p-value.
    """
    labels, classes = pd.factorize(calls["label"])
    predicted = classes.get_indexer(pd.Index(calls["call"]))
    weights = 1 / (len(classes) * np.bincount(labels)[labels])
    score = float((predicted == labels) @ weights)

    rng, null_scores = np.random.default_rng(0), np.zeros(PERMUTATION_COUNT)
    for rows in calls.groupby(keys).indices.values():
        permuted = rng.permuted(np.tile(predicted[rows], (PERMUTATION_COUNT, 1)), axis=1)
        null_scores += (permuted == labels[rows]) @ weights[rows]
    inflated = null_scores.mean() + np.sqrt(2) * (null_scores - null_scores.mean())
    tail = (1 + int((inflated >= score - 1e-9).sum())) / (1 + PERMUTATION_COUNT)
    return score, float(null_scores.mean()), min(1.0, 2 * tail)
