"""The code that a worker runs for one split. It is part of every cache key."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.outcomes import CLASSIFICATION, Outcome
from cmgl_utils.data.splits import Split
from cmgl_utils.data.studies import get_studies
from cmgl_utils.models.estimator import Estimator
from cmgl_utils.models.harmonise import harmonise_held_out
from cmgl_utils.models.shared_results import SharedResults, start_timer


class FitRequest(NamedTuple):
    """An estimator to fit, its index in the run, and its cache key."""

    fit_index: int
    key: str | None
    estimator: Estimator


def fit_estimators(
    write_record: Callable[[str | None, dict[str, np.ndarray]], None],
    keep_models: bool,
    cohort: Cohort,
    job: tuple[Split, list[FitRequest]],
) -> list[tuple[FitRequest, dict[str, np.ndarray]]]:
    """Fit estimators of one outcome to one split, and predict its test patients.

    Args:
        write_record: stores a record under its key, as soon as the fit finishes.
        keep_models: return the fitted estimators instead of the unfitted ones.
        cohort: all patients. No estimator sees the outcome of a test or unlabelled patient.
        job: the split, and the estimators.

    Returns:
        Each request, with its predictions, CPU seconds and selected hyperparameters.
    """
    split, requests = job
    outcome = requests[0].estimator.outcome
    output_names = outcome.encode_targets(outcome.get_targets(cohort))[0].tolist()
    masked = outcome.mask_targets(cohort, split.unlabelled.append(split.test))
    training, test = masked.subset([*split.train, *split.unlabelled]), masked.subset(split.test)
    needs_harmonising = not all(request.estimator.is_portable for request in requests)
    harmonised = prepare_test_cohort(masked, split, outcome) if needs_harmonising else test
    shared: SharedResults = {}
    finished = []
    for request in requests:
        get_seconds = start_timer(shared)
        model = clone(request.estimator).fit(training, shared=shared)
        table = model.predict_outputs(test if model.is_portable else harmonised, check=False)
        scalars = {"seconds": get_seconds()} | model.choices_
        record = {name: np.array(value) for name, value in scalars.items()}
        record["predictions"] = table.reindex(columns=output_names, fill_value=0.0).to_numpy()
        write_record(request.key, record)
        finished.append((request._replace(estimator=model) if keep_models else request, record))
    # The caller may have no GPU. The fits share layers, so none is moved before all have finished.
    for request, _ in finished:
        if hasattr(request.estimator, "network_"):
            request.estimator.network_.cpu()
    return finished


def prepare_test_cohort(cohort: Cohort, split: Split, outcome: Outcome = CLASSIFICATION) -> Cohort:
    """Return the test patients of `split`, as cross-validation passes them to a model.

    A held-out study is harmonised to the training patients of `cohort`, without its own outcomes.
    """
    if split.study is None:
        return cohort.subset(split.test)
    reference, studies = cohort.subset(split.train), get_studies(cohort)
    if outcome != CLASSIFICATION:
        reference = reference.replace(labels=None)
    patients = split.test if studies is None else cohort.patients[studies == split.study]
    return harmonise_held_out(cohort.subset(patients), reference).subset(split.test)
