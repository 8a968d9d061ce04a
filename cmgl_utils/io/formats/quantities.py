"""Select one column per sample from headers such as `<sample> <quantity>` or the reverse."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from cmgl_utils.data.names import match_pattern
from cmgl_utils.data.patients import make_patient_key
from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.io.sheets import Sheet

# In order of preference. A space stands for any punctuation, or none.
_INTENSITIES = (
    "ratio h l normalized", "max lfq intensity", "lfq intensity", "(pg )?max lfq", "lfq",
    "reporter intensity corrected", "reporter intensity", "pg quantity", "pg ms2 quantity",
    "pg ms1 quantity", "(razor )?intensity", "(pg )?ibaq",
)  # fmt: skip
_MEASUREMENTS = (
    "avg beta", "beta( values?)?", "avg signal", *_INTENSITIES, "npx",
    r"abundances? normali[sz]ed\)?|normali[sz]ed abundances?", "abundances?",
    "(raw |read |expected |est )?counts?|num reads", "tpm", "[fr]pkm", "cpm|rpm",
    r"norm(ali[sz]ed)? counts?", "expr(ession)?", "signal", "(peak )?area", "values?",
    "spectral count",
)  # fmt: skip
_AUXILIARY = (
    r"(max lfq )?(unique|total) (intensity|spectral count)|(ms ms|reporter intensity|peptide) count"
    r"|(razor unique |unique )?peptides|sequence coverage|identification type|match type"
    r"|(detection |adj )?[pq] val(ue)?s?|detection( p)?|(abs |detection )?call|fdr|sd|se|std err"
    r"|signal [ab]|(un)?methylated( signal| intensity)?|(avg )?nbeads( [ab])?|bead stderr( [ab])?"
    r"|abundances? (count|ratio.*|grouped.*|scaled\)?)|found in sample( group)?|ratio h l count"
)
_PATTERNS = [pattern.replace(" ", r"[\W_]*") for pattern in (*_MEASUREMENTS, _AUXILIARY)]
_QUANTITY = "|".join(_PATTERNS)
_SUFFIXED = re.compile(rf"(?P<sample>.+?)[\s._:|-]+\(?(?P<quantity>{_QUANTITY})\)?", re.IGNORECASE)
_QUANTITY_ONLY = re.compile(_QUANTITY, re.IGNORECASE)
_DELIMITER = re.compile(r"[\s._:|-]+")
_SUMMARY = re.compile(
    r"\W*|combined|total|sum|mean|median|average|avg|m(in|ax)|peptides|log\d*", re.IGNORECASE
)
_RAW_FILE = re.compile(r"(?:\[\d+\] *)?(?:.*[\\/])?([^\\/]+)\.(?:d|(?i:raw|mzml|wiff2?|dia|htrms))")
_MAX_NAME_LENGTH = 300


def group_quantities(header: list[str]) -> dict[int, dict[str, int]]:
    """Parse the names in `header` that consist of a sample and a quantity.

    Returns:
        The column index of each sample, by the rank of the quantity. Rank 0 is preferred.
    """
    groups: dict[int, dict[str, int]] = defaultdict(dict)
    prefilter = rf".*[\W_]({_QUANTITY})\)?|({_QUANTITY})[\W_].*"
    for index in np.flatnonzero(match_pattern(pa.array(header, pa.string()), prefilter)):
        sample, quantity = _split_name(header[index])
        if sample and not _SUMMARY.fullmatch(sample):
            rank = next(
                r for r, p in enumerate(_PATTERNS) if re.fullmatch(p, quantity, re.IGNORECASE)
            )
            groups[rank].setdefault(sample, int(index))
    # An isolated name such as "Probe count" annotates the features.
    counts = Counter(sample for group in groups.values() for sample in group)
    return {
        rank: group
        for rank, group in sorted(groups.items())
        if sum(counts[sample] for sample in group) > 1 or _is_intensity(rank)
    }


def select_quantity(source: str, groups: dict[int, dict[str, int]]) -> tuple[dict[str, int], bool]:
    """Choose the preferred quantity.

    Args:
        source: the file name, for messages.
        groups: a non-empty result of `group_quantities`.

    Returns:
        The column index of each sample, and whether the quantity is a mass-spectrometry intensity.
    """
    rank, columns = next(iter(groups.items()))
    if rank == len(_MEASUREMENTS):
        raise FileFormatError(
            f"{source} has several quantities per sample, such as p-values or channel signals of "
            f"{next(iter(columns))!r}, and none is an abundance. Keep one column per sample."
        )
    # A multi-plex MaxQuant table also has each reporter channel's total over the experiments.
    totals = {sample.partition(" ")[0] for sample in columns if " " in sample}
    columns = {s: index for s, index in columns.items() if not (s.isdigit() and s in totals)}
    return columns, _is_intensity(rank)


def clean_sample_names(names: list[str]) -> list[str]:
    """Return `names` without raw-file paths and Proteome Discoverer's prefixes, if still unique."""
    files = [match[1] if (match := _RAW_FILE.fullmatch(name)) else name for name in names]
    if all(re.match(r"F\d+: ", name) for name in names):
        files = [re.sub(r"[:,] (Sample|Control)$", "", name) for name in names]
        factors = [name.rpartition(", ")[2] for name in files]
        files = factors if len(set(factors)) == len(names) else files
    return files if len(set(files)) == len(names) else names


def list_sample_names(header: list[str]) -> list[str]:
    """Return the sample IDs that are embedded in the names of `header`."""
    groups = list(group_quantities(header).values())
    if groups:
        return clean_sample_names(list(groups[0]))
    return clean_sample_names(header) if _RAW_FILE.fullmatch(header[-1]) else []


def reduce_to_samples(sheet: Sheet, patient_keys: set[str]) -> Sheet:
    """Keep one column per sample.

    Args:
        sheet: a sheet whose rows are features.
        patient_keys: the `make_patient_key` of each ID in other tables; such columns are samples.

    Returns:
        The sheet with the preferred quantity under plain sample IDs, or `sheet` if it has those.
    """
    header = sheet.header.map(str).tolist()
    groups = group_quantities(header)
    samples = {sample for group in groups.values() for sample in group}
    indices = [index for group in groups.values() for index in group.values()]
    if samples and samples <= set(header):  # `S1` beside `S1 p-value`
        indices = [i for i in indices if make_patient_key(header[i]) not in patient_keys]
        sheet.notes.append(f"{sheet.source}: skipped {len(indices)} columns of other quantities")
        values = np.delete(sheet.values, indices, axis=1)
        return replace(sheet, values=values, header=sheet.header.delete(indices))
    if not patient_keys.isdisjoint(map(make_patient_key, header)):
        return sheet
    if not samples:
        _check_unrecognised_quantities(sheet.source, header, patient_keys)
        return replace(sheet, header=pd.Index(clean_sample_names(header), dtype=object))
    other_names = [name for name in header if samples.isdisjoint(_list_affixes(name))]
    is_numbered = len(groups) == 1 and all(map(str.isdigit, samples))  # `Area 1`, `Area 2`
    if is_numbered or sum(bool(re.search(r"\d", name)) for name in other_names) >= len(indices):
        return sheet
    columns, is_intensity = select_quantity(sheet.source, groups)
    if missing := sorted(
        s for s in samples - columns.keys() if columns.keys().isdisjoint(_list_affixes(s))
    ):
        raise FileFormatError(
            f"{sheet.source} has several quantities per sample, but {missing[:5]} have no "
            f"column like {header[min(columns.values())]!r}. Keep one column per sample."
        )
    values = sheet.values[:, list(columns.values())]
    if is_intensity and not (values < 0).any():
        values[values == 0] = np.nan
    sheet.notes.append(describe_selection(sheet.source, header, columns))
    names = pd.Index(clean_sample_names(list(columns)), dtype=object)
    return replace(sheet, values=values, header=names, patients_in_rows=False)


def describe_selection(source: str, header: list[str], columns: dict[str, int]) -> str:
    """Return the note that file `source` was reduced to these `columns` of its `header`."""
    return f"{source}: read one column per sample, such as {header[min(columns.values())]!r}"


def _check_unrecognised_quantities(source: str, header: list[str], patient_keys: set[str]) -> None:
    """Raise if most columns are one of `patient_keys` with an affix, and samples have several."""
    columns = defaultdict(list)
    for name in header if patient_keys else ():
        if matches := [
            a
            for a in _list_affixes(name)
            if not a.isdigit() and make_patient_key(a) in patient_keys
        ]:
            columns[max(matches, key=len)].append(name)
    repeated = {sample: names for sample, names in columns.items() if len(names) > 1}
    if sum(map(len, repeated.values())) > len(header) / 2:
        sample, names = next(iter(repeated.items()))
        raise FileFormatError(
            f"{source} has several quantities or replicates per sample: {names[:5]} for "
            f"{sample!r}. Keep one column per sample, named by its ID."
        )


def _is_intensity(rank: int) -> bool:
    return rank < len(_MEASUREMENTS) and _MEASUREMENTS[rank] in _INTENSITIES


def _list_affixes(name: str) -> list[str]:
    """Return the text before and after each delimiter in `name`."""
    matches = _DELIMITER.finditer(name[:_MAX_NAME_LENGTH])
    return [part for match in matches for part in (name[: match.start()], name[match.end() :])]


def _split_name(name: str) -> tuple[str, str]:
    """Return the sample and the longest quantity in `name`, or two empty strings."""
    if len(name) > _MAX_NAME_LENGTH or _QUANTITY_ONLY.fullmatch(name):
        return "", ""
    splits = [
        (name[match.end() :], name[: match.start()])
        for match in _DELIMITER.finditer(name)
        if match.start() > len("SD") and _QUANTITY_ONLY.fullmatch(name[: match.start()])
    ]
    if match := _SUFFIXED.fullmatch(name):
        splits.append((match["sample"], match["quantity"]))
    return max(splits, key=lambda split: len(split[1]), default=("", ""))
