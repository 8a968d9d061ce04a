"""Measure the association of batches with the labels, and form strata for statistical tests."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.patients import get_tissue_sites
from cmgl_utils.data.splits import encode_groups
from cmgl_utils.io.column_names import has_biological_name

_PERMUTATION_COUNT = 499
_MIN_CRAMERS_V = 0.3
_MAX_UNRELATED_P = 0.2  # above it, a column that would fragment the strata can be omitted
_MIN_COMPARABLE_FRACTION = 0.9


@dataclass(frozen=True)
class Strata:
    """Sets of patients who share a level of every batch column in `columns`.

    Attributes:
        codes: each patient's stratum; all 0 if `columns` is empty.
        columns: the names of the batch columns.
    """

    codes: pd.Series
    columns: tuple[str, ...]

    @property
    def name(self) -> str:
        """The columns as text, such as `study and plate`."""
        return " and ".join(self.columns)


def get_batches(cohort: Cohort) -> pd.DataFrame:
    """Return the batch columns of `cohort` as text; if it has none, the TCGA barcodes' site."""
    table = cohort.batches if cohort.batch_columns else get_tissue_sites(cohort.patients).to_frame()
    table = table.rename(columns={0: "TCGA site"}).loc[:, lambda table: table.nunique() > 1]
    return table.astype(object).where(table.notna(), "").astype(str)


def measure_confounding(cohort: Cohort, labels: pd.Series | None = None) -> pd.DataFrame:
    """Measure the association of each batch column with the labels, on one sample per person.

    Args:
        cohort: the source of the batch columns.
        labels: classes or calls by patient; by default, the cohort's labels.

    Returns:
        A row per batch column. `accuracy` is that of assigning each patient the modal class of
        their batch, and `permuted accuracy` its mean with permuted labels, which rises with the
        number of `levels`. `p` is the permutation p-value of Pearson's chi-squared statistic, and
        `Cramér's V` its excess over the permuted mean, from 0 to 1. `confounded` is true for a
        strong, significant association.
    """
    labels = cohort.labels if labels is None else labels
    labels = pd.Series() if labels is None else labels.reindex(cohort.patients).dropna()
    groups = pd.Series(encode_groups(cohort), cohort.patients).loc[labels.index]
    labels = labels[~groups.duplicated()]
    batches = get_batches(cohort).loc[labels.index]
    rows = {
        name: _measure_association(pd.factorize(column)[0], pd.factorize(labels)[0])
        for name, column in batches.items()
        if min(column.nunique(), labels.nunique()) > 1
    }
    columns = ["levels", "accuracy", "permuted accuracy", "largest class", "Cramér's V", "p"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns, dtype=float)
    table = table.astype({"levels": int}).rename_axis("source")
    return table.assign(confounded=(table["p"] < 0.01) & (table["Cramér's V"] > _MIN_CRAMERS_V))


def make_strata(cohort: Cohort, labels: pd.Series | None = None) -> Strata:
    """Cross the cohort's batch columns into strata.

    A column is omitted only if it is unrelated to the labels and would leave many patients in
    strata of one class, which costs power and removes no bias.

    Args:
        cohort: the source of the batch columns.
        labels: the groups to be compared; by default, the cohort's labels.

    Returns:
        The strata, and the columns that define them.
    """
    labels = cohort.labels if labels is None else labels
    batches, strata = get_batches(cohort), Strata(pd.Series(0, cohort.patients), ())
    for name, p_value in measure_confounding(cohort, labels)["p"].sort_values().items():
        columns = [*strata.columns, name]
        crossed = Strata(batches.groupby(columns).ngroup(), tuple(columns))
        fraction = compute_comparable_fraction(pd.Series(labels), crossed)
        if p_value < _MAX_UNRELATED_P or fraction >= _MIN_COMPARABLE_FRACTION:
            strata = crossed
    return strata


def list_possible_batches(cohort: Cohort) -> list[Strata]:
    """Return strata for each other categorical clinical column that predicts `cohort`'s labels.

    Columns with a known meaning, such as `stage`, and copies of the labels are left out.
    """
    labels, clinical = cohort.get_known_labels(), cohort.clinical
    columns = [
        name
        for name, column in clinical.loc[labels.index].items()
        if name not in cohort.batch_columns
        and not has_biological_name(str(name))
        and 1 < column.nunique() <= len(labels) / 5
        and (column.astype(object) != labels).mean() > 0.5
    ]
    if not columns:
        return []
    table = measure_confounding(cohort.replace(batch_columns=tuple(columns)))
    codes = clinical[table.index[table["confounded"]]].items()
    return [Strata(pd.Series(pd.factorize(c)[0], c.index), (str(name),)) for name, c in codes]


def compute_comparable_fraction(labels: pd.Series, strata: Strata) -> float:
    """Return the fraction of `labels` whose stratum in `strata` has more than one class."""
    return float((labels.dropna().groupby(strata.codes).transform("nunique") > 1).mean())


def _measure_association(levels: np.ndarray, classes: np.ndarray) -> tuple[float, ...]:
    shape, rng = (levels.max() + 1, classes.max() + 1), np.random.default_rng(0)
    expected = np.outer(np.bincount(levels), np.bincount(classes)) / len(classes)

    def compute_statistics(codes: np.ndarray) -> tuple[float, float]:
        counts = np.bincount(levels * shape[1] + codes, minlength=expected.size).reshape(shape)
        return counts.max(axis=1).sum() / len(codes), (np.square(counts) / expected).sum()

    accuracy, chi_squared = compute_statistics(classes)
    permuted = [compute_statistics(rng.permutation(classes)) for _ in range(_PERMUTATION_COUNT)]
    null_accuracy, null_chi_squared = np.array(permuted).T
    excess = max(0.0, chi_squared - null_chi_squared.mean())
    return (
        shape[0],
        accuracy,
        null_accuracy.mean(),
        np.bincount(classes).max() / len(classes),
        np.sqrt(excess / (len(classes) * (min(shape) - 1))),
        (1 + (null_chi_squared >= chi_squared - 1e-9).sum()) / (1 + _PERMUTATION_COUNT),
    )
