"""Fit a stratified Cox proportional hazards model with lifelines."""

import warnings
from typing import Any, Literal

import pandas as pd
from lifelines.exceptions import ConvergenceWarning
from lifelines.fitters.coxph_fitter import SemiParametricPHFitter


class CoxFitter(SemiParametricPHFitter):
    """lifelines' Cox model without each stratum's typical patient, which no caller here reads."""

    def _compute_central_values_of_raw_training_data(self, *_: Any, **__: Any) -> None:
        return None  # it takes a third of the time of a fit


def fit_cox(table: pd.DataFrame, on_warning: Literal["error", "ignore"]) -> CoxFitter:
    """Fit the model of `time` and `event` on the other columns of `table`, within each `stratum`.

    `on_warning` is the action for a `ConvergenceWarning`, such as that of an infinite coefficient.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        warnings.simplefilter(on_warning, ConvergenceWarning)
        return CoxFitter().fit(table, "time", "event", strata="stratum")
