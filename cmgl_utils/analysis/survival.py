"""Survival by group, with lifelines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter, NelsonAalenFitter
from lifelines.exceptions import ConvergenceError, ConvergenceWarning
from lifelines.statistics import multivariate_logrank_test, proportional_hazard_test
from scipy.special import kl_div
from statsmodels.duration.survfunc import survdiff

from cmgl_utils.analysis.added_value import measure_added_value
from cmgl_utils.analysis.covariates import encode_columns, select_covariates
from cmgl_utils.analysis.cox import CoxFitter, fit_cox
from cmgl_utils.data.endpoints import DAYS_PER_YEAR, list_endpoints
from cmgl_utils.data.ordering import sort_groups
from cmgl_utils.data.splits import select_one_per_group
from cmgl_utils.evaluation.statistics import adjust_holm
from cmgl_utils.exceptions import DataError

_BASE_COLUMNS = ("time", "event", "group", "stratum")
_PERMUTATION_COUNT = 2000


class _GroupFit(NamedTuple):
    model: CoxFitter
    design: pd.DataFrame
    groups: pd.Index  # the first is the reference


@dataclass
class SurvivalAnalysis:
    """The analysis of one endpoint, for the people with follow-up and a group.

    A statistic that cannot be estimated is NaN.

    Attributes:
        data: the columns `time` (years), `event`, `group`, `stratum` and any covariates.
        is_ordered: the groups have an order, and the first is the reference of the hazard ratios.
            Otherwise the largest is.
    """

    data: pd.DataFrame
    is_ordered: bool = False

    @classmethod
    def from_clinical(
        cls,
        clinical: pd.DataFrame,
        groups: pd.Series,
        endpoint: str = "os",
        strata: pd.Series | None = None,
        covariates: Sequence[str] | None = None,
    ) -> SurvivalAnalysis:
        """Extract an endpoint from a clinical table.

        Args:
            clinical: a table with the columns `<endpoint>_time`, in days, and `<endpoint>_event`.
            groups: each patient's group.
            endpoint: the prefix of those columns.
            strata: each patient's stratum. Tests and hazard ratios compare only within one.
            covariates: the clinical columns to adjust for; see `select_covariates`.

        Returns:
            The analysis, with one sample per person.

        Raises:
            DataError: `clinical` does not have the endpoint.
            ParameterError: a name in `covariates` is not a usable column.
        """
        if endpoint not in list_endpoints(clinical):
            raise DataError(f"The clinical table has no {endpoint}_time and {endpoint}_event.")
        time, event = clinical[f"{endpoint}_time"] / DAYS_PER_YEAR, clinical[f"{endpoint}_event"]
        data = pd.DataFrame({"time": time, "event": event, "group": groups.astype(object)}).dropna()
        data = data.loc[select_one_per_group(data.index, clinical.get("group"))]
        data["stratum"] = 0 if strata is None else strata
        return cls(data.join(select_covariates(clinical.reindex(data.index), covariates)))

    @property
    def covariates(self) -> list[str]:
        """The covariates of the adjusted Cox model: the other columns of `data`."""
        return [name for name in self.data if name not in _BASE_COLUMNS]

    @property
    def untestable_reason(self) -> str | None:
        """The reason that the groups cannot be compared, or None."""
        if self.data["group"].nunique() < 2:
            return "fewer than two groups have patients with follow-up"
        if self.data.groupby("stratum")["group"].nunique().max() < 2:
            return "no stratum holds two groups"
        return None if self.data["event"].any() else "there are no events"

    def compute_logrank_p(self) -> float:
        """Return the p-value of the null hypothesis that all groups have the same survival curve.

        The log-rank test's chi-squared approximation is anticonservative for a group with few
        events, so the permutation test's p-value is a lower limit.
        """
        return self._logrank_p

    @cached_property
    def _logrank_p(self) -> float:
        if self.untestable_reason:
            return np.nan
        data = self.data
        codes = pd.factorize(data["group"])[0]
        if (data["stratum"] == data["stratum"].iloc[0]).all():
            test = multivariate_logrank_test(data["time"], codes, data["event"])
            return max(float(test.p_value), self._compute_permutation_p())
        try:
            with np.errstate(invalid="ignore", divide="ignore"):
                p_value = survdiff(data["time"], data["event"], codes, strata=data["stratum"])[1]
        except np.linalg.LinAlgError:  # some group shares no stratum with the others
            p_value = 1 / _PERMUTATION_COUNT
        return float(np.fmax(p_value, self._compute_permutation_p()))

    def estimate_curves(self) -> pd.DataFrame:
        """Return the Kaplan–Meier steps with their 95% intervals, counts and log-rank p."""
        parts = []
        for group, fit in self._kaplan_meier_fits.items():
            columns = [fit.survival_function_, fit.confidence_interval_]
            part = pd.concat([*columns, fit.event_table[["at_risk", "censored"]]], axis=1)
            part.columns = ["survival", "low", "high", "at risk", "censored"]
            parts.append(part.rename_axis("years").reset_index().assign(group=group))
        return pd.concat(parts, ignore_index=True).assign(**{"log-rank p": self._logrank_p})

    def measure_added_value(self) -> pd.Series:
        """Return the likelihood-ratio test and the change in C-index of groups over covariates."""
        fit = self._adjusted_fit
        full = fit.model if fit and len(fit.groups) == self.data["group"].nunique() else None
        return measure_added_value(self.data, self.covariates, full)

    def summarise_groups(self) -> pd.DataFrame:
        """Return each group's events, median survival, five-year rate and hazard ratios.

        The median is infinite if it is not reached. Hazard ratios are given with and without
        adjustment for `covariates`.
        """
        rows = {
            group: {
                "patients": len(fit.durations),
                "events": int(fit.event_observed.sum()),
                "median years": fit.median_survival_time_,
                "5-year rate": (
                    fit.predict(5) if fit.durations.max() >= 5 or not fit.predict(5) else np.nan
                ),
            }
            for group, fit in self._kaplan_meier_fits.items()
        }
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("group")
        adjusted = self.estimate_hazard_ratios(adjusted=True)[["HR", "low", "high", "p"]]
        adjusted = adjusted.add_prefix("covariate-adjusted ")
        adjusted["covariates"] = ", ".join(self.covariates)
        return table.join(self.estimate_hazard_ratios()).join(adjusted)

    def estimate_hazard_ratios(self, adjusted: bool = False) -> pd.DataFrame:
        """Return Cox hazard ratios, their 95% intervals and the proportional hazards test.

        With `adjusted`, the model includes `covariates`, and the test is not run. A group with no
        events has no finite ratio, and is omitted.
        """
        table = pd.DataFrame(columns=["HR", "low", "high", "p", "PH p"], dtype=float)
        if not (fit := self._adjusted_fit if adjusted else self._fit_groups([])):
            return table
        columns = ["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]
        summary = fit.model.summary[columns].assign(ph_p=np.nan)
        if not adjusted:
            test = proportional_hazard_test(fit.model, fit.design, time_transform="km")
            summary["ph_p"] = test.summary["p"]
        reference, *others = fit.groups
        rows = {reference: [1.0, np.nan, np.nan, np.nan, np.nan]} | {
            group: list(summary.loc[f"g{i}"]) for i, group in enumerate(others)
        }
        return pd.DataFrame.from_dict(rows, orient="index", columns=table.columns)

    @cached_property
    def _adjusted_fit(self) -> _GroupFit | None:
        return self._fit_groups(self.covariates) if self.covariates else None

    def _fit_groups(self, covariates: list[str]) -> _GroupFit | None:
        """Fit the Cox model of `covariates` and the groups that have events; None if it fails."""
        data = self.data.dropna(subset=covariates)
        data = data[data.groupby("group")["event"].transform("any").astype(bool)]
        if data["group"].nunique() < 2:
            return None
        groups = self.data["group"][self.data["group"].isin(data["group"])].value_counts().index
        groups = pd.Index(sort_groups(groups)) if self.is_ordered else groups
        design = (
            data[["time", "event", "stratum"]]
            .join(encode_columns(data, covariates))
            .assign(**{f"g{i}": data["group"] == group for i, group in enumerate(groups[1:])})
            .astype(float)
        )
        try:
            return _GroupFit(fit_cox(design, "error"), design, groups)
        except ConvergenceError, ConvergenceWarning:
            return None

    @cached_property
    def _kaplan_meier_fits(self) -> dict[object, KaplanMeierFitter]:
        parts = dict(list(self.data.groupby("group")))
        return {
            name: KaplanMeierFitter().fit(parts[name]["time"], parts[name]["event"])
            for name in sort_groups(parts)
        }

    def _compute_permutation_p(self) -> float:
        """Return the fraction of permutations whose deviance is at least the observed one."""
        time, event = self.data["time"].to_numpy(), self.data["event"].to_numpy(float)
        groups, rng = pd.factorize(self.data["group"])[0], np.random.default_rng(0)
        expected, permuted = np.zeros(len(time)), np.tile(groups, (_PERMUTATION_COUNT, 1))
        for rows in self.data.groupby("stratum").indices.values():
            hazard = NelsonAalenFitter(nelson_aalen_smoothing=False).fit(time[rows], event[rows])
            expected[rows] = hazard.cumulative_hazard_at_times(time[rows]).to_numpy()
            permuted[:, rows] = rng.permuted(permuted[:, rows], axis=1)

        # One bin for each group of each assignment, of which the first is the observed one.
        assignments, group_count = np.vstack([groups, permuted]), groups.max() + 1
        bins = (assignments + group_count * np.arange(len(assignments))[:, None]).ravel()
        totals = (np.bincount(bins, np.tile(part, len(assignments))) for part in (event, expected))
        deviances = kl_div(*totals).reshape(-1, group_count).sum(axis=1)
        return float(np.mean(deviances[1:] >= deviances[0] - 1e-9))


def analyse_endpoints(
    clinical: pd.DataFrame,
    groups: pd.Series,
    strata: pd.Series | None = None,
    covariates: Sequence[str] | None = None,
) -> dict[str, SurvivalAnalysis]:
    """Return `SurvivalAnalysis.from_clinical` of each endpoint in `clinical`, by its name."""
    return {
        name: SurvivalAnalysis.from_clinical(clinical, groups, name, strata, covariates)
        for name in list_endpoints(clinical)
    }


def compare_endpoints(
    clinical: pd.DataFrame, groups: pd.Series, strata: pd.Series | None = None
) -> pd.DataFrame:
    """Test each endpoint in `clinical` for a difference between `groups`, within `strata`.

    Returns:
        A row per endpoint: its patient and event counts, log-rank p and Holm-adjusted p.
    """
    return tabulate_logrank_tests(analyse_endpoints(clinical, groups, strata, ()))


def tabulate_logrank_tests(analyses: Mapping[str, SurvivalAnalysis]) -> pd.DataFrame:
    """Return the table of `compare_endpoints` for `analyses`, the result of `analyse_endpoints`."""
    rows = [
        (name, len(each.data), int(each.data["event"].sum()), each.compute_logrank_p())
        for name, each in analyses.items()
    ]
    table = pd.DataFrame(rows, columns=["endpoint", "patients", "events", "p"])
    return _add_holm_p(table.set_index("endpoint"))


def tabulate_added_value(analyses: Mapping[str, SurvivalAnalysis]) -> pd.DataFrame:
    """Return `measure_added_value` of each of `analyses` that has covariates, with Holm's p."""
    rows = {
        name.upper(): analysis.measure_added_value()
        for name, analysis in analyses.items()
        if analysis.covariates and not analysis.untestable_reason
    }
    if not rows:
        return pd.DataFrame()
    return _add_holm_p(pd.DataFrame(rows).T.infer_objects().rename_axis("endpoint"))


def _add_holm_p(table: pd.DataFrame) -> pd.DataFrame:
    p = table["p"].dropna()
    adjusted = adjust_holm(p) if len(p) else []
    return table.assign(**{"Holm-adjusted p": pd.Series(adjusted, p.index, float)})


def tabulate_by_endpoint(
    clinical: pd.DataFrame,
    groups: pd.Series,
    tabulate: Callable[[SurvivalAnalysis], pd.DataFrame],
    strata: pd.Series | None = None,
    covariates: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Compute a table for each endpoint on which the groups can be compared.

    Args:
        clinical: the clinical table.
        groups: each patient's group.
        tabulate: a method such as `SurvivalAnalysis.estimate_curves`.
        strata: each patient's stratum.
        covariates: the clinical columns to adjust for.

    Returns:
        The concatenated tables, with `endpoint` as the outer index level.
    """
    return concat_tables(analyse_endpoints(clinical, groups, strata, covariates), tabulate)


def concat_tables(
    analyses: Mapping[str, SurvivalAnalysis], tabulate: Callable[[SurvivalAnalysis], pd.DataFrame]
) -> pd.DataFrame:
    """Return the table of `tabulate_by_endpoint` for `analyses`, from `analyse_endpoints`."""
    tables = {
        name.upper(): tabulate(analysis)
        for name, analysis in analyses.items()
        if not analysis.untestable_reason
    }
    return pd.concat(tables, names=["endpoint"]) if tables else pd.DataFrame()
