"""The section that compares the survival of groups of patients."""

import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.endpoints import list_endpoints
from cmgl_utils.evaluation.confounding import make_strata
from cmgl_utils.reporting.chapter import Chapter


def show_survival(
    run: Chapter,
    cohort: Cohort,
    subtypes: pd.Series,
    name: str = "",
    groups_name: str = "",
) -> None:
    """Show survival by group, and its value beyond the covariates, if `cohort` has an endpoint.

    The analyses use one sample per patient, and are stratified by study and batch.

    Args:
        run: the chapter that shows and saves them. Its `covariates` parameter is adjusted for.
        cohort: the source of the survival columns.
        subtypes: each patient's group.
        name: the model that made the calls, if the chapter has several.
        groups_name: the term for the groups in the text; by default, the predicted subtypes.
    """
    if not list_endpoints(cohort.clinical):
        return
    from cmgl_utils.analysis import survival  # slow to import

    groups = subtypes.dropna()
    strata = make_strata(cohort, groups)
    analyses = survival.analyse_endpoints(
        cohort.clinical, groups, strata.codes, run.parameters.covariates
    )
    run.show_section(
        "survival.comparison",
        survival.tabulate_logrank_tests(analyses),
        survival.concat_tables(analyses, survival.SurvivalAnalysis.summarise_groups),
        survival.concat_tables(analyses, survival.SurvivalAnalysis.estimate_curves),
        survival.tabulate_added_value(analyses),
        groups_name or (f"the subtypes of the {name} calls" if name else "the predicted subtypes"),
        strata.name,
        name,
    )
