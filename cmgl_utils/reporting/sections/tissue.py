"""Decide and report whether a model may classify a cohort from another study."""

from dataclasses import replace

import pandas as pd

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.validation import (
    HarmonisedCohort,
    TissueCheck,
    combine_checks,
    is_out_of_distribution,
)
from cmgl_utils.exceptions import TissueMismatchError
from cmgl_utils.models.cmgl import CMGL
from cmgl_utils.models.inspection import Inspection
from cmgl_utils.models.label_shift import is_centred
from cmgl_utils.reporting.chapter import Chapter
from cmgl_utils.reporting.formatting import format_plural


def inspect_or_reject(model: CMGL, cohort: Cohort) -> Inspection:
    """Run `model.inspect`, and withhold every call where the cohort is out of distribution.

    Args:
        model: a fitted model.
        cohort: the patients to classify.

    Returns:
        The inspection. Its `refusal` is set if the cohort failed the tissue check, if most of 10
        patients or more are unfamiliar, or if all are to the portable recipe.
    """
    try:
        inspection = model.inspect(cohort)
    except TissueMismatchError as error:
        failure = TissueCheck("mismatch", error.reason)
        unchecked = model.inspect(cohort, check=False)
        return replace(unchecked, tissue_check=failure, refusal=error.reason)
    is_unfamiliar = inspection.novel[inspection.data.present.any(axis=1)]
    is_all_unfamiliar = model.is_portable and len(is_unfamiliar) and is_unfamiliar.all()
    if not (is_all_unfamiliar or is_out_of_distribution(is_unfamiliar)):
        return inspection
    cause = "another cancer, inverted values, or a platform too unlike the training one"
    if model.is_portable and any(is_centred(t.to_numpy()) for t in cohort.omics.values()):
        cause = "their values were centred gene by gene, which loses the order that the model reads"
    count = f"{is_unfamiliar.sum():,} of {format_plural(len(is_unfamiliar), 'patient')}"
    return replace(inspection, refusal=f"the model finds {count} unfamiliar ({cause})")


def propagate_mismatch(inspections: dict[str, Inspection]) -> dict[str, Inspection]:
    """Return one cohort's `inspections`, all refused if the first has a tissue mismatch."""
    first = next(iter(inspections.values()))
    if first.tissue_check is None or first.tissue_check.status != "mismatch":
        return inspections
    return {
        name: replace(inspection, tissue_check=first.tissue_check, refusal=first.refusal)
        for name, inspection in inspections.items()
    }


def show_harmonisation(
    run: Chapter, cohort: HarmonisedCohort, training: Cohort | None = None
) -> None:
    """Show a harmonised cohort's tissue check and, unless that failed, its class proportions.

    Args:
        run: the chapter that shows and saves them.
        cohort: the result of `harmonise`.
        training: the reference cohort, whose proportions are shown beside them.
    """
    checks = pd.DataFrame({omic: vars(check) for omic, check in cohort.tissue_checks.items()}).T
    checks = checks.rename_axis("omic").rename(columns={"match_limit": "match limit"})
    checks = checks.astype(dict.fromkeys(["agreement", "limit", "match limit"], float))
    proportions = None if cohort.mix is None else cohort.mix.rename_axis("subtype").to_frame()
    if proportions is not None and training is not None and training.labels is not None:
        proportions.columns = [cohort.title]
        reference = training.labels.value_counts(normalize=True)
        proportions.insert(0, training.title, reference, allow_duplicates=True)
    overall_check = combine_checks(cohort.tissue_checks.values())
    run.show_section("calls.harmonisation", cohort, checks, overall_check, proportions)
