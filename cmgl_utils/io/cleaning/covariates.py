"""Parse clinical covariates: numbers with stray text, age and stage."""

import re

import pandas as pd
import pyarrow as pa

from cmgl_utils.data.endpoints import DAYS_PER_YEAR
from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.io.cleaning.cells import parse_numbers, parse_strings
from cmgl_utils.io.cleaning.sentinels import SENTINELS, mask_clinical_sentinels
from cmgl_utils.io.column_names import is_patient_column

DAYS_PER_UNIT = {"days": 1.0, "months": DAYS_PER_YEAR / 12, "years": DAYS_PER_YEAR}
_MAX_AGE = 125
_MIN_NUMERIC_FRACTION = 0.8
_MAX_CATEGORY_COUNT = 15  # up to this many distinct numbers, a string may be one more category
_STAGES = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "0": 0, "1": 1, "2": 2, "3": 3, "4": 4}
_BOUND = r"^(?:[<>≤≥~]=?|over|under|above|below)\s*|\s*(?:\+|(?:or|and) (?:older|over|above))$"
_AGE_UNIT = r"(?<=[\d+])\s*(y|mo?|d)(?:ears?|rs?|nths?|s|ays?|/?o|\.o\.)?\b(?:\s+old)?"
_AGE_COLUMN = re.compile(
    r"(patient_?|diagnosis_?)?age(_?(at_?)?(initial_(pathologic_)?)?"
    r"(diagnosis|diag|dx|index|baseline|surgery|enroll?ment))?(_?(in_)?(years?|yrs?|y|months|days))?"
)


def parse_covariate(column: pd.Series, source: str, notes: list[str]) -> pd.Series:
    """Convert a clinical column to numbers, if it is numeric apart from stray text.

    Args:
        column: the values by patient.
        source: the file name, for notes.
        notes: receives a note for the cells that are reinterpreted.

    Returns:
        Floats, with `>89` read as 89 and with NaN for other text and for sentinels; or strings,
        if the column is categorical.
    """
    if pd.api.types.is_numeric_dtype(column):
        return mask_clinical_sentinels(column.astype(float), source, notes)
    text = parse_strings(column)
    numbers = parse_floats(text)
    if (is_text := text.notna() & numbers.isna()).any():
        numbers = _parse_bounds(text)
        if is_patient_column(str(column.name)) or not _is_numeric(text, numbers, is_text):
            return text
        notes.append(_describe_text(source, text[is_text], numbers))
    return mask_clinical_sentinels(numbers, source, notes)


def find_age_column(table: pd.DataFrame) -> str | None:
    """Return the name of the column of `table` that holds age, preferring `age` itself."""
    names = [name for name in table if _AGE_COLUMN.fullmatch(normalise_column_name(name))]
    return min(names, key=lambda name: normalise_column_name(name) != "age", default=None)


def parse_age(column: pd.Series, source: str, notes: list[str]) -> pd.Series:
    """Convert a column of ages to years.

    Args:
        column: the ages by patient, such as `61`, `>89` or `65 years`.
        source: the file name, for notes.
        notes: receives a note for the cells that are reinterpreted.

    Returns:
        Floats in years; or strings, if most values are categories such as `60-69`.
    """
    text = parse_strings(column)
    lower = text.fillna("").str.lower()
    numbers = _parse_bounds(lower.str.replace(_AGE_UNIT, "", regex=True))
    if numbers.count() < _MIN_NUMERIC_FRACTION * text.count():
        return text
    is_text = text.notna() & parse_floats(text).isna()
    unit = normalise_column_name(column.name).rpartition("_")[2]
    if unit not in DAYS_PER_UNIT:
        unit = (
            "days"
            if (numbers[~numbers.isin(SENTINELS)].dropna() > 12 * _MAX_AGE).mean() > 0.5
            else "years"
        )
    maximum = _MAX_AGE * DAYS_PER_YEAR / DAYS_PER_UNIT[unit]
    numbers = mask_clinical_sentinels(numbers, source, notes, 0, maximum)
    if unit != "years":
        notes.append(f"{source}: converted {column.name!r} from {unit} to years, as `age`")
    initials = lower.str.extract(_AGE_UNIT)[0].astype("string").str[0].fillna(unit[0])
    numbers *= initials.map({name[0]: days / DAYS_PER_YEAR for name, days in DAYS_PER_UNIT.items()})
    if is_text.any():
        notes.append(_describe_text(source, text[is_text], numbers))
    return numbers


def parse_stage(column: pd.Series) -> pd.Series:
    """Return the stages in `column` as 0 to 4: `Stage IIIB` is 3. Other values become NaN."""
    stage = parse_strings(column).str.lower().str.extract(r"^(?:stage)?\s*(iv|i{1,3}|[0-4])(?!s)")
    return stage[0].map(_STAGES).astype(float)


def parse_floats(text: pd.Series) -> pd.Series:
    """Return the strings in `text` as floats, with NaN for those that are not numbers."""
    mark = "," if text.dropna().str.fullmatch(r"[-+−]?\d*,\d+(?:[eE].*)?").any() else "."
    numbers, _ = parse_numbers(pa.array(text, pa.string(), from_pandas=True), mark)
    return pd.Series(numbers, text.index, name=text.name)


def _is_numeric(text: pd.Series, numbers: pd.Series, is_text: pd.Series) -> bool:
    """Return whether the `is_text` cells are stray text, and not categories such as `4ER+`."""
    level_count, text_count = numbers[~is_text].nunique(), text.count() - numbers.count()
    if not text_count:  # any number of values may be at a detection limit
        return level_count > 5 or is_text.sum() == 1 < level_count
    if numbers.count() < _MIN_NUMERIC_FRACTION * text.count():
        return False
    is_continuous = level_count > min(_MAX_CATEGORY_COUNT, numbers.count() / 2)
    return is_continuous or (level_count > 5 and text_count <= max(1, text.count() / 50))


def _parse_bounds(text: pd.Series) -> pd.Series:
    """Parse floats, and read a censored value such as `>89` or `90+` as its bound."""
    return parse_floats(text.str.replace(_BOUND, "", regex=True, case=False))


def _describe_text(source: str, text: pd.Series, numbers: pd.Series) -> str:
    parsed = dict(zip(text, numbers[text.index], strict=True))
    examples = [
        f"{cell!r} as {'missing' if pd.isna(number) else f'{number:g}'}"
        for cell, number in list(parsed.items())[:5]
    ]
    return f"{source}, column {text.name!r}: read {len(text)} text values: {', '.join(examples)}"
