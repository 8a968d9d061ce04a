"""Convert labels and clinical columns to the documented schema."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from cmgl_utils.data.endpoints import DAYS_PER_YEAR
from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.exceptions import DataError
from cmgl_utils.io.cleaning.batches import find_batch_columns
from cmgl_utils.io.cleaning.cells import (
    detect_decimal_mark,
    is_unknown,
    parse_levels,
    parse_strings,
)
from cmgl_utils.io.cleaning.covariates import (
    DAYS_PER_UNIT,
    find_age_column,
    parse_age,
    parse_covariate,
    parse_floats,
    parse_stage,
)
from cmgl_utils.io.cleaning.followup import infer_time_unit
from cmgl_utils.io.cleaning.roles import ColumnRoles
from cmgl_utils.io.cleaning.sentinels import SENTINELS, mask_clinical_sentinels
from cmgl_utils.io.column_names import is_outcome_column, is_person_column

_ENDPOINTS = ("os", "dss", "dfi", "pfi", "pfs", "dfs", "rfs", "efs")
_VITAL_STATUS_CODES = {"dead": 1, "deceased": 1, "died": 1, "alive": 0, "living": 0, "censored": 0}
_VITAL_STATUS_CODES |= {"recurred/progressed": 1, "diseasefree": 0}  # cBioPortal's older studies
_BOOLEAN_CODES = {"1": 1, "1.0": 1, "true": 1, "yes": 1, "0": 0, "0.0": 0, "false": 0, "no": 0}
_BOOLEAN_CODES |= {"y": 1, "n": 0}
_UNIT_PREFIX = re.compile(r"_(time_)?(in_)?(?=(days|months|years)$)")
_MAX_REPLICATES = 5
_MAX_FOLLOW_UP_DAYS = 100 * DAYS_PER_YEAR

type _SurvivalColumns = dict[str, tuple[pd.Series, pd.Series, str]]


def clean_labels(labels: pd.Series, source: str, notes: list[str]) -> pd.Series:
    """Drop unknown labels, and merge spellings that differ only by case or whitespace.

    Args:
        labels: a class per patient, as read.
        source: the file name, for notes.
        notes: receives a note for the labels that are dropped or merged.

    Returns:
        The labels of the labelled patients.
    """
    labels = labels.dropna().astype(object).convert_dtypes().rename("label")
    if pd.api.types.is_integer_dtype(labels) or pd.api.types.is_bool_dtype(labels):
        return labels
    texts = labels.astype(str).map(_normalise_label)
    is_unlabelled = texts.map(is_unknown).astype(bool)
    if (texts == "+").any():  # then a minus is the other class
        is_unlabelled &= texts != "-"
    if len(markers := texts[is_unlabelled & (texts != "")]):
        notes.append(f"{source}: {len(markers)} patients have no label: {sorted(set(markers))}")
    texts = texts[~is_unlabelled].astype(object)
    spellings: dict[str, list[str]] = defaultdict(list)
    for text, _ in Counter(sorted(texts)).most_common():
        spellings[text.casefold()].append(text)
    for canonical, *variants in spellings.values():
        if variants:
            notes.append(f"{source}: read {', '.join(map(repr, variants))} as {canonical!r}")
    return texts.map(lambda text: spellings[text.casefold()][0])


def _normalise_label(text: str) -> str:
    """Return `text` in Unicode NFC, with single spaces and no `.0` after an integer."""
    return re.sub(r"^(\d+)\.0$", r"\1", " ".join(unicodedata.normalize("NFC", text).split()))


def join_clinical(tables: Iterable[pd.DataFrame], patients: pd.Index) -> pd.DataFrame:
    """Join `tables` on `patients`. A repeated column only fills the first one's missing values."""
    columns: dict[str, pd.Series] = {}
    for table in tables:
        existing = {normalise_column_name(name): name for name in columns}
        for name, column in table.reindex(patients).items():
            if (first := existing.get(normalise_column_name(name))) is None:
                columns[str(name)] = column
            else:
                is_observed = _is_observed(columns[first])
                columns[first] = columns[first].astype(object).where(is_observed, column)
    return pd.DataFrame(columns, index=patients)


def clean_clinical(
    table: pd.DataFrame,
    labels: pd.Series | None,
    source: str,
    notes: list[str],
    roles: ColumnRoles,
    label: str | None = None,
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Convert a clinical table to the documented schema.

    Args:
        table: patients × clinical columns, as read.
        labels: the class of each patient, used to recognise replicate groups.
        source: the file names, for messages.
        notes: receives a note for each value or column that is reinterpreted.
        roles: the explicit column roles.
        label: the name of the label column.

    Returns:
        The converted table, and the names of its batch columns.
    """
    roles = replace(roles, exclude_columns=()).resolve_names([table])
    batch_names = (roles.batch_column,) if roles.batch_column else find_batch_columns(table, label)
    survival_columns = _find_survival_columns(table)
    result = _parse_survival(survival_columns, roles.time_unit, source, notes)
    parsed = [
        column.name for time, event, _ in survival_columns.values() for column in (time, event)
    ]
    table = table.drop(columns=[name for name in parsed if name not in roles.column_names])
    if unparsed := [name for name in table if is_outcome_column(name)]:
        notes.append(
            f"{source}: {unparsed} are not read as survival. For that, name two columns `os_time` "
            "(days) and `os_event` (1 for an event, 0 for censored), or `<name>_time` and "
            "`<name>_event`"
        )
    batch_columns, age_column = [], find_age_column(table)
    for name, column in table.items():
        key = normalise_column_name(name)
        if name in batch_names:
            batch_columns.append("batch" if key in ("batch", "group") else str(name))
            result[batch_columns[-1]] = parse_levels(column)
        elif key in ("batch", "group"):
            result.setdefault(key, parse_strings(column))
        elif key == "stage":
            result[key] = parse_stage(column)
        elif name == age_column:
            result["age"] = parse_age(column, source, notes)
            if key != "age":
                result[name] = parse_covariate(column, source, notes=[])
        else:
            result.setdefault(str(name), parse_covariate(column, source, notes))
    if roles.group_column:
        if "group" in result and normalise_column_name(roles.group_column) != "group":
            notes.append(f"{source}: kept `group` as `arm`, since group_column replaces it")
            result.setdefault("arm", result["group"])
        result["group"] = parse_levels(table[roles.group_column])
    else:
        _infer_groups(result, table.drop(columns=roles.batch_column or []), labels, source, notes)
    return pd.DataFrame(result, index=table.index), tuple(batch_columns)


def _infer_groups(
    result: dict[str, pd.Series],
    table: pd.DataFrame,
    labels: pd.Series | None,
    source: str,
    notes: list[str],
) -> None:
    """Set `result["group"]` from the column of `table` that identifies each sample's person."""
    person_ids = find_person_column(table)
    if "group" in result and not _is_patient_grouping(result["group"], person_ids, labels):
        notes.append(f"{source}: `group` does not mark the samples of a person: kept as `arm`")
        result.setdefault("arm", result.pop("group"))
    if person_ids is None and "group" not in result and labels is not None:
        person_ids = _find_replicate_column(table, labels, source, notes)
    if person_ids is not None:
        result["group"] = result["group"].fillna(person_ids) if "group" in result else person_ids


def find_person_column(table: pd.DataFrame) -> pd.Series | None:
    """Return the column of `table` with each sample's person ID, such as `donor_id`, or None."""
    columns = [parse_strings(column) for name, column in table.items() if is_person_column(name)]
    # A column with two levels, such as `case`, may distinguish cases from controls instead.
    return next((column for column in columns if column.nunique() > 2), None)


def _is_patient_grouping(
    group: pd.Series, person_ids: pd.Series | None, labels: pd.Series | None
) -> bool:
    """Return False if `group` equals the class, has a few large levels, or splits a person ID."""
    if labels is not None:
        pairs = pd.DataFrame({"group": group, "label": labels}).dropna()
        distinct = pairs.drop_duplicates()
        if len(pairs) > len(distinct) == pairs["group"].nunique() == pairs["label"].nunique():
            return False
    if group.nunique() < 5 and group.count() >= 5 * group.nunique():
        return False
    return person_ids is None or not (group.groupby(person_ids).nunique() > 1).any()


def _find_replicate_column(
    table: pd.DataFrame, labels: pd.Series, source: str, notes: list[str]
) -> pd.Series | None:
    """Return a column that puts most samples in small sets of a single class each, or None."""
    priors = labels.value_counts(normalize=True)
    for name, column in table.items():
        pairs = pd.DataFrame({"set": parse_strings(column), "label": labels}).dropna()
        sets = pairs.groupby("set")["label"].agg(["size", "nunique"]).query("size > 1")
        if sets["size"].sum() > len(pairs) / 2 and sets["size"].median() <= _MAX_REPLICATES:
            p_value = np.prod([(priors**size).sum() for size in sets["size"]])
            if (sets["nunique"] == 1).all() and len(sets) > 2 * len(priors) and p_value < 1e-3:
                notes.append(f"{source}: {name!r} marks replicates, which will share a fold")
                return parse_strings(column)
    return None


def _parse_survival(
    columns: _SurvivalColumns, time_unit: str | None, source: str, notes: list[str]
) -> dict[str, pd.Series]:
    """Return `<name>_time` in days and `<name>_event` for each endpoint in `columns`.

    Times whose unit is ambiguous are returned as `<name>_time_unknown_unit`, which is no endpoint.
    """
    times = {name: _parse_times(time, source, notes) for name, (time, _, _) in columns.items()}
    has_days = any(
        unit == "time" and times[name].max() >= 365 and infer_time_unit(times[name]) == "days"
        for name, (_, _, unit) in columns.items()
    )
    result = {}
    for name, (time, event, suffix) in columns.items():
        unit = time_unit if suffix == "time" else suffix
        if unit is None:
            unit = infer_time_unit(times[name], has_days)
            subject = f"{source}: {time.name!r} has a maximum of {times[name].max():g}"
            if unit is None:
                notes.append(
                    f"{subject}, which may be days, months or years, so it is not read as "
                    'survival. Set time_unit to "days", "months" or "years"'
                )
            elif unit != "days" or times[name].max() < 365:
                notes.append(f"{subject}, and is read as {unit}. Set time_unit if that is wrong")
        if unit is None:
            result[f"{name}_time_unknown_unit"] = times[name]
        else:
            result[f"{name}_time"] = times[name] * DAYS_PER_UNIT[unit]
        result[f"{name}_event"] = _parse_events(event, source, notes)
    return result


def _parse_times(column: pd.Series, source: str, notes: list[str]) -> pd.Series:
    """Return non-negative floats, with NaN for sentinels. Text raises `DataError`."""
    if pd.api.types.is_numeric_dtype(column):
        times = column.astype(float)
    else:
        text = parse_strings(column)
        detect_decimal_mark(f"{source}, column {column.name!r}", text.dropna(), separator="\t")
        times = parse_floats(text)
        _reject_values(column, text.notna() & times.isna(), source, "a number")
    times = mask_clinical_sentinels(times, source, notes, 0, _MAX_FOLLOW_UP_DAYS)
    # In published tables, a few follow-up times end some days before the diagnosis.
    if 0 < (mask := times < 0).sum() <= times.count() / 20:
        notes.append(f"{source}: read {mask.sum()} negative times of {column.name!r} as missing")
        times = times.mask(mask)
    _reject_values(column, times < 0, source, "a time of 0 or more")
    return times


def _parse_events(column: pd.Series, source: str, notes: list[str]) -> pd.Series:
    """Return 1 for an event, 0 for censored and NaN for missing. Other values raise `DataError`."""
    numbers = parse_floats(parse_strings(column))
    is_sentinel = numbers.notna() & mask_clinical_sentinels(numbers, source, notes, 0, 1).isna()
    events = _decode_events(column)
    is_invalid = _is_observed(column) & events.isna() & ~is_sentinel
    _reject_values(column, is_invalid, source, "1 (event) or 0 (censored)")
    return events


def _find_survival_columns(table: pd.DataFrame) -> _SurvivalColumns:
    """Return the time column, event column and time suffix of each unambiguous endpoint."""
    columns = {
        _UNIT_PREFIX.sub("_", normalise_column_name(name)): column for name, column in table.items()
    }
    endpoints: _SurvivalColumns = {}
    for unit in ("time", "days", "months", "years"):
        for key in sorted(columns, key=lambda key: key == unit):  # `os_time` before a bare `time`
            name, _, time_suffix = key.rpartition("_")
            for suffix in ("event", "status", "") if time_suffix == unit else ():
                event = columns.get(f"{name}_{suffix}".strip("_"))
                if event is not None and _is_endpoint(name, unit, suffix, event):
                    endpoints.setdefault(name or "os", (columns[key], event, unit))
    order = {column_name: index for index, column_name in enumerate(table)}
    return dict(sorted(endpoints.items(), key=lambda item: order[item[1][0].name]))


def _is_endpoint(name: str, unit: str, suffix: str, event: pd.Series) -> bool:
    """Return whether `<name>_<unit>` and `<name>_<suffix>` are survival, by name or by values."""
    if name and (unit, suffix) == ("time", "event"):
        return True
    if name in _ENDPOINTS and (unit, suffix) == ("time", ""):  # TCGA-CDR and Xena
        return True
    text = parse_strings(event).dropna().str.lower()
    text = text[~parse_floats(text).isin(SENTINELS)]
    if text.empty or _decode_events(text).hasnans:
        return False
    if (unit, suffix) == ("months", "status"):  # cBioPortal
        return name in _ENDPOINTS or bool(
            (text.isin(_VITAL_STATUS_CODES) | text.str.contains(":")).all()
        )
    return suffix == "event" or bool(text.str.split(":").str[-1].isin(_VITAL_STATUS_CODES).all())


def _is_observed(column: pd.Series) -> pd.Series:
    return parse_strings(column).notna()


def _decode_events(column: pd.Series) -> pd.Series:
    """Return 1, 0 or NaN for each cell. In `1:DECEASED`, the word overrides the code."""
    parts = [cell.lower().split(":") for cell in parse_strings(column).fillna("")]
    events = [_VITAL_STATUS_CODES.get(part[-1], _BOOLEAN_CODES.get(part[0])) for part in parts]
    return pd.Series(events, column.index, float)


def _reject_values(column: pd.Series, is_invalid: pd.Series, source: str, expected: str) -> None:
    if is_invalid.any():
        patient = is_invalid.idxmax()
        raise DataError(
            f"{source}: column {column.name!r} has {column[patient]!r} for patient {patient!r}. "
            f"Write {expected}, or leave the cell blank."
        )
