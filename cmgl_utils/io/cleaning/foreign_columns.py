"""Find the columns of an omic that differ from its features in name and in values.

The labels are never read here, so that this step cannot select features.
"""

import re
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa

from cmgl_utils.data.names import match_pattern, normalise_column_name
from cmgl_utils.datasets.gene_sets import load_gene_symbols
from cmgl_utils.io.cleaning.sentinels import mask_omic_sentinels
from cmgl_utils.io.column_names import ANALYTE_WORDS, CLINICAL_WORDS, FEATURE_WORDS

_SAMPLE_ROW_COUNT = 100
_SAMPLE_COLUMN_COUNT = 1000
_MIN_FEATURE_COUNT = 5
_MIN_ROW_COUNT = 8  # patients needed before "all values are integers" is evidence
_MIN_SERIES_FRACTION = 0.6
_MIN_GENE_FRACTION = 0.4  # `load_gene_symbols` lacks most non-coding genes
_MAX_LOG_VALUE = 40
_MAX_PANEL_SIZE = 200  # a panel may mix gene symbols with plain names such as `insulin`
_PROBE_ID = (
    r"(hsa|mmu|mir|let)[-._].*\d.*|ens[a-z]*\d+.*|(cg|rs|ilmn.|mimat|chr)\d+.*|ch\..*"
    r"|.*\d(_\w)?_at|a_\d+_p\d+|x?\d+(\.0)?|(\d+|x|y)[pq][\d.]*"
    # UniProt accessions of 6 or 10 characters
    r"|((sp|tr)\|)?([opq]\d[a-z\d]{3}\d.*|[a-nr-z]\d([a-z][a-z\d]{2}\d){1,2}([^a-z\d].*)?)"
)
_UNIT_SUFFIX = r".*[\[(_ ](([kmunpfµμ]?(g|mol|eq|i?u)|cells)[/_]([dmuµμ]?l|m2)|mmhg|kg|cm|%)[\])]?"
_NAME_PREFIX = r"^([A-Za-z]+)[-_:.]"


def find_foreign_columns(table: pd.DataFrame) -> np.ndarray:
    """Find covariates and outcomes by comparing each column with the rest of its table.

    A gene, a probe or a member of the table's numbered series is always a feature. Among such
    names, another column is foreign if its name is clinical or its values are atypical. Among
    free-form names, it is foreign only if it lies far outside a scale that the others share.

    Args:
        table: patients × columns.

    Returns:
        A boolean mask of the columns.
    """
    names = table.columns.astype(str)
    is_foreign = np.zeros(len(names), bool)
    if len(names) <= _MIN_FEATURE_COUNT or table.empty:
        return is_foreign
    is_feature, is_genomic = _match_feature_names(names)
    is_systematic = bool(is_feature.any())
    candidates = np.flatnonzero(~is_feature)
    if not len(candidates):
        return is_foreign
    references = np.flatnonzero(is_feature) if is_systematic else candidates
    reference = _sample_values(table, references[:: 1 + len(references) // _SAMPLE_COLUMN_COUNT])
    values = _sample_values(table, candidates)
    is_out_of_range, differs_in_type = _compare_values(values, reference, is_systematic)
    if is_genomic:  # intensities have no upper bound, but do have a detection limit
        detection_limit = np.fmin.reduce(reference, axis=None)
        is_out_of_range |= (detection_limit > 1) & (
            _compute_medians(values) < detection_limit / 100
        )
    is_foreign[candidates] = is_out_of_range
    if is_systematic:
        is_foreign[candidates] |= _classify_names(names, candidates, differs_in_type, is_genomic)
    return is_foreign


def _classify_names(
    all_names: pd.Index, candidates: np.ndarray, differs_in_type: np.ndarray, is_genomic: bool
) -> np.ndarray:
    """Return which unsystematic names, at the indices `candidates` of `all_names`, are foreign."""
    names, column_count = all_names[candidates], len(all_names)
    words = names.str.replace(r"(?<=[a-z])(?=[A-Z][a-z])", "_", regex=True)  # split CamelCase
    keys = pa.array(map(normalise_column_name, words), pa.string())
    is_clinical, is_analyte, is_feature = (
        match_pattern(keys, rf"(.*_)?({pattern})(_.*)?")
        for pattern in (CLINICAL_WORDS, ANALYTE_WORDS, FEATURE_WORDS)
    )
    is_lower_case = np.asarray(names.str.fullmatch(r"[a-z][a-z_ .]+"))
    # An unlisted symbol such as LINC00115 may have integer values by chance.
    is_symbol = np.asarray(names.str.fullmatch(r"[A-Z]+|[^_\s]*\d\S*"))
    mask = differs_in_type & (is_clinical | is_analyte | ~(is_symbol & is_genomic))
    if (has_clinical_name := is_clinical & ~is_symbol).any():
        mask[has_clinical_name] |= ~_has_feature_prefix(names[has_clinical_name], all_names)
    has_unit = match_pattern(pa.array(all_names, pa.string()), _UNIT_SUFFIX)
    if is_genomic and not np.delete(has_unit, candidates).any():
        mask |= has_unit[candidates]
    if column_count >= _MAX_PANEL_SIZE:
        mask |= names.isin(["LDH", "PLT", "RBC", "TMB", "WBC"])
        mask |= is_analyte & names.str.islower()
    if is_genomic and is_lower_case.sum() < column_count / 10:
        is_snake_case = np.asarray(names.str.contains("_"))
        mask |= is_lower_case & (is_analyte | is_snake_case | (column_count >= _MAX_PANEL_SIZE))
    return mask & ~is_feature


def _has_feature_prefix(clinical_names: pd.Index, all_names: pd.Index) -> np.ndarray:
    """Return which `clinical_names` have a prefix that is far more common in the other `all_names`.

    `PATH_AGE_RAGE` is a feature among other `PATH_` names, although it contains the word `age`.
    """
    prefixes = clinical_names.str.extract(_NAME_PREFIX, expand=False)
    feature_prefixes = [
        prefix
        for prefix, count in prefixes.value_counts().items()
        if all_names.str.match(rf"{prefix}[-_:.]").sum() > _MIN_FEATURE_COUNT * count
    ]
    return prefixes.isin(feature_prefixes)


def _match_feature_names(names: pd.Index) -> tuple[np.ndarray, bool]:
    """Return a mask of the systematic names, and whether they are genes or probes.

    The mask is all False for a table of free-form names.
    """
    sample = names[:: 1 + len(names) // _SAMPLE_COLUMN_COUNT]
    array = pa.array(names, pa.string())
    is_feature = match_pattern(array, _PROBE_ID)
    genes = load_gene_symbols()
    is_lower_case = np.mean(sample.str.islower()) > 0.5
    is_feature[~is_feature] = [
        (is_lower_case or not name.islower())
        and not genes.isdisjoint(re.split(r"[_|.:;]| \(", name.upper()))
        for name in names[~is_feature]
    ]
    is_genomic = is_feature.sum() >= max(_MIN_FEATURE_COUNT, _MIN_GENE_FRACTION * len(names))
    templates = Counter(re.sub(r"\d+", "0", name) for name in sample)
    template, count = templates.most_common(1)[0]
    if count >= max(_MIN_FEATURE_COUNT, _MIN_SERIES_FRACTION * len(sample)):
        is_feature |= match_pattern(array, re.escape(template).replace("0", r"\d+"))
        return is_feature, bool(is_genomic)
    return is_feature & is_genomic, bool(is_genomic)


def _sample_values(table: pd.DataFrame, columns: np.ndarray) -> np.ndarray:
    """Return evenly spaced rows of `columns`, with NaN for text, infinities and sentinels."""
    sample = table.iloc[:: 1 + len(table) // _SAMPLE_ROW_COUNT].iloc[:, columns]
    if any(dtype.kind not in "fiub" for dtype in set(sample.dtypes)):
        sample = sample.astype(object).apply(pd.to_numeric, errors="coerce")
    values = sample.to_numpy(float, na_value=np.nan)
    return mask_omic_sentinels(np.where(np.isfinite(values), values, np.nan))[0]


def _compare_values(
    values: np.ndarray, reference: np.ndarray, is_systematic: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the columns of `values` that differ from `reference` in range and in type.

    A column differs in type if it is integer among fractional columns, fractional among integer
    ones, or negative among non-negative ones.
    """
    medians = _compute_medians(values)
    reference = reference[:, np.isfinite(reference).any(axis=0)]
    if reference.shape[1] < _MIN_FEATURE_COUNT:
        return np.zeros(len(medians), bool), np.zeros(len(medians), bool)
    reference_is_fractional = (reference % 1 > 0).any(axis=0)
    is_fractional = (values % 1 > 0).any(axis=0)
    is_varied = np.fmax.reduce(values) > np.fmin.reduce(values)
    is_integer = ~is_fractional & is_varied & (np.isfinite(values).sum(axis=0) >= _MIN_ROW_COUNT)
    differs_in_type = is_fractional & ~reference_is_fractional.any()
    differs_in_type |= (medians < 0) & (np.nanmin(reference) >= 0)

    if not is_systematic:  # the reference includes the candidates, so omit its extreme columns
        order = np.argsort(np.abs(_compute_medians(reference)))
        reference = reference[:, order[: int(0.9 * len(order))]]
    low, lower_decile, upper_decile, high = np.nanquantile(reference, [0.001, 0.1, 0.9, 0.999])
    is_centred = lower_decile < 0
    is_proportion = low >= 0 and high <= 1
    is_log = high <= min(_MAX_LOG_VALUE, 3 * upper_decile)
    if not is_systematic:  # a panel of analytes has no common scale, however small its values
        is_log &= upper_decile < 2 * lower_decile and reference.shape[1] >= 20
        is_proportion &= is_integer
    margin = max(high - low, abs(high), 1)
    is_outside = (medians > high + margin) | (medians < low - margin)
    has_common_scale = is_centred | is_proportion | is_log
    if reference_is_fractional.mean() > 0.9:
        # Concentrations of 100 or more become integers when rounded to three significant digits.
        differs_in_type |= is_integer & (has_common_scale | (medians < 100))
    return is_outside & has_common_scale, differs_in_type


def _compute_medians(values: np.ndarray) -> np.ndarray:
    """Return the upper median of each column, ignoring NaN; faster than `np.nanmedian`."""
    middle = np.isfinite(values).sum(axis=0) // 2
    return np.sort(values, axis=0)[middle, np.arange(values.shape[1])]
