"""Select the patients and the cohorts of a comparison across tasks."""

from collections.abc import Sequence

import pandas as pd

from cmgl_utils.data.cohort import Cohort

MIN_CLASS_SIZE = 5  # one patient in each of five folds


def select_complete_patients(cohort: Cohort) -> Cohort:
    """Return the labelled patients of `cohort` who have every omic, as the papers' methods require.

    If that leaves a class with under `MIN_CLASS_SIZE` patients, every labelled patient is returned.
    """
    labelled, labels = cohort.labelled()
    is_complete = labelled.presence.all(axis=1)
    if is_complete.groupby(labels).sum().min() < MIN_CLASS_SIZE:
        return labelled
    return labelled.subset(labelled.patients[is_complete])


def select_disjoint_cohorts(cohorts: Sequence[Cohort]) -> list[Cohort]:
    """Return those of `cohorts` that share no patient ID with an earlier one that is returned."""
    selected: list[Cohort] = []
    for cohort in cohorts:
        if not any(cohort.patients.isin(other.patients).any() for other in selected):
            selected.append(cohort)
    return selected


def drop_overlapping_tasks(scores: pd.DataFrame, tasks: Sequence[Cohort]) -> pd.DataFrame:
    """Return the rows of `scores` that belong to `select_disjoint_cohorts(tasks)`."""
    return scores[scores["cohort"].isin([task.title for task in select_disjoint_cohorts(tasks)])]
