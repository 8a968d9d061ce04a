"""Test whether groups predict survival beyond clinical covariates, with lifelines."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from lifelines.exceptions import ConvergenceError
from scipy.stats import chi2

from cmgl_utils.analysis.covariates import encode_columns
from cmgl_utils.analysis.cox import CoxFitter, fit_cox

_COLUMNS = ["C of covariates", "C with groups", "change in C", "χ²", "df", "p"]


def measure_added_value(
    data: pd.DataFrame, covariates: Sequence[str], full: CoxFitter | None = None
) -> pd.Series:
    """Compare stratified Cox models of the covariates with and without the groups.

    Args:
        data: `SurvivalAnalysis.data`. Both models use the patients who have every covariate.
        covariates: the columns of the smaller model.
        full: the model with the groups, if it is already fitted.

    Returns:
        The `patients`, `events` and `covariates` that were used; Harrell's C-index of both models
        over the pairs of patients in one stratum, which is in-sample and so optimistic; and the
        likelihood-ratio test (`χ²`, `df`, `p`). The statistics are NaN if no covariate varies
        within a stratum, the covariates and strata determine the groups, or a fit fails.
    """
    data = data.dropna(subset=covariates)
    data = data[data.groupby("stratum")["event"].transform("any").astype(bool)]
    counts = {"patients": len(data), "events": int(data["event"].sum())}
    result = pd.Series(counts | {"covariates": ", ".join(covariates)}, dtype=object)
    clinical = encode_columns(data, covariates)
    combined = encode_columns(data.astype({"group": object}), [*covariates, "group"])
    statistics = [np.nan] * len(_COLUMNS)
    degrees_of_freedom = combined.shape[1] - clinical.shape[1]
    if clinical.size and degrees_of_freedom and counts["events"] > combined.shape[1]:
        try:
            full = full or _fit_design(data, combined)
            base = _fit_design(data, clinical)
            concordances = [base.concordance_index_, full.concordance_index_]
        except ConvergenceError, ZeroDivisionError:  # the latter: no comparable pair of patients
            pass
        else:
            statistic = max(0.0, 2 * (full.log_likelihood_ - base.log_likelihood_))
            statistics = [*concordances, concordances[1] - concordances[0]]
            statistics += [statistic, degrees_of_freedom, chi2.sf(statistic, degrees_of_freedom)]
    return pd.concat([result, pd.Series(statistics, _COLUMNS, object)])


def _fit_design(data: pd.DataFrame, design: pd.DataFrame) -> CoxFitter:
    # A group with no event has an infinite coefficient, but the likelihood still converges.
    return fit_cox(design.join(data[["time", "event", "stratum"]]), "ignore")
