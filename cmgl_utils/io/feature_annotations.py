"""Extract feature names and detect annotation columns in tables whose rows are features."""

import re

import numpy as np
import pandas as pd

from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.data.patients import make_patient_key
from cmgl_utils.io.column_names import is_symbol_column
from cmgl_utils.io.sheets import Sheet

# Per-feature statistics of MaxQuant, DIA-NN, Proteome Discoverer, DESeq2, edgeR and limma.
_STATISTIC = re.compile(
    r"id|index|score|pep|mass|m_?z|rt|charge|intensity|ibaq|width|rank|stat|t|b|f|lr|fdr|var"
    r"|variance|basemean\w*|lfcse|aveexpr|log_?cpm|log_?2?_?(fc|fold_?change)|fold_?change"
    r"|(adj_?)?[pq]_?(val|value|adj)|(number|n|no)_(of_)?[a-z_]+|gc(_content)?|mol_weight\w*|mw_kda"
    r"|\w*(peptides|psms|coverage|length|ms_ms_count|retention_time)\w*"
    r"|\w*detection_?p\w*|(mean|median|avg|average)(_\w+)?|sd(_[a-z]\w*)?"
    r"|numberpsm|maxpepprob|referenceintensity|p_val_adj|pct_[12]|[sz]_?value|ci_[lr]|z_std"
    r"|(avg_)?log_?2?fc_\w+|avg_log2?fc"
    r"|(hg|grch)\d+_(pos|start|end)|(pos|start|end)_(hg|grch)\d+"
)
_PROBE = re.compile(r"id_ref|(probe|ilmn|transcript|composite_element)\w*")
_IDENTIFIER = re.compile(rf"{_PROBE.pattern}|\w*(ids?|accession)|(entrez|ensembl|uniprot)\w*|name")


def is_statistic(name: str) -> bool:
    """Return whether the column `name` holds a statistic of each feature."""
    return bool(_STATISTIC.fullmatch(normalise_column_name(name)))


def is_row_number(column: pd.Series) -> bool:
    """Return whether `column` is an unnamed integer index, as pandas and R write it."""
    return (
        normalise_column_name(column.name) in ("", "index", "unnamed_0")
        and column.str.isdigit().all()
    )


def get_feature_names(table: pd.DataFrame) -> pd.Index:
    """Return one name per row of the annotation `table`, preferring gene symbols.

    A symbol that is duplicated, or that belongs to a probe, becomes `SYMBOL|ID`.
    """
    columns = sorted(table, key=lambda c: (not is_symbol_column(c), is_row_number(table[c])))
    names = table[columns[0]]
    for column in columns[1:]:
        names = names.where(names != "", table[column])
    is_ambiguous = names.duplicated(keep=False)
    id_columns = [
        column
        for column in columns[1:]
        if (column == table.columns[0] or _IDENTIFIER.fullmatch(normalise_column_name(column)))
        and not is_row_number(table[column])
    ]
    if is_ambiguous.any() and id_columns:
        id_column = max(id_columns, key=lambda column: table[column][is_ambiguous].nunique())
        # A gene with one probe in this file may have several in another file.
        is_ambiguous |= bool(_PROBE.fullmatch(normalise_column_name(id_column)))
        is_ambiguous &= (table[id_column] != "") & (table[id_column] != names)
        names = names.mask(is_ambiguous, names + "|" + table[id_column])
    return pd.Index(names.to_numpy())


def find_annotation_columns(sheet: Sheet, patient_keys: set[str]) -> np.ndarray:
    """Detect numeric columns that are not samples, by name or by outlying quantiles.

    Args:
        sheet: a sheet whose rows are features.
        patient_keys: the `make_patient_key` of each ID in other tables, which is never flagged.

    Returns:
        A mask over `sheet.header`.
    """
    names = sheet.header.map(str)
    if sheet.patients_in_rows is not None:
        return np.zeros(len(names), bool)
    is_unmatched = np.array([make_patient_key(name) not in patient_keys for name in names])
    is_summary = np.array([is_statistic(name) for name in names])
    has_digit = np.asarray(names.str.contains(r"\d")) & ~is_summary
    if has_digit.sum() <= (~is_summary).sum() / 2:  # sample IDs may be letters: A, B, …
        return is_unmatched & is_summary & ((names.str.len() > 2) | (names == "id"))
    is_annotation = is_unmatched & is_summary
    is_candidate = is_unmatched & ~is_summary & ~has_digit
    if is_candidate.any() and len(sheet.values) >= 20:
        quantiles = pd.DataFrame(sheet.values[:2000]).quantile([0.1, 0.5, 0.9])
        low, high = (quantiles.loc[:, has_digit].quantile(q, axis=1) for q in (0.05, 0.95))
        tolerance = high - low + (high.max() - low.min()) / 10
        is_outlier = quantiles.lt(low - tolerance, axis=0) | quantiles.gt(high + tolerance, axis=0)
        is_annotation |= is_candidate & is_outlier.any().to_numpy()
    return is_annotation
