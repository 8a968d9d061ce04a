"""The tasks of the benchmark suite."""

import pandas as pd
import pytest

from cmgl_utils import load_cohort
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.datasets.suite import SUITE
from cmgl_utils.evaluation.tasks import (
    drop_overlapping_tasks,
    select_complete_patients,
    select_disjoint_cohorts,
)

CLASS_SIZES = {
    "tcga-kirc": [93, 48, 45, 40],
    "tcga-lihc": [49, 42, 41],
    "tcga-luad": [37, 29, 23, 23, 20, 15],
    "tcga-lusc": [32, 22, 22, 13],
    "tcga-pcpg": [34, 24, 10, 7],
    "tcga-thca": [99, 68, 66, 53, 37],
}


def test_task_has_complete_labelled_patients():
    task = select_complete_patients(load_cohort("tcga-acc"))
    assert task.labels.value_counts().tolist() == [24, 20]
    assert task.presence.all(axis=None)


def test_task_keeps_all_patients_if_a_class_has_too_few_complete_ones():
    cohort = simulate_cohort(30, {"a": 5, "b": 5}, 2)
    sparse = cohort.replace(omics=cohort.omics | {"b": cohort.omics["b"].iloc[:6]})
    assert len(select_complete_patients(sparse)) == 30


def test_task_that_shares_a_patient_is_not_pooled():
    cohort = simulate_cohort(30, {"a": 5}, 2)
    ranges = {"first": slice(10), "overlapping": slice(9, 20), "last": slice(15, 30)}
    tasks = [cohort.subset(cohort.patients[r]).replace(name=name) for name, r in ranges.items()]
    scores = pd.DataFrame({"cohort": list(ranges)})
    assert drop_overlapping_tasks(scores, tasks)["cohort"].tolist() == ["first", "last"]


@pytest.mark.slow
def test_suite_has_expected_classes_and_no_patient_twice(downloaded):
    tasks = {name: select_complete_patients(downloaded(name)) for name in SUITE}
    assert {name: tasks[name].labels.value_counts().tolist() for name in CLASS_SIZES} == CLASS_SIZES
    assert len(select_disjoint_cohorts(list(tasks.values()))) == 16
