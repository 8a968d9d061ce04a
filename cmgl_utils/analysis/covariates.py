"""Select the clinical covariates of a Cox model, and encode them as a design matrix."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cmgl_utils.data.endpoints import list_endpoints
from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.exceptions import ParameterError

DEFAULT_COVARIATES = ("age", "stage", "grade")
_MAX_LEVELS = 20  # of a categorical covariate
_RESERVED_NAMES = ("time", "event", "group", "stratum")


def select_covariates(clinical: pd.DataFrame, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Return the columns of `clinical` to adjust for, without those that are constant.

    Args:
        clinical: the analysed patients' clinical table.
        names: the columns, in any letter case. By default they are `DEFAULT_COVARIATES`, less
            the most often missing ones until over half of the patients have all the others.

    Raises:
        ParameterError: a name is not a column, is an outcome, or has too many text values.
    """
    outcomes = [f"{name}_{part}" for name in list_endpoints(clinical) for part in ("time", "event")]
    usable = clinical.drop(columns=[*outcomes, *_RESERVED_NAMES], errors="ignore")
    columns = {normalise_column_name(name): name for name in usable}
    if names is None:
        table = usable[[columns[name] for name in DEFAULT_COVARIATES if name in columns]]
        table = table.drop(columns=_list_free_text_columns(table)).loc[:, lambda t: t.nunique() > 1]
        while table.shape[1] and table.notna().all(axis=1).mean() <= 0.5:
            table = table.drop(columns=table.count().idxmin())
    else:
        keys = dict.fromkeys(
            map(normalise_column_name, [names] if isinstance(names, str) else names)
        )
        if unknown := [key for key in keys if key not in columns]:
            raise ParameterError(
                f"covariates: {unknown[0]!r} is not a clinical column that can be adjusted for. "
                f"The candidates are {list(usable.columns[:30])}."
            )
        table = usable[[columns[key] for key in keys]]
        if free_text := _list_free_text_columns(table):
            raise ParameterError(
                f"covariates: {free_text[0]!r} has {table[free_text[0]].nunique()} distinct text "
                f"values; a categorical covariate may have at most {_MAX_LEVELS}."
            )
    return table.loc[:, table.nunique() > 1]


def _list_free_text_columns(table: pd.DataFrame) -> list[str]:
    text = table.select_dtypes(exclude="number")
    return [name for name in text if text[name].nunique() > _MAX_LEVELS]


def encode_columns(data: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return the standardised design matrix of the columns `names`, which have no missing value.

    A text column becomes indicators. A column is dropped if the earlier ones and `data["stratum"]`
    determine it, so the number of columns is the model's degrees of freedom.
    """
    columns: list[np.ndarray] = []
    basis = np.zeros((len(data), 0))
    for name in names if len(data) else ():
        encoded = pd.get_dummies(data[[name]]).astype(float)
        centred = encoded - encoded.groupby(data["stratum"]).transform("mean")
        for values, scale in zip(centred.to_numpy().T, encoded.abs().max(), strict=True):
            residual = values - basis @ (basis.T @ values)
            if residual.std() > 1e-7 * scale:
                columns.append(values / values.std())
                basis = np.column_stack([basis, residual / np.linalg.norm(residual)])
    return pd.DataFrame({f"x{index}": values for index, values in enumerate(columns)}, data.index)
