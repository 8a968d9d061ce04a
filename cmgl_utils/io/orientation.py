"""Infer whether each table of a cohort has its patients in rows or in columns."""

import re
from collections.abc import Callable, Iterable, Mapping

import pandas as pd

from cmgl_utils.data.genes import identify_genes
from cmgl_utils.data.matching import normalise_feature_names
from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.data.patients import is_barcode, make_patient_key
from cmgl_utils.datasets.gene_sets import load_gene_symbols
from cmgl_utils.exceptions import FileFormatError
from cmgl_utils.io.column_names import (
    find_label_column,
    is_clinical_column,
    is_feature_column,
    is_patient_column,
    is_person_column,
)
from cmgl_utils.io.feature_annotations import (
    find_annotation_columns,
    get_feature_names,
    is_row_number,
)
from cmgl_utils.io.formats.proteomics import drop_contaminants
from cmgl_utils.io.formats.quantities import list_sample_names, reduce_to_samples
from cmgl_utils.io.formats.sample_files import check_sample_sheets
from cmgl_utils.io.sheets import Sheet

_MAX_SAMPLED_NAMES = 2000  # per axis
_MIN_ENTREZ_COUNT = 20  # fewer numeric patient IDs may match Entrez IDs by chance
_FEATURE_ID = r"HSA-|MIMAT\d|ENS[A-Z]*[GTP]\d|CG\d{8}|ILMN-\d|\d+-(\w-)?AT$"
_SAMPLE_ID = re.compile(
    r"(p|s|t|pt|patient|sample|case|subject|donor)[-._ ]?\d{1,4}(\D.*)?|(gsm|srr|gtex-|target-).+",
    re.IGNORECASE,
)


def make_axis_keys(sheet: Sheet) -> list[set[str]]:
    """Return the `make_patient_key` of the row names and of the column names of `sheet`."""
    rows, columns = _get_axis_names(sheet)
    return [
        set(map(make_patient_key, rows if sheet.patients_in_rows is None else ())),
        set(map(make_patient_key, [*columns, *list_sample_names(columns)])),
    ]


def resolve_orientations(
    sheets: Mapping[str, Sheet],
    axis_keys: Mapping[str, list[set[str]]],
    id_lists: Iterable[Iterable[str]],
    features: Mapping[str, pd.Index],
    label: str | None,
) -> dict[str, pd.DataFrame]:
    """Orient each sheet as patients × features.

    Each scorer is positive for patients in rows, negative for patients in columns, and 0 if
    undecided. In order of precedence, they use: the format, a model's feature names, IDs shared
    with `id_lists` or with an oriented sheet, TCGA barcodes, the only axis shared with other
    sheets, the name of the ID column, gene names, and a row or column of labels.

    Args:
        sheets: the sheets, by omic.
        axis_keys: the `make_axis_keys` of each sheet.
        id_lists: the IDs of each clinical table.
        features: a model's feature names by omic; may be empty.
        label: the name of the label column.

    Returns:
        The oriented tables, by omic.

    Raises:
        FileFormatError: all scorers are undecided for a sheet.
    """
    check_sample_sheets(sheets.values())
    patient_keys = {make_patient_key(name) for names in id_lists for name in names}
    feature_keys = {key for names in features.values() for key in normalise_feature_names(names)}
    axes = {omic: _get_axis_names(sheet) for omic, sheet in sheets.items()}

    def score_format(omic: str) -> float:
        return -(sheets[omic].patients_in_rows is False)

    def score_model_features(omic: str) -> float:
        return -_compare_axes(
            axes[omic], lambda axis: normalise_feature_names(axis).isin(feature_keys).mean()
        )

    def score_patient_ids(omic: str) -> float:
        matches = [axis & patient_keys for axis in axis_keys[omic]]
        rows, columns = (sum(not key.isdigit() for key in axis) for axis in matches)
        if (all(matches) or not (rows or columns)) and any(matches) and score_id_header(omic):
            return score_id_header(omic)
        if rows or columns:
            return 0 if min(rows, columns) > 0.9 * max(rows, columns) else rows - columns
        return _score_numeric_ids(axis_keys[omic], patient_keys)

    def score_barcodes(omic: str) -> float:
        return _compare_axes(axes[omic], lambda axis: sum(map(is_barcode, axis)) / len(axis))

    def score_other_sheets(omic: str) -> float:
        others = [axis for other in axis_keys if other != omic for axis in axis_keys[other]]
        rows, columns = (not all(map(axis.isdisjoint, others)) for axis in axis_keys[omic])
        score = rows - columns  # two omics may share genes and, by mistake, no patient ID
        return score if score * score_id_header(omic) >= 0 and score * score_genes(omic) >= 0 else 0

    def score_id_header(omic: str) -> float:
        names = list(sheets[omic].annotations)
        score = any(map(is_patient_column, names)) - any(map(is_feature_column, names))
        if score > 0 and not any(map(is_person_column, names)):  # Xena's gene column is `sample`
            return score_genes(omic) or _can_rows_be_samples(axes[omic])
        return score

    def score_genes(omic: str) -> float:
        return -_compare_axes(axes[omic], _compute_gene_fraction)

    def score_labels(omic: str) -> float:
        sheet = sheets[omic]
        row = find_label_column(sheet.annotations.iloc[:, 0], label)
        column = find_label_column(sheet.annotations.columns, label)
        return -1 if row else bool(column) and _can_rows_be_samples(axes[omic])

    scorers = [score_format, score_model_features, score_patient_ids, score_barcodes]
    scorers += [score_other_sheets, score_id_header, score_genes, score_labels]
    tables: dict[str, pd.DataFrame] = {}
    while pending := [omic for omic in sheets if omic not in tables]:
        scores = ((omic, scorer(omic)) for scorer in scorers for omic in pending)
        omic, score = next((pair for pair in scores if pair[1]), (pending[0], 0))
        if not score:
            raise FileFormatError(
                f"{sheets[omic].source}: cannot tell whether patients are its rows "
                f"({axes[omic][0][0]!r}, …) or its columns ({axes[omic][1][0]!r}, …), since it has "
                "no shared IDs with another table that determine it. Check the IDs, or name its "
                "first column 'patient' or 'feature'."
            )
        tables[omic] = orient_sheet(sheets[omic], score > 0, patient_keys)
        patient_keys |= set(map(make_patient_key, tables[omic].index))
    return {omic: tables[omic] for omic in sheets}


def orient_sheet(
    sheet: Sheet, patients_in_rows: bool, patient_keys: set[str] | None = None
) -> pd.DataFrame:
    """Convert a sheet to a table of patients × features.

    Args:
        sheet: the sheet. If its rows are patients, its annotations are stored as `sheet.clinical`.
        patients_in_rows: the orientation of `sheet`.
        patient_keys: the `make_patient_key` of each ID in other tables.

    Returns:
        The table, without annotation columns.
    """
    annotations, patient_keys = sheet.annotations, patient_keys or set()
    if patients_in_rows:
        id_name = find_id_column(annotations, patient_keys)
        ids = annotations[id_name]
        is_decimal = ids.str.fullmatch(r"-?\d*[.,]\d{2,}(e.*)?").mean() > 0.5
        is_value = is_clinical_column(id_name) or (is_decimal and not is_patient_column(id_name))
        if is_value and patient_keys.isdisjoint(map(make_patient_key, ids)):
            raise FileFormatError(f"{sheet.source} has no column of IDs. Add one named 'patient'.")
        _check_wide_format(sheet, id_name)
        # Rows with the same ID may differ in non-clinical columns, such as a slide name.
        retained = [c for c in annotations if is_clinical_column(c) or ids.is_unique]
        retained = [c for c in retained if c != id_name and not is_row_number(annotations[c])]
        sheet.clinical = annotations.set_index(id_name)[retained]
        return pd.DataFrame(sheet.values, pd.Index(ids), sheet.header, copy=False)
    sheet = drop_contaminants(sheet)
    names, first_name = get_feature_names(sheet.annotations), annotations.columns[0]
    is_sample = make_patient_key(first_name) in patient_keys and not is_patient_column(first_name)
    if (names == "").all() or is_sample:
        raise FileFormatError(
            f"{sheet.source} has no column of feature names. Add one as the first."
        )
    sheet = reduce_to_samples(sheet, patient_keys)
    is_annotation = find_annotation_columns(sheet, patient_keys)
    if dropped := [*annotations.columns[1:], *sheet.header[is_annotation]]:
        sheet.notes.append(f"{sheet.source}: dropped the annotation columns {dropped}")
    values = sheet.values[:, ~is_annotation] if is_annotation.any() else sheet.values
    return pd.DataFrame(values.T, sheet.header[~is_annotation], names, copy=False)


def find_id_column(table: pd.DataFrame, patient_keys: set[str]) -> str:
    """Return the name of the column of `table` that best matches `patient_keys`.

    Any numeric column may match a few IDs by chance, so its name and index are also used.
    """
    first = next((c for c in table if not is_row_number(table[c])), None)
    majority_count = min(len(table), len(patient_keys)) / 2

    def rank_column(name: str) -> tuple[int, ...]:
        keys = patient_keys.intersection(map(make_patient_key, table[name].unique()))
        has_id_name = is_patient_column(name) or normalise_column_name(name).endswith("id")
        is_first = name in (first, table.columns[0])
        is_plausible = has_id_name or is_first or not all(map(str.isdigit, keys))
        match_count = len(keys) * (is_plausible and not is_clinical_column(name))
        is_majority = match_count > majority_count and not is_row_number(table[name])
        return is_majority, match_count, has_id_name, table[name].is_unique, name == first

    return max(table.columns, key=rank_column)


def _check_wide_format(sheet: Sheet, id_name: str) -> None:
    """Raise `FileFormatError` if rows are identified by `id_name` and a second, repeated key."""
    table = sheet.annotations
    if table[id_name].nunique() > len(table) / 2:
        return
    for name in table.columns.drop(id_name):
        is_key = table[name].nunique() <= len(table) / 2 and not is_clinical_column(name)
        if is_key and not table.duplicated([id_name, name]).any():
            raise FileFormatError(
                f"{sheet.source} is a long table, with one row per {id_name!r} and {name!r}. "
                "Name its columns 'sample', 'feature' and 'value', or pivot it to wide format."
            )


def _get_axis_names(sheet: Sheet) -> tuple[list[str], list[str]]:
    """Return the row names and column names. Numeric IDs beside gene symbols are omitted."""
    table = sheet.annotations
    candidates = [c for c in table if not (is_row_number(table[c]) or is_clinical_column(c))]
    id_names = [c for c in candidates if is_patient_column(c) or not table[c].str.isdigit().any()]
    columns = id_names or candidates[:1] or table.columns[:1]
    rows = [name for column in columns for name in table[column] if name]
    return rows or [""], sheet.header.tolist() or [""]


def _score_numeric_ids(axes: list[set[str]], patient_keys: set[str]) -> float:
    """Score numeric IDs, which may be Entrez IDs: one axis must match far more than the other."""
    fractions = [len(axis & patient_keys) / len(axis) for axis in axes]
    highest, lowest = max(fractions), min(fractions)
    covers_cohort = len(axes[fractions.index(highest)] & patient_keys) > 0.9 * len(patient_keys)
    if highest > 0.9:
        is_decisive = lowest < (0.9 if covers_cohort else 0.5)
    else:
        is_decisive = lowest == 0 and (highest > 0.5 or covers_cohort)
    return fractions[0] - fractions[1] if is_decisive else 0


def _can_rows_be_samples(axes: tuple[list[str], list[str]]) -> bool:
    """Return whether rows resemble sample IDs more than columns do, or nothing rules them out."""
    score = _compare_axes(
        axes, lambda axis: sum(bool(_SAMPLE_ID.fullmatch(n)) for n in axis) / len(axis)
    )
    is_tall = len(set(axes[0])) > max(2000, len(axes[1]))
    is_all_numeric = all(name.isdigit() for axis in axes for name in axis)
    return score > 0 or not (score < 0 or is_tall or is_all_numeric)


def _compare_axes(axes: tuple[list[str], list[str]], metric: Callable[[list[str]], float]) -> float:
    """Return `metric` of the rows minus that of the columns, or 0 unless their ratio exceeds 3."""
    rows, columns = (metric(axis[:: 1 + len(axis) // _MAX_SAMPLED_NAMES]) for axis in axes)
    return rows - columns if max(rows, columns) > 3 * min(rows, columns) else 0


def _compute_gene_fraction(names: list[str]) -> float:
    numbers = [name for name in names if name.removesuffix(".0").isdigit()]
    if len(numbers) >= max(_MIN_ENTREZ_COUNT, 0.9 * len(names)):
        return float(any(identify_genes(numbers)))
    keys = normalise_feature_names(names)
    fraction = float((keys.isin(load_gene_symbols()) | keys.str.match(_FEATURE_ID)).mean())
    return fraction if fraction > 0.5 else 0  # IDs such as C1 and C2 are also genes
