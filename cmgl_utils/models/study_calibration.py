"""Calibrate a model on studies, or patients, that are held out of its batch correction."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from cmgl_utils.data.batch_correction import compute_class_imbalance
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.splits import encode_groups
from cmgl_utils.data.studies import MIN_STUDY_COUNT, get_studies
from cmgl_utils.models.harmonise import MIN_PATIENTS, harmonise_held_out
from cmgl_utils.models.network import Network
from cmgl_utils.models.panel import iter_calibration_folds

if TYPE_CHECKING:
    from cmgl_utils.models.cmgl import CMGL

_MAX_FOLD_COUNT = 4  # with more studies, several are held out of each refit
# The fraction of the label's variance that the corrected levels explain. Below it, the labels have
# too little influence on the correction to bias the inner folds.
_MIN_CLASS_IMBALANCE = 0.03


def calibrate_on_studies(
    network: Network, cohort: Cohort, fit_model: Callable[[Cohort], CMGL]
) -> int:
    """Refit the temperature and the conformal cutoffs to calls on held-out studies.

    Each held-out study is harmonised without its labels, as a new cohort would be.

    Args:
        network: the network that was fitted to all of `cohort`.
        cohort: the training patients.
        fit_model: fits the same model to part of `cohort`, without this calibration.

    Returns:
        The number of studies that were held out. It is 0, and `network` is unchanged, if `cohort`
        has under `MIN_STUDY_COUNT` labelled studies.
    """
    labels, logits, classes = cohort.get_known_labels(), [], []
    for training, held_out in _iter_folds(cohort):
        model = fit_model(training)
        for study in held_out:
            inputs = study if network.is_portable else harmonise_held_out(study, model)
            result = model.inspect(inputs, check=False)
            rows = result.called.to_numpy() & study.patients.isin(labels.index)
            logits.append(result.output.logits.cpu()[torch.from_numpy(rows)])
            classes.append(pd.Index(model.classes_).get_indexer(labels[study.patients[rows]]))
    if sum(map(len, classes)) < MIN_PATIENTS:
        return 0
    simulated = network.external_cutoffs
    network.calibrate_probabilities(torch.cat(logits), np.concatenate(classes))
    # A class of only one study is never held out, and keeps its cutoff under a simulated shift.
    network.cutoffs = torch.where(network.cutoffs[:, -1:] > 0, network.cutoffs, simulated)
    network.external_cutoffs = network.cutoffs.clone()
    return len(logits)


def calibrate_on_patients(model: CMGL, cohort: Cohort, fit_model: Callable[[Cohort], CMGL]) -> bool:
    """Refit the temperature and the cutoffs to patients held out of the batch correction.

    The correction reads the labels of all the inner folds, so their scores are optimistic if the
    class proportions differ between its levels. Otherwise `model` is unchanged.

    Args:
        model: the model that was fitted to all of `cohort`.
        cohort: the training patients.
        fit_model: fits the same model to part of `cohort`, without this calibration.

    Returns:
        Whether `model` was recalibrated.
    """
    corrections = [step for steps in model.inputs_.corrections.values() for step in steps]
    if not corrections or compute_class_imbalance(cohort, corrections) < _MIN_CLASS_IMBALANCE:
        return False
    labels, groups = cohort.get_known_labels(), pd.Series(encode_groups(cohort), cohort.patients)
    y, logits, classes = pd.Index(model.classes_).get_indexer(pd.Index(labels)), [], []
    codes = pd.factorize(groups[labels.index])[0]
    for holdout in iter_calibration_folds(y, codes, model.random_state or 0):
        patients = labels.index[holdout]
        fitted = fit_model(cohort.subset(cohort.patients[~groups.isin(groups[patients])]))
        result = fitted.inspect(cohort.subset(patients), check=False)
        is_called = result.called.to_numpy(copy=True)
        logits.append(result.output.logits.cpu()[torch.from_numpy(is_called)])
        classes.append(y[holdout][is_called])
    if has_calls := any(map(len, classes)):
        model.network_.calibrate_probabilities(torch.cat(logits), np.concatenate(classes))
    return has_calls


def _iter_folds(cohort: Cohort) -> Iterator[tuple[Cohort, list[Cohort]]]:
    """Yield each training cohort that has every class, with the studies held out of it."""
    if (studies := get_studies(cohort)) is None:
        return
    labels, groups = cohort.get_known_labels(), pd.Series(encode_groups(cohort), cohort.patients)
    sizes = studies[labels.index].value_counts().sort_index().sort_values(kind="stable")
    if len(sizes) < MIN_STUDY_COUNT:
        return
    names = sizes.index[studies.value_counts()[sizes.index] >= MIN_PATIENTS]
    for fold in range(min(_MAX_FOLD_COUNT, len(names))):
        held_out = names[fold::_MAX_FOLD_COUNT]
        training_groups = groups.mask(groups.isin(groups[studies.isin(held_out)]))
        if training_groups[labels.index].groupby(labels).nunique().min() >= 2:
            parts = [cohort.subset(cohort.patients[studies == name]) for name in held_out]
            yield cohort.subset(training_groups.dropna().index), parts
