"""The data audit that every report shows."""

from cmgl_utils.analysis.audit import find_duplicates
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.evaluation.confounding import measure_confounding
from cmgl_utils.reporting.chapter import Chapter

AUDIT_TOPICS = (
    "circular",
    "batch",
    "possible batch",
)  # the cautions saved with a model


def show_audit(run: Chapter, cohort: Cohort, prefix: str = "") -> None:
    """Show the reader's notes, any replicates, and how far each batch column predicts the labels.

    Args:
        run: the chapter that shows and saves the tables.
        cohort: the cohort to audit.
        prefix: starts the names of the tables, if the chapter audits several cohorts.
    """
    duplicates = find_duplicates(cohort).drop(columns="cohort")
    duplicates = duplicates.sort_values("labels conflict", ascending=False, kind="stable")
    run.show_section("audit.findings", cohort, duplicates, measure_confounding(cohort), prefix)
