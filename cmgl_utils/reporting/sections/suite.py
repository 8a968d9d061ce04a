"""The tasks of the benchmark suite, and a claim's forest plot and verdict across them."""

from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.datasets.catalogue import MLOMICS
from cmgl_utils.datasets.suite import SUITE
from cmgl_utils.evaluation import claims
from cmgl_utils.evaluation.leads import LeadEvidence
from cmgl_utils.evaluation.tasks import select_complete_patients, select_disjoint_cohorts
from cmgl_utils.reporting.chapter import Chapter


def get_task_names(run: Chapter) -> list[str]:
    """Return the `cohorts` parameter of `run`, or the suite's downloaded tasks, or `tcga-brca`."""
    names = run.get_cohort_names(*SUITE)
    return ["tcga-brca"] if names == ["tcga-acc"] and not run.parameters.cohorts else names


def make_tasks(run: Chapter, cohorts: Sequence[Cohort]) -> list[Cohort]:
    """Return the complete patients of each of `cohorts`, and show their table in `run`."""
    tasks = [select_complete_patients(cohort) for cohort in cohorts]
    # The papers correct no batch effect, so the suite's tasks are left as they are.
    tasks = [task.replace(batch_columns=()) if task.name in SUITE else task for task in tasks]
    rows = [
        {"task": task.title, "labelled patients": len(cohort.get_known_labels())}
        | {"patients used": len(task), "of whom lack an omic": (~task.presence.all(axis=1)).sum()}
        | {"classes": len(task.classes), "smallest class": task.labelled()[1].value_counts().min()}
        | {"omics": ", ".join(task.omics)}
        for cohort, task in zip(cohorts, tasks, strict=True)
    ]
    disjoint = select_disjoint_cohorts(tasks)
    excluded = [task.title for task in tasks if task not in disjoint]
    run.show_section("suite.tasks", pd.DataFrame(rows).set_index("task"), excluded)
    return tasks


def show_claim(
    run: Chapter,
    name: str,
    evidence: LeadEvidence | Mapping[str, LeadEvidence],
    tasks: Sequence[Cohort],
    own_cohorts: Collection[str] = MLOMICS,
) -> None:
    """Show the forest plot and the verdict of a claim.

    Args:
        run: the chapter, whose template has the claim's wording.
        name: the key of that wording in the template's `CLAIMS`, and the figure's file name.
        evidence: the result of `evaluate_lead`, or one for each reading of the paper.
        tasks: the tasks, of which the evidence may cover only some.
        own_cohorts: the names of the cohorts that the paper used.
    """
    readings = evidence if isinstance(evidence, Mapping) else {"": evidence}
    tested = {reading: item for reading, item in readings.items() if len(item.pooled)}
    titles = {title for item in tested.values() for title in item.by_task["cohort"]}
    used = [task for task in tasks if task.title in titles]
    own = [task for task in used if task.name in own_cohorts]
    is_papers_data = len(own) == len(used) and all(
        task.is_paper_cohort or task.name not in MLOMICS for task in own
    )
    verdict = claims.over_readings(item.verdict for item in readings.values())
    claimed = next(iter(readings.values())).claimed
    forest = _tabulate_forest(tested, [task.title for task in own]) if tested else None
    run.show_section(
        "suite_claim", name, claimed, tested, claims.on_data(verdict, is_papers_data), forest, used
    )


def _tabulate_forest(readings: Mapping[str, LeadEvidence], marked: list[str]) -> pd.DataFrame:
    """Return the reference's leads as the input of `plot_forest`, with a `panel` per comparison."""
    tables = []
    for reading, evidence in readings.items():
        pooled = evidence.pooled.query("tasks > 1").assign(cohort="all tasks", is_pooled=True)
        rows = pd.concat([evidence.by_task, *[pooled] * bool(len(pooled))], ignore_index=True)
        leads = {"estimate": -rows["difference"], "low": -rows["high"], "high": -rows["low"]}
        panel = rows["method"] + (f" ({reading})" if reading else "")
        table = rows.filter(["cohort", "is_pooled", "i_squared", "tau"]).assign(
            **leads, panel=panel
        )
        tables.append(table.assign(is_marked=rows["cohort"].isin(marked), claimed=evidence.claimed))
    return pd.concat(tables, ignore_index=True)
