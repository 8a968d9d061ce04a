"""The sections that test a model's calls against a cohort's own labels."""

import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.splits import select_one_per_group
from cmgl_utils.evaluation.agreement import (
    check_coverage,
    format_calls,
    map_labels_to_classes,
    measure_agreement,
)
from cmgl_utils.evaluation.confounding import make_strata
from cmgl_utils.evaluation.metrics import count_confusion, summarise_classes
from cmgl_utils.evaluation.signal import run_signal_test
from cmgl_utils.models.inspection import Inspection
from cmgl_utils.reporting.chapter import Chapter

MAX_COVERAGE_SHORTFALL = 0.05  # below the nominal coverage, before a report gives a caution


def show_agreement(
    run: Chapter, cohort: Cohort, inspection: Inspection, coverage: float, name: str = ""
) -> None:
    """Show the confusion matrix, Cohen's κ and the empirical coverage, if `cohort` has labels.

    The matrix counts every sample, and the statistics use one sample per patient. If `cohort` has
    batches, a permutation test within them shows whether they could explain the agreement.

    Args:
        run: the chapter that shows and saves them.
        cohort: the source of the labels.
        inspection: the model's result for `cohort`.
        coverage: the nominal coverage of the prediction sets.
        name: the model that made the calls, if the chapter has several.
    """
    if cohort.labels is None:
        return
    labels = map_labels_to_classes(cohort.labels.reindex(inspection.patients), inspection.classes)
    classes = list(map(str, inspection.classes))
    if len(unknown := labels[~labels.isin(classes)]):
        run.show_section("validation.unknown_labels", unknown, len(labels), classes)
    if len(unknown) == len(labels):
        return
    calls = format_calls(inspection.subtypes[labels.index])
    run.show_section("validation.confusion", count_confusion(labels, calls), name)

    patients = select_one_per_group(labels.index, cohort.clinical.get("group"))
    has_replicates = len(patients) < len(labels)
    labels, calls = labels[patients], calls[patients]
    batch_test = None
    if (strata := make_strata(cohort, labels)).columns:
        table = pd.DataFrame({"patient": patients, "fold": 0, "label": labels, "call": calls})
        batch_test = run_signal_test(table, cohort, strata)
    results = measure_agreement(labels, calls), summarise_classes(count_confusion(labels, calls))
    run.show_section("validation.agreement", *results, classes, batch_test, has_replicates, name)

    sets = inspection.sets(coverage).loc[patients]
    is_covered, mean_size = check_coverage(labels, sets), sets.sum(axis=1).mean()
    flags = is_covered.mean() < coverage - MAX_COVERAGE_SHORTFALL, mean_size > len(classes) - 0.5
    run.show_section("validation.coverage", is_covered, coverage, mean_size, *flags, name)


def warn_rare_classes(run: Chapter, inspection: Inspection, coverage: float) -> None:
    """Add a caution to `run` on the subtypes whose cutoff in `inspection` is 0 at `coverage`."""
    cutoffs = inspection.cutoffs(coverage)
    if len(rare := cutoffs.index[cutoffs == 0]):
        required_count = max(1, round(coverage / (1 - coverage)))
        run.show_section("validation.rare_classes", rare, coverage, required_count)
