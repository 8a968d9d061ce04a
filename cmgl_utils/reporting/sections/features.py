"""The figures of a cohort's features that several reports show."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from cmgl_utils.analysis.audit import Components, tabulate_components
from cmgl_utils.analysis.clinical_table import select_clinical_columns
from cmgl_utils.analysis.gsea import PERMUTATION_COUNT, compute_running_scores
from cmgl_utils.analysis.markers import compare_features, compute_marker_scores
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.evaluation.confounding import Strata
from cmgl_utils.reporting.chapter import Chapter

_MAX_TRACK_COUNT, _MAX_BATCH_LEVELS = 5, 20


def show_batch_pca(run: Chapter, cohort: Cohort, components: Components | None = None) -> None:
    """Show each omic's principal components, coloured by the batch column with the fewest levels.

    Nothing is shown if `cohort` has no batches. `components` is from `compute_components`.
    """
    if not cohort.batches.size:
        return
    column = cohort.batches[cohort.batches.nunique().idxmin()]
    largest = column.value_counts().index[:_MAX_BATCH_LEVELS]
    batches = column.astype(str).where(column.isin(largest), "other or unknown")
    table = tabulate_components(cohort, components).drop(columns="subtype")
    run.show_section("features.batch_pca", table.assign(batch=batches[table.index]), column.name)


def show_patient_heatmap(
    run: Chapter, cohort: Cohort, z: pd.DataFrame, groups: pd.Series, description: str
) -> None:
    """Show a heatmap with a column per sample, and tracks for the clinical columns.

    Args:
        run: the chapter that shows and saves it.
        cohort: the source of the tracks: batches first, then the covariates, then other columns.
        z: patients × features, as z-scores.
        groups: each patient's group, which orders the columns. Its name labels the first track.
        description: a noun phrase for the features, for the caption.
    """
    groups = groups.reindex(z.index).dropna()
    if not len(groups) or not z.shape[1]:
        return
    clinical = select_clinical_columns(cohort.subset(groups.index))
    preferred = [*cohort.batch_columns, *(run.parameters.covariates or ("age", "stage", "grade"))]
    names = [name for name in dict.fromkeys([*preferred, *clinical]) if name in clinical]
    tracks = clinical[names].drop(columns=groups.name, errors="ignore")
    annotations = pd.concat([groups.astype(object), tracks], axis=1).iloc[:, :_MAX_TRACK_COUNT]
    run.show_section("features.heatmap", z, annotations, description)


def show_marker_heatmap(
    run: Chapter, cohort: Cohort, omic: str, groups: pd.Series, markers: pd.DataFrame
) -> None:
    """Call `show_patient_heatmap` on the first `markers` of each of `groups` in `omic`."""
    z = compute_marker_scores(cohort.omics[omic], markers)
    show_patient_heatmap(run, cohort, z, groups, f"the first markers in {omic}")


def show_differential_expression(
    run: Chapter,
    cohort: Cohort,
    omic: str,
    strata: Strata,
    terms: pd.DataFrame | None = None,
    libraries: Iterable[str | Path] = (),
) -> None:
    """Show a volcano plot of each class, and the GSEA running score of its first enriched term.

    Args:
        run: the chapter that shows and saves them.
        cohort: the labelled patients. The p-values are invalid for labels derived from `omic`.
        omic: the omic to test.
        strata: the batches within which patients are compared.
        terms: the result of `find_enriched_sets`, if it was run.
        libraries: the libraries that `terms` came from.
    """
    table, labels = cohort.omics[omic], cohort.get_known_labels()
    design = cohort.clinical.get("group"), strata.codes
    if len(tests := compare_features(table, labels, *design)):
        run.show_section("features.volcano", tests, omic, strata.name)
    if terms is not None and len(terms):
        scores = compute_running_scores(table, labels, terms, libraries, *design)
        run.show_section("features.running_scores", scores, PERMUTATION_COUNT, strata.name)
