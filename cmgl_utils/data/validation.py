"""Validate new data against a model's training data."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort, CohortTables
from cmgl_utils.data.matching import MIN_OVERLAP, MIN_SHARED
from cmgl_utils.data.preprocess import Scaler
from cmgl_utils.exceptions import DataError, DistributionShiftError, IncompleteWarning

_MIN_BLANK_COLUMN_ROWS = 20  # with fewer patients, a measured feature may be all NaN by chance
MIN_COHORT_SIZE = 10  # fewer patients may all be outliers by chance, and are flagged individually


@dataclass(frozen=True)
class TissueCheck:
    """Whether a cohort has the training cohort's cancer.

    Attributes:
        status: `"unverified"` if the check could not be made, or was inconclusive.
        reason: the evidence, as a clause.
        agreement: the agreement of the co-expression matrices, if it was computed.
        limit: the agreement below which the status is `"mismatch"`.
        match_limit: the agreement from which the status is `"match"`.
    """

    status: Literal["mismatch", "match", "unverified"]
    reason: str
    agreement: float | None = None
    limit: float | None = None
    match_limit: float | None = None

    @property
    def is_inconclusive(self) -> bool:
        """Whether `agreement` was computed, and is between `limit` and `match_limit`."""
        return self.status == "unverified" and self.agreement is not None


def combine_checks(checks: Iterable[TissueCheck]) -> TissueCheck | None:
    """Return the first mismatch in `checks`, else the most precise check, else `None`.

    The most precise check has the highest `limit`, since sampling error lowers it.
    """
    return max(
        checks,
        key=lambda check: np.inf if check.status == "mismatch" else check.limit or -np.inf,
        default=None,
    )


class HarmonisedCohort(Cohort):
    """Cohort returned by `harmonise`. A model rejects it if one of its `tissue_checks` failed.

    Attributes:
        mix: the class proportions that harmonisation used, if the reference has labels.
        mix_source: `"estimated"` from its values, `"given"`, from an `"anchor"`, or
            `"assumed"` to be that of the training patients.
        account: a description of `mix` and `mix_source`, for a report.
        tissue_checks: for each omic, whether the cohort has the reference's cancer.
    """

    def __init__(
        self,
        tables: CohortTables,
        mix: pd.Series | None,
        mix_source: str,
        account: str,
        tissue_checks: dict[str, TissueCheck],
    ) -> None:
        CohortTables.__init__(self, **tables.get_fields())
        self.mix, self.mix_source, self.account = mix, mix_source, account
        self.tissue_checks = tissue_checks


def is_out_of_distribution(is_unfamiliar: pd.Series) -> bool:
    """Return whether over half of `is_unfamiliar` is true, given `MIN_COHORT_SIZE` patients."""
    return bool(len(is_unfamiliar) >= MIN_COHORT_SIZE and is_unfamiliar.mean() > 0.5)


def require_in_distribution(name: str, is_unfamiliar: pd.Series) -> None:
    """Raise `DistributionShiftError` for the cohort `name` if `is_out_of_distribution`."""
    if is_out_of_distribution(is_unfamiliar):
        raise DistributionShiftError(
            f"{name}: {is_unfamiliar.sum()} of {len(is_unfamiliar)} patients are unfamiliar (out "
            "of distribution); the limit is 50%. They may be of another tumour type, corrupted, or "
            "measured on another platform."
        )


def warn_absent_features(
    name: str, panel: dict[str, pd.Index], tables: dict[str, pd.DataFrame]
) -> None:
    """Warn of each omic and feature of `panel` that `tables`, of the cohort `name`, lacks."""
    if omics := [f"{omic} ({len(panel[omic])} features)" for omic in panel if omic not in tables]:
        warnings.warn(
            f"{name} lacks all of the panel's {' and '.join(omics)}. The calls use the remaining "
            "features, and are less accurate than the panel's estimate.",
            IncompleteWarning,
            stacklevel=2,
        )
    if absent := [f for table in tables.values() for f in table.columns[table.isna().all()]]:
        warnings.warn(
            f"{name} lacks {', '.join(absent)} of the panel. Each is imputed with the training "
            "mean, so the probabilities are overconfident.",
            IncompleteWarning,
            stacklevel=2,
        )


def require_any_omic(name: str, actual: list[str], expected: list[str], matched: list[str]) -> None:
    """Raise `DataError` if no `actual` omic of the cohort `name` `matched` an `expected` one."""
    if not matched:
        raise DataError(
            f"{name} has none of the model's omics: it has {actual}, and the model reads "
            f"{expected}. A table under another name is used only if its features match exactly "
            "one omic of the same type. Give the tables the model's omic names."
        )


def require_overlap(
    name: str, omic: str, table: pd.DataFrame, matched: np.ndarray, scaler: Scaler
) -> None:
    """Raise `DataError` if an omic lacks too many of the model's non-constant features.

    Args:
        name: the cohort's name, for the message.
        omic: the omic's name, for the message.
        table: patients × the model's features.
        matched: a mask of the features whose names were matched.
        scaler: the omic's fitted preprocessing.
    """
    features = table.columns
    present = matched if len(table) < _MIN_BLANK_COLUMN_ROWS else table.notna().to_numpy().any(0)
    required, fraction = scaler.scale > 0, MIN_OVERLAP * scaler.observed_fraction.item()
    if (present & required).sum() < fraction * required.sum():
        advice = (
            ", or train on the shared features: `cmgl run 12 -p source TRAINING_COHORT -p cohort "
            "NEW_COHORT`, or in Python `training.shared_with(cohort)`"
        )
        raise DataError(
            f"{name}: too little overlap. {omic} has {(present & required).sum()} of the model's "
            f"{required.sum()} features and needs {fraction:.0%}; it lacks "
            f"{features[required & ~present][0]!r}, for example. Add them, use the same type of "
            f"identifier, or leave this omic out{advice if len(features) >= MIN_SHARED else ''}."
        )


def drop_off_scale(name: str, omic: str, table: pd.DataFrame, scaler: Scaler) -> pd.DataFrame:
    """Drop, with a warning, the patients whose profiles are not on the training scale.

    Args:
        name: the cohort's name, for messages.
        omic: the omic's name, for messages.
        table: patients × the model's features.
        scaler: the omic's fitted preprocessing.

    Returns:
        The remaining rows of `table`.

    Raises:
        DistributionShiftError: over half of the patients are off scale.
    """
    mask = scaler.find_off_scale(table.to_numpy())
    if not mask.any():
        return table
    reference = scaler.invert_z_scores(np.array([[-2.0], [0.0], [2.0]]))
    actual, expected = (np.nanquantile(v, [0.01, 0.99]) for v in (table[mask], reference))
    message = (
        f"{name}: {omic} is on another scale than the training data for {mask.sum()} of "
        f"{len(mask)} patients ({', '.join(table.index[mask][:5])}). Their values range from about "
        f"{actual[0]:.3g} to {actual[1]:.3g}, and the training values from {expected[0]:.3g} to "
        f"{expected[1]:.3g}: counts, logs and z-scores are not interchangeable."
    )
    if mask.mean() > 0.5:
        raise DistributionShiftError(f"{message} Convert it to the training data's units.")
    warnings.warn(f"{message} It is not used for them.", IncompleteWarning, stacklevel=2)
    return table[~mask]
