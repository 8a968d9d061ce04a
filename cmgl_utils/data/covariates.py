"""Encode clinical covariates as a centred design matrix. Only summary statistics are stored."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.exceptions import DataError, IncompleteWarning, ParameterError

MIN_CATEGORY_SIZE = 3  # a rarer category is not stored, and is encoded as a missing value
MAX_Z_SCORE = 5.0
_MAX_LISTED_NAMES = 20
_MIN_SHIFT_ROWS = 5  # fewer values may all be outliers by chance
_COMMON_COVARIATES = (  # patterns of normalised column names
    r"age",
    r"sex|gender",
    r"(ajcc_)?((patholog(ic|ical|y)|clinical|figo|tnm)_)?(tumou?r_)?stage",
    r"(neoplasm_)?((histologic(al)?|tumou?r)_)?grade",
)


@dataclass(frozen=True)
class Covariate:
    """The training distribution of one clinical column.

    Attributes:
        name: the column name.
        means: the mean of a numeric column, or the proportion of each of `categories`.
        scale: the standard deviation of a numeric column; 0 if it is constant.
        categories: the categories, most frequent first; `None` for a numeric column.
    """

    name: str
    means: list[float]
    scale: float = 1.0
    categories: list[str] | None = None

    @classmethod
    def fit(cls, name: str, column: pd.Series) -> Self:
        """Summarise the observed values of `column`, or raise `DataError` if it is unusable."""
        column = column.dropna()
        if column.empty:
            raise DataError(f"The covariate {name!r} is missing for every training patient.")
        if pd.api.types.is_numeric_dtype(column.infer_objects()):
            values = column.astype(float)
            scale = float(values.std(ddof=0)) if values.nunique() > 1 else 0.0
            return cls(name, [float(values.mean())], scale)
        groups = _format_categories(column).groupby(_get_category_keys(column))
        sizes = groups.size().sort_values(ascending=False, kind="stable")
        common = sizes[sizes >= MIN_CATEGORY_SIZE]
        if common.sum() < len(column) / 2:
            raise DataError(
                f"The covariate {name!r} has {len(sizes)} categories among {len(column)} patients, "
                f"such as {column.iloc[0]!r}. Merge them, or write the values as numbers."
            )
        return cls(name, (common / common.sum()).tolist(), 1.0, groups.min()[common.index].tolist())

    @property
    def column_names(self) -> list[str]:
        """The names of the encoded columns: `age`, or `sex=male` for each category."""
        if self.categories is None:
            return [self.name]
        return [f"{self.name}={category}" for category in self.categories]

    def encode_column(self, column: pd.Series, check: bool) -> np.ndarray:
        """Return patients × `column_names`. With `check`, unexpected values warn or raise."""
        if self.categories is not None:
            keys = pd.Index(_get_category_keys(pd.Series(self.categories)))
            codes = keys.get_indexer(pd.Index(_get_category_keys(column)))
            if check and (is_unseen := (codes < 0) & column.notna().to_numpy()).any():
                warnings.warn(
                    f"{is_unseen.sum()} patients have a category of {self.name!r} that is not "
                    f"among the model's {self.categories[:_MAX_LISTED_NAMES]}, such as "
                    f"{column[is_unseen].iloc[0]!r}. It is treated as missing: they get the "
                    "training average of that covariate.",
                    IncompleteWarning,
                    stacklevel=2,
                )
            indicators = codes[:, None] == np.arange(len(keys))
            return (indicators - np.array(self.means)) * (codes >= 0)[:, None]
        values = pd.to_numeric(column, errors="coerce").astype(float)
        if (is_text := values.isna() & column.notna()).any():
            raise DataError(
                f"The covariate {self.name!r} is numeric in the training data, but patient "
                f"{is_text.idxmax()!r} has {column[is_text].iloc[0]!r}. Write a number, or leave "
                "the cell blank."
            )
        z = (values - self.means[0]) / (self.scale or np.inf)
        is_extreme = z.dropna().abs() > MAX_Z_SCORE
        if check and len(is_extreme) >= _MIN_SHIFT_ROWS and is_extreme.mean() > 0.5:
            raise DataError(
                f"The covariate {self.name!r} has a median of {values.median():.3g}, but a mean of "
                f"{self.means[0]:.3g} (SD {self.scale:.3g}) in the training data. Convert it to "
                "the training data's units."
            )
        # An observed value at the mean is not exactly 0, which marks a missing value.
        return z.replace(0, 1e-12).fillna(0).clip(-MAX_Z_SCORE, MAX_Z_SCORE).to_numpy()[:, None]


@dataclass(frozen=True)
class CovariateEncoder:
    """Z-scores numeric covariates, and one-hot encodes categorical ones.

    Every column has a training mean of 0. A missing value, and a category that is unseen or has
    under `MIN_CATEGORY_SIZE` training patients, is encoded as 0: the training average. No reference
    category is dropped, so a model on these columns needs a penalty.

    >>> from cmgl_utils import load_cohort
    >>> cohort = load_cohort("tcga-acc")
    >>> CovariateEncoder.fit(cohort, ["age", "stage"]).transform(cohort).shape
    (92, 2)
    """

    covariates: tuple[Covariate, ...] = ()

    @classmethod
    def fit(cls, cohort: Cohort, names: str | Iterable[str] | None) -> Self:
        """Fit to the clinical columns `names` of the training patients `cohort`."""
        columns = dict.fromkeys(require_column(cohort, name) for name in list_names(names))
        return cls(tuple(Covariate.fit(name, cohort.clinical[name]) for name in columns))

    @property
    def names(self) -> list[str]:
        """The names of the clinical columns."""
        return [covariate.name for covariate in self.covariates]

    @property
    def column_names(self) -> list[str]:
        """The names of the encoded columns."""
        return [name for covariate in self.covariates for name in covariate.column_names]

    def transform(self, cohort: Cohort, check: bool = False) -> np.ndarray:
        """Return the float32 array of `cohort`'s patients × `column_names`.

        Args:
            cohort: the patients to encode.
            check: raise `DataError` if a column is absent or in other units, and warn of unseen
                categories. Otherwise an absent column is missing for every patient.
        """
        blocks = [np.empty((len(cohort), 0))]
        for covariate in self.covariates:
            name = find_column(cohort, covariate.name)
            if name is None and check:
                raise DataError(
                    f"{cohort.name} has no clinical column {covariate.name!r}, which the model "
                    f"reads as a covariate; it has {_format_columns(cohort)}. Add the column, "
                    "with a blank cell where the value is unknown."
                )
            column = cohort.clinical[name] if name else pd.Series(np.nan, cohort.patients)
            blocks.append(covariate.encode_column(column, check))
        return np.hstack(blocks).astype(np.float32)

    def to_json(self) -> list[dict[str, Any]]:
        """Return the fitted state as JSON-compatible values."""
        return [asdict(covariate) for covariate in self.covariates]

    @classmethod
    def from_json(cls, state: list[dict[str, Any]]) -> Self:
        """Return the encoder whose `to_json` is `state`."""
        return cls(tuple(Covariate(**fields) for fields in state))


def list_names(names: str | Iterable[str] | None) -> list[str]:
    """Return `names`, which may be one column name or `None`, as a list."""
    return [names] if isinstance(names, str) else [] if names is None else list(map(str, names))


def list_common_covariates(cohort: Cohort) -> list[str]:
    """Return the columns of age, sex, stage and grade that vary, and that half of `cohort` has.

    Of several columns for one covariate, such as `stage` and `clinical_stage`, the shortest name
    is returned.
    """
    table = cohort.clinical
    usable = table.columns[(table.notna().mean() >= 0.5) & (table.nunique() > 1)]
    matches = (
        [name for name in usable if re.fullmatch(pattern, normalise_column_name(name))]
        for pattern in _COMMON_COVARIATES
    )
    return [min(names, key=len) for names in matches if names]


def find_column(cohort: Cohort, name: str) -> str | None:
    """Return the clinical column `name`, else one that differs in case or punctuation only."""
    if name in cohort.clinical:
        return name
    key = normalise_column_name(name)
    return next((c for c in cohort.clinical if key and normalise_column_name(c) == key), None)


def require_column(cohort: Cohort, name: str) -> str:
    """Return `find_column(cohort, name)`, or raise `ParameterError` if there is no such column."""
    if (column_name := find_column(cohort, name)) is None:
        omics = [omic for omic, table in cohort.omics.items() if name in table]
        advice = f" It is a feature of {omics[0]}: pass it in exclude_columns." if omics else ""
        raise ParameterError(
            f"{cohort.name} has no clinical column {name!r}; it has {_format_columns(cohort)}."
            + advice
        )
    return column_name


def _format_columns(cohort: Cohort) -> str:
    return str(list(cohort.clinical)[:_MAX_LISTED_NAMES] or "none")


def _format_categories(column: pd.Series) -> pd.Series:
    """Return `column` as strings. A file with only the categories 1 and 2 is read as floats."""
    return column.astype(str).str.strip().str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)


def _get_category_keys(column: pd.Series) -> pd.Series:
    return _format_categories(column).str.casefold().where(column.notna())
