"""Normalise, match and deduplicate names."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_PUNCTUATION = re.compile(r"\W+")


def normalise_column_name(name: object) -> str:
    """Return `name` in snake case: `OS.time`, `os time` and `OS_TIME` all give `os_time`."""
    return _PUNCTUATION.sub("_", str(name).casefold()).strip("_")


def match_pattern(names: pa.Array, pattern: str) -> np.ndarray:
    """Return a mask of the `names` that fully match the regex `pattern`, ignoring case."""
    return np.asarray(pc.match_substring_regex(names, f"^({pattern})$", ignore_case=True))


def deduplicate_names(names: Iterable[str]) -> pd.Index:
    """Return `names` with the duplicates numbered: `1-Mar`, `1-Mar (2)`."""
    counts: Counter[str] = Counter()
    result = []
    for name in names:
        counts[name] += 1
        while counts[name] > 1:
            name = f"{name} ({counts[name]})"
            counts[name] += 1
        result.append(name)
    return pd.Index(result, dtype=object)
