"""Match the rows of different tables by patient ID."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

import pandas as pd

from cmgl_utils.data.patients import format_id, is_barcode, make_patient_key, parse_barcode
from cmgl_utils.exceptions import DataError

_NON_TUMOUR_TYPES = range(10, 30)  # TCGA's sample-type codes for normal tissue and controls
_VIAL_END = len("TCGA-XX-XXXX-01A")  # the length of a barcode up to its vial letter


def join_patients(
    tables: Mapping[str, pd.DataFrame], omics: Collection[str], labels: str, notes: list[str]
) -> dict[str, pd.DataFrame]:
    """Reduce each table to one row per patient, with IDs that agree between the tables.

    Args:
        tables: the tables by source name.
        omics: the keys of the omics, which determine the TCGA sample that is selected.
        labels: the key of the labels, which count towards that selection too.
        notes: receives a note for the rows that are dropped or renamed.

    Returns:
        The tables under the same keys.
    """
    indexed = {source: _normalise_index(source, table, notes) for source, table in tables.items()}
    parsed = {
        source: [parse_barcode(name) for name in table.index] for source, table in indexed.items()
    }
    measured = {sample for source in omics for sample in parsed[source]}
    counts = Counter(sample for key in (*omics, labels) for sample in set(parsed.get(key, ())))
    tumours = {
        (patient, code)
        for samples in parsed.values()
        for patient, code in samples
        if code is not None and code not in _NON_TUMOUR_TYPES
    }
    # A patient's preferred sample type sorts last, and so overwrites the others.
    types = dict(sorted(tumours, key=lambda pair: (pair in measured, counts[pair], -pair[1])))
    vials = Counter(vial for source in omics for vial in set(indexed[source].index.str[:_VIAL_END]))
    selected = {
        source: _select_samples(source, table, parsed[source], types, vials, notes)
        for source, table in indexed.items()
    }
    canonical = _unify_spellings({source: table.index for source, table in selected.items()}, notes)
    return {
        source: _set_index(table, [canonical.get(name, name) for name in table.index])
        for source, table in selected.items()
    }


def _set_index(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    table = table.copy(deep=False)
    table.index = pd.Index(names, dtype=object, name="patient")
    return table


def _normalise_index(source: str, table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Return `table` with string IDs, and without exact duplicate rows."""
    names = [format_id(name) for name in table.index]
    if "" in names:
        raise DataError(f"{source}: patient number {names.index('') + 1} has no ID. Add one.")
    table = _set_index(
        table, [re.sub("[._]", "-", n).upper() if is_barcode(n) else n for n in names]
    )
    repeated = table.index.duplicated()
    if not repeated.any():
        return table
    digests = pd.util.hash_pandas_object(table[table.index.duplicated(keep=False)])
    if len(conflicting := digests.groupby(level=0).nunique().loc[lambda count: count > 1]):
        raise DataError(
            f"{source}: patient {conflicting.index[0]!r} is a duplicate, with different values "
            "each time. Keep one, or give the samples distinct IDs and a shared `group` in the "
            "clinical table."
        )
    notes.append(f"{source}: dropped {repeated.sum()} exact repeats of a patient")
    return table[~repeated]


def _select_samples(
    source: str,
    table: pd.DataFrame,
    samples: list[tuple[str, int | None]],
    sample_types: dict[str, int],
    vials: Counter[str],
    notes: list[str],
) -> pd.DataFrame:
    """Select each TCGA patient's row of type `sample_types[patient]`, in the most common vial."""
    best_rows: dict[str, int] = {}
    names = table.index.tolist()
    for row in sorted(range(len(names)), key=lambda i: (-vials[names[i][:_VIAL_END]], names[i])):
        patient, code = samples[row]
        if code is None or code == sample_types.get(patient):
            best_rows.setdefault(patient, row)
    normal_count = sum(code in _NON_TUMOUR_TYPES for _, code in samples)
    if normal_count:
        notes.append(f"{source}: dropped {normal_count} normal-tissue or control samples")
    if extra_count := len(table) - len(best_rows) - normal_count:
        notes.append(f"{source}: dropped {extra_count} further tumour samples of the same patients")
    rows = sorted(best_rows.values())
    selected = table if len(rows) == len(table) else table.iloc[rows]
    return _set_index(selected, [samples[row][0] for row in rows])


def _unify_spellings(ids: Mapping[str, pd.Index], notes: list[str]) -> dict[str, str]:
    """Map variants of an ID to its most common spelling, unless one table has several of them."""
    sources: dict[str, set[str]] = defaultdict(set)
    for source, names in ids.items():
        for name in names:
            sources[name].add(source)
    by_key: dict[str, list[str]] = defaultdict(list)
    for name in sources:
        # Spreadsheets drop leading zeros, and R puts an X before a digit.
        by_key[re.sub(r"^x?0*(?=\d)", "", make_patient_key(name))].append(name)
    canonical = {}
    for spellings in by_key.values():
        first, *others = sorted(spellings, key=lambda name: (-len(sources[name]), name))
        tables = [source for name in (first, *others) for source in sources[name]]
        if len(set(tables)) < len(tables):
            continue
        for other in others:
            if make_patient_key(other) != make_patient_key(first):
                raise DataError(
                    f"{min(sources[first])} has patient {first!r} where {min(sources[other])} has "
                    f"{other!r}, so these IDs are not shared. Spell them alike: spreadsheets drop "
                    "leading zeros, and R adds an X."
                )
            canonical[other] = first
    if canonical:
        notes.append(f"matched {len(canonical)} IDs that differ only by case or punctuation")
    return canonical
