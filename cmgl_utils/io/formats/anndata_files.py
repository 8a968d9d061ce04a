"""Read AnnData and MuData files."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.io.sheets import Sheet, convert_to_text
from cmgl_utils.limits import check_size


def read_anndata(path: Path, name: str) -> dict[str, Sheet]:
    """Read an `.h5ad` file as one omic, or an `.h5mu` file as one omic per modality.

    Args:
        path: the file.
        name: the omic name of an `.h5ad` file.

    Returns:
        The sheets by omic, with `obs` as `Sheet.clinical`.
    """
    import anndata  # both are slow to import, and rarely needed
    import mudata

    check_size(path.name, byte_count=path.stat().st_size)
    is_mudata = path.suffix.lower() == ".h5mu"
    try:
        with warnings.catch_warnings(action="ignore"):
            data: Any = mudata.read_h5mu(path) if is_mudata else anndata.read_h5ad(path)
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise FileFormatError(f"{path.name} is not a whole {path.suffix} file: {error}") from error
    sheets = {}
    for omic, modality in (data.mod if is_mudata else {name: data}).items():
        source = f"{path.name} ({omic})" if is_mudata else path.name
        check_size(source, value_count=modality.n_obs * modality.n_vars)
        if modality.X is None:
            raise FileFormatError(f"{source} has no matrix `X`. Assign one of its layers to `X`.")
        values = modality.X.toarray() if sparse.issparse(modality.X) else np.asarray(modality.X)
        annotations = modality.var.filter(regex="(?i)ids?$").reset_index(drop=True)
        annotations.insert(0, "symbol", modality.var_names)
        obs = modality.obs.astype(object)
        if is_mudata and data.obs_names.is_unique:
            global_obs = data.obs.loc[modality.obs_names].astype(object)
            obs = obs.drop(columns=global_obs.columns, errors="ignore")
            obs = pd.concat([global_obs, obs], axis=1)
        annotations = convert_to_text(annotations, list(annotations))
        sheets[omic.casefold()] = Sheet(
            source, values.T, modality.obs_names, annotations, [], False, obs
        )
    return sheets
