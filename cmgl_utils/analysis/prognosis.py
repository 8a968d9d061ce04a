"""Describe a cohort's outcomes, and assess predictions of them at fixed horizons.

`targets` is the table of `Survival.get_targets`, and `predictions` that of `predict_outputs`.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter
from sklearn.metrics import roc_auc_score

from cmgl_utils.data import survival_metrics
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.covariates import find_column
from cmgl_utils.data.endpoints import DAYS_PER_YEAR
from cmgl_utils.data.score_outcomes import ScoreOutcome

RISK_GROUPS = ("1: low risk", "2: middle risk", "3: high risk")
_HORIZON_YEARS = (1, 3, 5)
_MIN_EVENTS = 5  # before a horizon
_MAX_CALIBRATION_GROUPS, _MIN_GROUP_SIZE = 5, 20
_BOOTSTRAP_COUNT = 200


def summarise_targets(cohort: Cohort, targets: pd.DataFrame) -> pd.DataFrame:
    """Return the patient counts, and the events and follow-up or the values, of each study.

    The median follow-up is the reverse Kaplan–Meier estimate.
    """
    studies = dict(list(targets.groupby("study"))) if targets["study"].nunique() > 1 else {}
    rows = {}
    for name, part in ({"all": targets} | studies).items():
        row: dict[str, float] = {"patients with an outcome": len(part)}
        if "event" in part:
            years = part["time"] / DAYS_PER_YEAR
            follow_up = KaplanMeierFitter().fit(years, 1 - part["event"]).median_survival_time_
            row |= {"events": int(part["event"].sum()), "longest follow-up (years)": years.max()}
            row["median follow-up (years)"] = follow_up if np.isfinite(follow_up) else np.nan
        else:
            row |= part["value"].agg(["mean", "std", "min", "max"]).rename({"std": "SD"}).to_dict()
        rows[name] = row
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("study")
    return table.rename(index={"all": f"{cohort.title}, all"} if studies else {"all": cohort.title})


def tabulate_missing_data(cohort: Cohort, covariates: Sequence[str]) -> pd.DataFrame:
    """Return how many patients lack each omic and covariate, and a summary of its values."""
    rows = {}
    for omic, table in cohort.omics.items():
        cells = f"{np.isnan(table.to_numpy()).sum() / max(1, table.size):.1%}"
        summary = f"{table.shape[1]:,} features; {cells} of their values are missing"
        rows[omic] = (len(cohort) - len(table), summary)
    for name in covariates:
        column = cohort.clinical[find_column(cohort, name)].dropna()
        if len(column) and pd.api.types.is_numeric_dtype(column):
            low, median, high = column.quantile([0.25, 0.5, 0.75])
            summary = f"median {median:.3g}; quartiles {low:.3g} and {high:.3g}"
        else:
            counts = column.value_counts()
            summary = "; ".join(f"{level}: {count}" for level, count in counts.head(6).items())
            summary += "; …" * (len(counts) > 6)
        rows[name] = (len(cohort) - len(column), summary)
    columns = ["patients who lack it", "values"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("input")


def list_horizons(follow_up: float) -> list[float]:
    """Return those of 1, 3 and 5 years within `follow_up`, in days; or else half of it."""
    candidates = [round(DAYS_PER_YEAR * years) for years in _HORIZON_YEARS]
    return [days for days in candidates if days <= follow_up] or [follow_up / 2]


def select_horizons(targets: pd.DataFrame) -> np.ndarray:
    """Return those of 1, 3 and 5 years that `targets` can assess, else its median event time."""
    event_times = targets["time"][targets["event"] > 0]
    last = survival_metrics.get_last_horizon(targets)
    usable = [t for t in list_horizons(last) if (event_times <= t).sum() >= _MIN_EVENTS]
    return np.array(usable or [event_times.median() if len(event_times) else last])


def assess_horizons(
    targets: pd.DataFrame, predictions: pd.DataFrame, horizons: np.ndarray
) -> pd.DataFrame:
    """Return the cumulative/dynamic AUC, Brier score and mean calibration at each horizon.

    The AUC and the Brier score use inverse probability of censoring weights.
    """
    weights = survival_metrics.compute_censoring_weights(targets, horizons)
    survival = survival_metrics.interpolate_survival(predictions, horizons)
    rows = []
    for horizon, weight, predicted in zip(horizons, weights.T, survival.T, strict=True):
        is_case = (targets["time"] <= horizon).to_numpy()
        has_both = len(np.unique(is_case[weight > 0])) == 2
        auc = (
            roc_auc_score(is_case, predictions["risk"], sample_weight=weight)
            if has_both
            else np.nan
        )
        rows.append(
            {"years": round(horizon / DAYS_PER_YEAR, 2), "at risk": int((~is_case).sum())}
            | {"AUC": auc, "Brier score": np.mean(weight * (~is_case - predicted) ** 2)}
            | {"predicted survival": predicted.mean()}
            | {"observed survival": _estimate_survival(targets, horizon)["observed survival"]}
        )
    return pd.DataFrame(rows)


def tabulate_calibration(
    targets: pd.DataFrame, predictions: pd.DataFrame, horizons: np.ndarray
) -> pd.DataFrame:
    """Return the predicted and Kaplan–Meier survival, by horizon and quantile of the prediction."""
    group_count = int(np.clip(len(targets) // _MIN_GROUP_SIZE, 2, _MAX_CALIBRATION_GROUPS))
    survival, rows = survival_metrics.interpolate_survival(predictions, horizons), []
    for horizon, predicted in zip(horizons, survival.T, strict=True):
        for members in filter(len, np.array_split(np.argsort(predicted), group_count)):
            rows.append(
                {"horizon": f"year {horizon / DAYS_PER_YEAR:.2g}", "patients": len(members)}
                | {"predicted survival": predicted[members].mean()}
                | _estimate_survival(targets.iloc[members], horizon)
            )
    return pd.DataFrame(rows)


def assign_risk_groups(risk: pd.Series, tertiles: Sequence[float]) -> pd.Series:
    """Return each patient's name in `RISK_GROUPS`, given the training patients' `tertiles`."""
    return pd.Series(np.array(RISK_GROUPS, object)[np.searchsorted(tertiles, risk)], risk.index)


def estimate_discrimination(
    outcome: ScoreOutcome, targets: pd.DataFrame, scores: pd.Series, seed: int
) -> pd.Series:
    """Return the C-index or Pearson's r as `estimate`, with a 95% bootstrap interval."""
    table, rng = targets.assign(score=scores), np.random.default_rng(seed)
    samples = (
        table.sample(frac=1, replace=True, random_state=rng, ignore_index=True)
        for _ in range(_BOOTSTRAP_COUNT)
    )
    values = pd.Series([outcome.compute_discrimination(s, s["score"]) for s in samples])
    estimate = outcome.compute_discrimination(targets, scores[targets.index])
    return pd.Series([estimate, *values.quantile([0.025, 0.975])], ["estimate", "low", "high"])


def _estimate_survival(targets: pd.DataFrame, horizon: float) -> dict[str, float]:
    fit = KaplanMeierFitter().fit(targets["time"], targets["event"])
    low, high = fit.confidence_interval_.loc[:horizon].iloc[-1]
    return {"observed survival": float(fit.predict(horizon)), "low": low, "high": high}
