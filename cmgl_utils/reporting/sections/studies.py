"""The section that validates a model on several studies, beside a baseline."""

from itertools import batched

import pandas as pd

from cmgl_utils.evaluation.study_agreement import compare_across_studies, pool_studies
from cmgl_utils.plots.forest import plot_forest
from cmgl_utils.reporting.chapter import Chapter
from cmgl_utils.reporting.sections.validation import MAX_COVERAGE_SHORTFALL


def show_study_agreement(
    run: Chapter, scores: pd.DataFrame, coverage: float, name: str = "studies", subject: str = ""
) -> None:
    """Show each study's agreement and κ in a forest plot, with pooled estimates and set coverage.

    Args:
        run: the chapter that shows and saves them.
        scores: a row of `score_study` per `study` and `method`. The first method is the model, and
            the second its baseline.
        coverage: the nominal coverage of the model's prediction sets.
        name: starts the names of the tables and the figure.
        subject: names the studies in the text, if the chapter has several sets of them.
    """
    method, baseline = scores["method"].unique()
    difference = compare_across_studies(scores, method, baseline)
    scores = scores.assign(
        **{key: scores.get(key, float("nan")) for key in ("coverage", "set size")}
    )
    own = scores[scores["method"] == method].set_index("study")
    is_short = own["coverage"].mean() < coverage - MAX_COVERAGE_SHORTFALL
    forest = pool_studies(scores)
    figure = plot_forest(forest, "Estimate and 95% interval", "panel", null=None, max_columns=2)
    for model_axes, baseline_axes in batched(figure.axes, 2, strict=True):
        baseline_axes.sharex(model_axes)
        model_axes.autoscale(axis="x")
    run.show_section("studies.agreement", scores, forest, figure, difference, name, subject)
    run.show_section("studies.coverage", own, coverage, is_short, name, subject)
