"""Detect an omic feature that is a copy of an outcome column, in any unit or on any scale."""

import numpy as np
import pandas as pd
from scipy.special import gammaln
from scipy.stats import rankdata

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.exceptions import DataError

MIN_COPY_CORRELATION = 0.98  # absolute Spearman correlation
_SCREENING_ROW_COUNT, _MIN_SCREENING_CORRELATION = 24, 0.7
_MAX_CHANCE_PROBABILITY = 1e-5  # that any feature orders the patients as the outcome does


def reject_outcome_copies(cohort: Cohort, outcomes: pd.DataFrame) -> None:
    """Raise `DataError` if a feature of `cohort` is a monotonic function of an outcome column.

    Args:
        cohort: the source of the omics.
        outcomes: the training patients × numeric outcome columns.
    """
    for omic, table in cohort.omics.items():
        aligned = outcomes.reindex(table.index).dropna(how="all").dropna(axis=1, how="all")
        if aligned.empty:
            continue
        for name, features in _screen_features(table, aligned).items():
            for feature in features:
                pair = pd.concat([aligned[name], table[feature]], axis=1).dropna()
                if _is_copy(pair, table.shape[1]):
                    raise DataError(
                        f"{cohort.name}: the feature {feature!r} of {omic} is a copy of the "
                        f"outcome column {name!r}: their absolute rank correlation is at least "
                        f"{MIN_COPY_CORRELATION}. Delete it from {omic}, or pass it in "
                        "exclude_columns."
                    )


def _screen_features(table: pd.DataFrame, outcomes: pd.DataFrame) -> dict[str, pd.Index]:
    """Return the features that correlate with each outcome column in a sample of the rows."""
    step = max(1, len(outcomes) // _SCREENING_ROW_COUNT)
    rows = pd.Index([*outcomes.index[::step], *outcomes.idxmin(), *outcomes.idxmax()]).unique()
    correlations = _normalise_ranks(outcomes.loc[rows]).T @ _normalise_ranks(table.loc[rows])
    is_candidate = np.abs(correlations) >= _MIN_SCREENING_CORRELATION
    return {name: table.columns[mask] for name, mask in zip(outcomes, is_candidate, strict=True)}


def _is_copy(pair: pd.DataFrame, feature_count: int) -> bool:
    """Return whether the outcome and the feature in `pair` agree in rank, beyond chance."""
    tie_counts = pair.iloc[:, 0].value_counts().to_numpy()
    log_permutation_count = gammaln(len(pair) + 1) - gammaln(tie_counts + 1).sum()
    if log_permutation_count < np.log(feature_count / _MAX_CHANCE_PROBABILITY):
        return False
    outcome_ranks, feature_ranks = _normalise_ranks(pair).T
    return bool(abs(outcome_ranks @ feature_ranks) >= MIN_COPY_CORRELATION)


def _normalise_ranks(table: pd.DataFrame) -> np.ndarray:
    """Return each column's ranks, centred and of unit norm. A missing value becomes 0."""
    values = table.to_numpy(float)
    is_known = ~np.isnan(values)
    ranks = rankdata(np.where(is_known, values, np.inf), axis=0)
    ranks = is_known * (ranks - (is_known.sum(axis=0) + 1) / 2)
    return ranks / np.linalg.norm(ranks, axis=0).clip(min=1e-12)
