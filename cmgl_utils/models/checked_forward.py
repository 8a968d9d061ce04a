"""Run a fitted network on a cohort, with the cohort-level checks that all models share."""

from functools import partial
from typing import Protocol

import numpy as np
import torch

from cmgl_utils.data import validation
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.inputs import InputPipeline, OmicArrays
from cmgl_utils.data.matching import get_features, match_omics
from cmgl_utils.models.class_statistics import ClassStatistics
from cmgl_utils.models.coexpression import Coexpression
from cmgl_utils.models.inspection import Inspection
from cmgl_utils.models.network import Network
from cmgl_utils.models.shift_check import require_training_distribution
from cmgl_utils.models.tissue import check_tissue


class NetworkModel(Protocol):
    """The fitted attributes that `CMGL`, `MultiOmicsCox` and `MultiOmicsRegressor` share."""

    network_: Network
    inputs_: InputPipeline
    output_names_: np.ndarray
    subtypes_: ClassStatistics | None
    coexpression_: dict[str, Coexpression] | None


@torch.no_grad()
def run_network(model: NetworkModel, cohort: Cohort, data: OmicArrays, check: bool) -> Inspection:
    """Return the output of `model` for `data`, the transformed `cohort`.

    Raises:
        DistributionShiftError: with `check`, if most patients are out of distribution.
        TissueMismatchError: with `check`, if the tissue check fails.
    """
    network, inputs = model.network_, model.inputs_
    is_harmonised = isinstance(cohort, validation.HarmonisedCohort)
    forward = network.forward_harmonised if is_harmonised else network
    output = forward(*network.to_tensors(data))
    result = Inspection(cohort.patients, model.output_names_.tolist(), data, output, network)
    result.is_external = is_harmonised or network.is_portable
    if isinstance(cohort, validation.HarmonisedCohort):
        names = match_omics(inputs.features, get_features(cohort.omics)).values()
        checks = cohort.tissue_checks
        result.tissue_check = validation.combine_checks(checks[n] for n in names if n in checks)
    elif network.is_portable and model.coexpression_ is None:
        result.lacks_tissue_check = len(cohort) >= validation.MIN_COHORT_SIZE
    if check:
        arguments = (cohort, inputs, model.subtypes_, model.coexpression_)
        run_check = partial(check_tissue, *arguments, is_training_scale=not network.is_portable)
        require_training_distribution(cohort, result, inputs, run_check)
    return result
