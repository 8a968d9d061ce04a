"""Agreement between a model's predictions and independent labels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cmgl_utils.evaluation.statistics import ALPHA
from cmgl_utils.io.cleaning.class_names import map_labels_to_classes as map_labels_to_classes

NOT_CALLED = "not called"
_BOOTSTRAP_COUNT = 2000


@dataclass(frozen=True)
class Agreement:
    """The result of `measure_agreement`.

    Attributes:
        patients: the number of patients compared.
        share: the fraction whose prediction equals their label.
        kappa: Cohen's κ.
        low: the lower bound of its bootstrap 95% interval.
        high: the upper bound.
    """

    patients: int
    share: float
    kappa: float
    low: float
    high: float


def format_calls(subtypes: pd.Series) -> pd.Series:
    """Return `subtypes` as text, with `NOT_CALLED` for a missing value."""
    return subtypes.map(str).where(subtypes.notna(), NOT_CALLED)


def measure_agreement(labels: pd.Series, calls: pd.Series) -> Agreement:
    """Return the agreement of `calls` with `labels`, over the patients of `labels`.

    A missing call counts as a mismatch. κ is 1 for perfect agreement, 0 for chance agreement, and
    NaN if there is only one class.
    """
    codes, names = pd.factorize(pd.concat([labels.map(str), format_calls(calls[labels.index])]))
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, (codes[: len(labels)], codes[len(labels) :]), 1)
    cells = counts.ravel() / len(labels)
    draws = np.random.default_rng(0).multinomial(len(labels), cells, _BOOTSTRAP_COUNT) / len(labels)
    resampled = pd.Series(_compute_kappa(draws.reshape(-1, *counts.shape)))
    low, high = resampled.quantile([ALPHA / 2, 1 - ALPHA / 2])
    joint = cells.reshape(counts.shape)
    kappa = float(_compute_kappa(joint[None])[0])
    return Agreement(len(labels), float(np.trace(joint)), kappa, low, high)


def check_coverage(labels: pd.Series, sets: pd.DataFrame) -> pd.Series:
    """Return whether each patient's row of `sets` (patients × classes) includes their `labels`."""
    columns = sets.columns.map(str).get_indexer(pd.Index(labels.map(str)))
    is_member = sets.loc[labels.index].to_numpy()[np.arange(len(labels)), columns]
    return pd.Series(is_member & (columns >= 0), labels.index)


def _compute_kappa(joint: np.ndarray) -> np.ndarray:
    """Return Cohen's κ for each of a stack of labels × calls tables of joint proportions."""
    chance = (joint.sum(axis=1) * joint.sum(axis=2)).sum(axis=1)
    max_excess = np.where(chance < 1 - 1e-9, 1 - chance, np.nan)
    return (np.trace(joint, axis1=1, axis2=2) - chance) / max_excess
