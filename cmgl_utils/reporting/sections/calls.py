"""The tables of the chapters that classify new patients."""

from collections.abc import Mapping

import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.matching import count_matches
from cmgl_utils.io.cleaning.measurements import find_blank_patients
from cmgl_utils.models.inspection import Inspection

_BLANK_ROW = {
    "in_doubt": True,
    "reason": "not called: has no value in any of the model's omics",
    "unfamiliar": False,
    "omics_disagree": False,
}


def tabulate_overlap(
    features: Mapping[str, pd.Index], cohort: Cohort, pairs: Mapping[str, str]
) -> pd.DataFrame:
    """Count a new cohort's patients, and its features by how they match, for each model omic.

    Args:
        features: the model's feature names, by omic.
        cohort: the patients to classify.
        pairs: the result of `match_omics`.

    Returns:
        A row per omic of `features`. An omic that is not in `pairs` has 0 patients.
    """
    rows = {}
    for omic, names in features.items():
        table = cohort.omics[pairs[omic]] if omic in pairs else pd.DataFrame(columns=names[:0])
        sizes = {"patients": len(table), "features in the model": len(names)}
        rows[omic] = sizes | count_matches(names, table.columns).to_dict()
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("omic")


def tabulate_calls(inspection: Inspection, cohort: Cohort, coverage: float) -> pd.DataFrame:
    """Return `inspection.calls(coverage)`, with a row for every patient in the files of `cohort`.

    The reader and `harmonise` drop a patient who has no value, whose row here is "not called".
    """
    calls = inspection.calls(coverage)
    patients = cohort.patients.append(find_blank_patients(cohort.notes, cohort.patients))
    if (dropped := patients.difference(calls.index)).empty:
        return calls
    calls = calls.astype({"subtype": object})  # a missing value would turn integers into floats
    return pd.concat([calls, pd.DataFrame(_BLANK_ROW, dropped)]).loc[patients]


def order_by_doubt(calls: pd.DataFrame, is_flagged: pd.Series, doubt_counts: pd.Series) -> pd.Index:
    """Return the patients of `calls`, the uncalled first and the most probable calls last.

    Args:
        calls: the result of `tabulate_calls`.
        is_flagged: whether a patient's result is suspect, which weighs as much as two doubts.
        doubt_counts: the number of models that mark each patient as in doubt.
    """
    severity = 4 * calls["subtype"].isna() + 2 * is_flagged + doubt_counts
    severity = severity - calls["probability"].fillna(0) / 2
    return severity.sort_values(ascending=False, kind="stable").index
