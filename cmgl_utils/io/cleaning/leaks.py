"""Detect label leakage: labels and outcomes that are stored among an omic's features."""

import re

import numpy as np
import pandas as pd

from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.datasets.gene_sets import load_gene_symbols
from cmgl_utils.io.column_names import (
    find_special_columns,
    is_batch_column,
    is_clinical_column,
    is_covariate_column,
    is_feature_column,
    is_patient_column,
)

_CLINICAL_TABLE = re.compile(
    r"(\w+_)?(clinical(matrix)?|survival|pheno(type)?s?|outcomes?|metadata|coldata|sample_?info"
    r"|clinical_data_\w+|sample_?(annotations?|sheet)|experiment(al)?_?(annotations?|design))"
    r"(_(data|table|info|patients?|samples?|supp\w*|\d+))*"
)
_DESIGN_COLUMNS = {"condition", "experiment", "replicate", "bioreplicate", "channel", "fraction"}
_CBIOPORTAL_COLUMNS = {"patient_id", "sample_id", "number_of_samples_per_patient"}
_MAX_CODE_COLUMNS = 200  # integer columns that are tested individually
_LABEL_TABLE = re.compile(r"(y|targets?|labels?|class(es)?|subtypes?)(_\w+)?")


def is_clinical_table(name: str, column_names: list[str], is_text: list[bool]) -> bool:
    """Return whether a table holds clinical data and no measurements.

    Args:
        name: the table's name.
        column_names: the names of its columns, without the ID column.
        is_text: whether each of those columns holds text.
    """
    if len(column_names) > 1000:
        return False
    pairs = zip(column_names, is_text, strict=True)
    columns = [(column, text) for column, text in pairs if not is_patient_column(column)]
    numeric = [
        column
        for column, text in columns
        if not (text or is_clinical_column(column) or is_covariate_column(column))
    ]
    key = normalise_column_name(name)
    if _CLINICAL_TABLE.fullmatch(key) and len(numeric) < max(50, len(columns) / 2):
        return True
    if _LABEL_TABLE.fullmatch(key) and len(numeric) <= 1:
        return True
    if numeric and set(map(normalise_column_name, numeric)) <= _DESIGN_COLUMNS:
        return True
    if set(map(normalise_column_name, column_names)) >= _CBIOPORTAL_COLUMNS:
        return not any(map(_is_gene_name, numeric))
    return (
        any(map(is_clinical_column, column_names))
        and not any(map(is_feature_column, column_names))
        and len(numeric) <= len(columns) / 3
        and not any(map(_is_gene_name, numeric))
    )


def find_clinical_columns(table: pd.DataFrame, label: str | None = None) -> np.ndarray:
    """Return a mask of the columns of `table` named as a label, outcome, covariate, batch or ID.

    `label` is the name of the label column, if the user gave one.
    """
    names = [str(name) for name in table.columns]
    keys = {
        index: normalise_column_name(names[index]) for index in find_special_columns(names, label)
    }
    stems = {key.removesuffix("_time") for key in keys.values() if key.endswith("_time")}
    stems = {stem for stem in stems if {stem, f"{stem}_event"} & set(keys.values())}
    outcome_keys = {stem + suffix for stem in stems for suffix in ("", "_time", "_event")}
    outcome_keys |= {normalise_column_name(label)} if label else set()
    mask = np.zeros(len(names), bool)
    for index, key in keys.items():
        if key in outcome_keys or is_patient_column(key) or is_clinical_column(names[index]):
            mask[index] = True
        elif is_covariate_column(key):
            mask[index] = not _is_gene_name(names[index]) or names[index].islower()
        elif is_batch_column(names[index]) and not is_clinical_column(key):
            mask[index] = True
        elif is_clinical_column(key):
            # AGE or TYPE may be a gene, unless it holds text, or integers among fractional columns.
            column = pd.to_numeric(table.iloc[:, index], errors="coerce")
            others = table.iloc[:, :200].select_dtypes("number")
            is_atypical = _is_integer(column.to_frame()).all() and _is_integer(others).mean() < 0.5
            mask[index] = column.isna().all() or is_atypical
    return mask


def find_label_copies(table: pd.DataFrame, labels: pd.Series) -> pd.Index:
    """Return the features of `table` that recode `labels` or indicate a class, under any name.

    Such a feature is constant within each class, apart from a few corrected labels. So is a
    mutation that defines a subtype, which is not returned if its name and values resemble those of
    the other features.
    """
    classes = labels.reindex(table.index).reset_index(drop=True).dropna()
    classes = classes[classes.duplicated(keep=False)]
    if len(classes) < 6:
        return table.columns[:0]
    sample = classes.groupby(classes, sort=False).head(10)  # enough to rule out most features
    candidates = table.loc[:, _compute_class_agreement(table, sample) >= 0.6]
    agreement = pd.Series(_compute_class_agreement(candidates, classes), candidates.columns)
    copies = agreement.index[agreement >= 0.8]
    if copies.empty:
        return copies
    others = table.iloc[:, :2000].drop(columns=copies, errors="ignore")
    others = others.loc[:, others.max() > others.min()]
    if others.empty and len(copies) == 1 and _is_gene_name(copies[0]):
        return copies[:0]
    is_call = _is_integer(others) & (others.max() - others.min() <= 10)
    calls = np.unique(others.loc[:, is_call])

    class_names = [
        f"_{normalise_column_name(name)}" for name in classes.unique() if not str(name).isdigit()
    ]

    def is_measured(name: str) -> bool:
        plausible = any(map(str.isdigit, name)) or agreement[name] < 1
        plausible &= not f"_{normalise_column_name(name)}".endswith(tuple(class_names))
        has_feature_name = _is_gene_name(name) or (plausible and is_call.mean() > 0.25)
        return has_feature_name and bool(table[name].dropna().isin(calls).all())

    return copies[[not is_measured(name) for name in copies]]


def find_code_columns(table: pd.DataFrame, labels: pd.Series | None) -> pd.Index:
    """Return the integer columns of `table` that are row numbers or sub-codes of `labels`.

    A table of counts, calls or ranks is all integers, and has neither.
    """
    head = table.iloc[:20].to_numpy()
    is_integer = ((head == head.round()) | np.isnan(head)).all(axis=0)
    if len(table) < 12 or is_integer.mean() > 0.5:
        return table.columns[:0]
    names = []
    candidates = table.loc[:, is_integer & (np.fmax.reduce(head) > 0)]
    for name, column in candidates.iloc[:, :_MAX_CODE_COLUMNS].items():
        is_row_number = np.array_equal(np.sort(column), column.min() + np.arange(len(column)))
        is_code = False
        if labels is not None and 2 < column.nunique() <= len(column) / 5:
            is_nested = labels.reindex(table.index).groupby(column).nunique().max() == 1
            is_code = is_nested and (column % 1 == 0).all() and not _is_gene_name(str(name))
            is_code &= labels.reindex(table.index).nunique() > 1
        if is_row_number or is_code:
            names.append(name)
    return pd.Index(names, dtype=object)


def _compute_class_agreement(table: pd.DataFrame, classes: pd.Series) -> np.ndarray:
    """Return, per feature, the minimum over `classes` of the fraction equal to the class median.

    It is 0 if all the medians are equal.
    """
    medians, fractions, totals = [], [], np.zeros(table.shape[1])
    for rows in classes.groupby(classes, sort=False).groups.values():
        block = np.sort(table.to_numpy()[rows], axis=0)  # missing values go last
        count = (~np.isnan(block)).sum(axis=0)
        median = block[count // 2, np.arange(block.shape[1])]
        medians.append(median)
        fractions.append(np.where(count, (block == median).sum(axis=0) / np.maximum(count, 1), 1))
        totals += np.where(count > 1, count, 0)
    is_varied = np.fmax.reduce(medians) > np.fmin.reduce(medians)
    return np.min(fractions, axis=0) * (is_varied & (totals >= max(6, len(classes) / 2)))


def _is_integer(table: pd.DataFrame) -> pd.Series:
    return (table.astype(float).fillna(0) % 1 == 0).all()


def _is_gene_name(name: str) -> bool:
    """Return whether `name` contains a gene symbol, as `IDH1`, `HLA-A` and `IDH1_mut` do."""
    return not load_gene_symbols().isdisjoint(re.split(r"[_|.:\s]", name.upper()))
