"""The sections on survival and continuous outcomes that chapters 11 and 15 share."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import pandas as pd

from cmgl_utils.analysis import prognosis, survival
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.covariates import find_column
from cmgl_utils.data.endpoints import DAYS_PER_YEAR
from cmgl_utils.data.score_outcomes import ScoreOutcome, Survival
from cmgl_utils.data.splits import select_one_per_group
from cmgl_utils.evaluation.omic_value import WITH_OMICS, make_outcome_strata, stratify_targets
from cmgl_utils.evaluation.runner import Fit
from cmgl_utils.exceptions import CmglError
from cmgl_utils.models.outcomes.multi_omics import (
    MultiOmicsCox,
    MultiOmicsModel,
    MultiOmicsRegressor,
)
from cmgl_utils.reporting.chapter import Chapter


def show_outcome_patients(
    run: Chapter, cohort: Cohort, outcome: ScoreOutcome, covariates: Sequence[str]
) -> None:
    """Show the patients, events, follow-up and missing data of `cohort` in `run`."""
    targets = outcome.get_targets(cohort)
    missing = prognosis.tabulate_missing_data(cohort.subset(targets.index), covariates)
    summary = prognosis.summarise_targets(cohort, targets)
    run.show_section("outcomes.patients", summary, missing, len(cohort) - len(targets))


def collect_held_out(fits: Sequence[Fit], method: str = WITH_OMICS) -> pd.DataFrame:
    """Return each patient's held-out outputs from the first seed of `method` among `fits`.

    A survival model's table also has the `risk group`, cut at its training fold's tertiles.
    """
    tables = []
    for fit in fits:
        if fit.method == method and fit.split.seed == fits[0].split.seed:
            tables.append(table := fit.predictions)
            if "risk" in table:
                tertiles = [fit.record[f"{end}_tertile"].item() for end in ("lower", "upper")]
                table["risk group"] = prognosis.assign_risk_groups(table["risk"], tertiles)
    return pd.concat(tables)


def show_calibration(
    run: Chapter, cohort: Cohort, outcome: ScoreOutcome, predictions: dict[str, pd.DataFrame]
) -> None:
    """Show how well predictions agree with the outcomes.

    Args:
        run: the chapter that shows and saves the results.
        cohort: the source of the outcomes.
        outcome: the predicted outcome.
        predictions: each model's outputs, by its name. The first model is plotted.
    """
    first = next(iter(predictions.values()))
    targets = outcome.get_targets(cohort).loc[first.index]
    if not isinstance(outcome, Survival):
        run.show_section("outcomes.predicted_values", outcome.tabulate_predictions(targets, first))
        return
    horizons = prognosis.select_horizons(targets)
    tables = {
        name: prognosis.assess_horizons(targets, table.loc[targets.index], horizons)
        for name, table in predictions.items()
    }
    by_horizon = pd.concat(tables, names=["model"]).droplevel(1).sort_values("years", kind="stable")
    calibration = prognosis.tabulate_calibration(targets, first, horizons)
    run.show_section("outcomes.calibration", by_horizon, calibration)


def show_risk_groups(
    run: Chapter, cohort: Cohort, outcome: Survival, groups: pd.Series, covariates: Sequence[str]
) -> None:
    """Show the Kaplan–Meier curves and hazard ratios of `groups`, adjusted for `covariates`."""
    strata = make_outcome_strata(cohort, outcome)
    endpoint = outcome.find_columns(cohort)["time"].removesuffix("_time")
    analysis = survival.SurvivalAnalysis.from_clinical(
        cohort.clinical, groups, endpoint, strata.codes, covariates=[]
    )
    # The model has accepted these columns, so they need no second validation.
    adjusted_for = cohort.clinical[[find_column(cohort, name) for name in covariates]]
    analysis.data = analysis.data.join(adjusted_for.dropna(axis=1, how="all"), rsuffix=" column")
    analysis.is_ordered = True
    analyses = {endpoint: analysis}
    hazards = survival.concat_tables(analyses, survival.SurvivalAnalysis.summarise_groups)
    run.show_section(
        "survival.comparison",
        survival.tabulate_logrank_tests(analyses),
        hazards,
        survival.concat_tables(analyses, survival.SurvivalAnalysis.estimate_curves),
        pd.DataFrame(),  # no likelihood-ratio test: the groups derive from the covariates
        "the risk groups",
        strata.name,
        "",
    )
    run.show_section("outcomes.proportional_hazards", hazards, bool(covariates))


def tabulate_outcome_predictions(
    model: MultiOmicsModel, cohort: Cohort, coverage: float
) -> pd.DataFrame:
    """Tabulate each patient's prediction, with its flags and top features.

    Args:
        model: a fitted model.
        cohort: the patients, who are validated against the training data.
        coverage: that of a regression model's intervals.

    Returns:
        A row per patient. The prediction of a patient with no usable input is missing.
    """
    is_scored = model.compute_contributions(cohort).notna().any(axis=1)
    outputs = model.predict_outputs(cohort)
    if isinstance(model, MultiOmicsCox):
        table = outputs[["risk"]].copy()
        table["risk group"] = prognosis.assign_risk_groups(
            table["risk"], model.about_["risk tertiles"]
        )
        survival_table = model.predict_survival(cohort, prognosis.list_horizons(model.follow_up_))
        for days, column in survival_table.items():
            table[f"survival at year {cast(float, days) / DAYS_PER_YEAR:.2g}"] = column
    else:
        interval = cast(MultiOmicsRegressor, model).predict_interval(cohort, coverage)
        table = outputs[["prediction"]].join(interval)
    top = model.explain(cohort, top=3)
    names = top["omic"] + ":" + top["feature"] + np.where(top["attribution"] > 0, " (+)", " (−)")
    table = table.where(is_scored, axis=0).join(model.flag_patients(cohort))
    return table.assign(**{"top features": names.groupby(top["patient"]).agg(", ".join)})


def show_outcome_validation(
    run: Chapter, model: MultiOmicsModel, cohort: Cohort, is_scored: pd.Series
) -> None:
    """Validate a fitted model on the patients of `cohort` who have an outcome and `is_scored`."""
    outcome = model.outcome
    try:
        targets = outcome.get_targets(cohort)
        patients = targets.index[is_scored[targets.index]]
        targets = targets.loc[select_one_per_group(patients, cohort.clinical.get("group"))]
        outcome.require_variation(targets, cohort.name)
    except CmglError as error:
        run.show_section("outcomes.not_validated", str(error))
        return
    outputs = model.predict_outputs(cohort).loc[targets.index]
    cohort = cohort.subset(targets.index)
    show_outcome_patients(run, cohort, outcome, model.covariates_.names)
    strata = make_outcome_strata(cohort, outcome)
    targets_by_batch = stratify_targets(targets, strata.codes)
    discrimination = prognosis.estimate_discrimination(
        outcome, targets_by_batch, outputs.iloc[:, 0], run.seed
    )
    metrics = pd.Series(outcome.compute_metrics(targets, outputs))
    metrics.iloc[0] = discrimination["estimate"]
    run.show_section(
        "outcomes.validation",
        metrics,
        discrimination,
        outcome.chance_discrimination,
        strata.name,
        bool(model.covariates_.names),
    )
    show_calibration(run, cohort, outcome, {"saved model": outputs})
    if isinstance(outcome, Survival):
        groups = prognosis.assign_risk_groups(outputs["risk"], model.about_["risk tertiles"])
        show_risk_groups(run, cohort, outcome, groups, model.covariates_.names)
