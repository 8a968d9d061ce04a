"""Parse text cells as numbers, missing values or strings."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cmgl_utils.exceptions import DataError

MISSING = ["", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", ".", "-", "--", "?"]
_UNKNOWN = re.compile(
    r"unk(nown)?|missing|n[ ./]?a\.?|#(value|ref|name|div/0)[!?]|'?[-–—]+|no (data|label)"
    r"|unlabell?ed|undetermined|n\.d\.?"
    r"|not[ _.]?(available|applicable|reported|evaluated|known|assessed|determined|specified|done)"
    r"|\[(not [a-z ]+|unknown|discrepancy|pending|completed)\]"
)
_NUMBER = r"^[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)$"
_is_number = re.compile(_NUMBER, re.IGNORECASE).match
_is_grouped = re.compile(r"-?[1-9]\d{0,2}([.,]\d{3})+").fullmatch


def is_missing(cell: str) -> bool:
    """Return whether `cell` is a missing-value marker, such as `NA`."""
    return cell.lower() in MISSING


def is_unknown(cell: str) -> bool:
    """Return whether the label or clinical value `cell` means unknown. `None` is a valid value."""
    return cell.lower() != "none" and (is_missing(cell) or bool(_UNKNOWN.fullmatch(cell.lower())))


def parse_strings(column: pd.Series) -> pd.Series:
    """Return `column` as stripped strings, with NaN for blank, `NA`, `[Unknown]` and the like."""
    text = column.convert_dtypes().astype("string").fillna("").str.strip().astype(object)
    unknown = [cell for cell in text.unique() if is_missing(cell) or is_unknown(cell)]
    return text.mask(text.isin(unknown))


def parse_levels(column: pd.Series) -> pd.Series:
    """Return `parse_strings(column)`, with levels that differ only by case or spaces merged."""
    text = parse_strings(column)
    canonical: dict[str, str] = {}
    levels = {
        level: canonical.setdefault("".join(level.casefold().split()), level)
        for level, _ in Counter(sorted(text.dropna())).most_common()
    }
    return text.map(levels).astype(object)


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number, with either decimal mark or a thousands separator."""
    return bool(_is_number(cell) or _is_grouped(cell))


def detect_decimal_mark(source: str, cells: Iterable[str], separator: str = ";") -> str:
    """Infer the decimal mark of a table's cells.

    Args:
        source: the file name, for messages.
        cells: the text of the cells.
        separator: the file's field delimiter. With `;`, a decimal comma is the convention.

    Returns:
        `","` or `"."`.

    Raises:
        DataError: the cells mix both marks, or the mark could be a thousands separator.
    """
    numbers = [cell for cell in cells if is_number(cell)]
    commas = [cell for cell in numbers if "," in cell]
    points = [cell for cell in numbers if "." in cell]
    marked = commas or points
    if commas and points:
        raise DataError(
            f"{source} mixes commas and points in its numbers ({commas[0]!r}, {points[0]!r}). "
            "Save it with one decimal mark and no thousands separator."
        )
    atypical = bool(commas) != (separator == ";")
    may_be_counts = bool(commas) or len(marked) < 0.9 * len(numbers)
    # Given integers such as 653 but none such as 1653, 16.392 is ambiguous under either convention.
    width = max((len(cell) for cell in numbers if cell.isdigit()), default=0)
    ambiguous = (atypical and may_be_counts) or (bool(points) and width == 3 and separator != ",")
    if marked and ambiguous and all(map(_is_grouped, marked)):
        raise DataError(
            f"{source}: {marked[0]!r} could be a decimal or a number of thousands. "
            "Save it with no thousands separator or, if these are decimals, with four places."
        )
    return "," if commas else "."


def parse_numbers(texts: pa.Array | pa.ChunkedArray, mark: str) -> tuple[np.ndarray, np.ndarray]:
    """Parse `texts` with the decimal `mark`. Return the floats, and a mask of non-numeric text."""
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(pc.fill_null(texts, "")))
    is_valid = pc.match_substring_regex(texts, _NUMBER.replace(".,", mark))
    is_text = pc.invert(pc.or_(is_valid, pc.is_in(texts, pa.array(MISSING))))
    normalised = pc.replace_substring(pc.replace_substring(texts, mark, "."), "−", "-")
    numbers = pc.cast(pc.if_else(is_valid, normalised, "nan"), pa.float64())
    return np.asarray(numbers), np.asarray(is_text)
