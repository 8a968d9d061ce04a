"""Recognise the clinical columns that record where or how a sample was measured."""

import re

import pandas as pd

from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.io.cleaning.cells import parse_levels
from cmgl_utils.io.column_names import has_batch_word, is_batch_column

# Values that show a column named `site` to be anatomical.
_ANATOMICAL_SITE = re.compile(
    r"\b(?:primary|metasta\w+|tumou?r|normal|left|right|upper|lower|proximal|distal|lobe|liver|lung"
    r"|bone|brain|breast|colon|rectum|ovary|omentum|peritoneum|nodes?|skin|stomach|kidney|blood"
    r"|marrow|pancreas|prostate|bladder|tongue|larynx|\w*pharynx|oral|frontal|temporal|parietal"
    r"|cardia|antrum|trunk|extremity|head|neck)\b"
)
_MAX_UNIQUE_FRACTION = 0.9  # levels per patient above which a column is an identifier


def find_batch_columns(clinical: pd.DataFrame, label: str | None = None) -> tuple[str, ...]:
    """Find the columns that hold a batch, study, site, plate, sequencing run or platform.

    Args:
        clinical: patients × clinical columns.
        label: the name of the label column, which is never a batch column.

    Returns:
        The column names, in the order of `clinical`.
    """
    return tuple(
        str(name)
        for name, column in clinical.items()
        if (is_batch_column(str(name)) or (has_batch_word(str(name)) and _is_categorical(column)))
        and normalise_column_name(name) != normalise_column_name(label)
        and _has_batch_values(normalise_column_name(name), parse_levels(column).dropna())
    )


def _is_categorical(column: pd.Series) -> bool:
    return 3 * column.nunique() <= column.count()


def _has_batch_values(key: str, levels: pd.Series) -> bool:
    """Return False for identifiers, continuous values and anatomical sites."""
    if levels.nunique() > max(2, _MAX_UNIQUE_FRACTION * len(levels)):
        return False
    words = levels.astype(str).str.lower().str.replace("_", " ")
    is_anatomical = words.str.contains(_ANATOMICAL_SITE) & ~words.str.contains("hosp|cent|inst")
    return not (re.search("site|source", key) and is_anatomical.mean() > 0.5)
