"""Reject a cohort that is out of distribution for a model, or of another tissue."""

from collections.abc import Callable
from itertools import compress

from cmgl_utils.data import validation
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.inputs import InputPipeline
from cmgl_utils.exceptions import TissueMismatchError
from cmgl_utils.models.harmonise import MIN_PATIENTS
from cmgl_utils.models.inspection import Inspection
from cmgl_utils.models.tissue import has_baselines

type CheckTissue = Callable[[], dict[str, validation.TissueCheck]]


def require_training_distribution(
    cohort: Cohort, result: Inspection, inputs: InputPipeline, check_tissue: CheckTissue
) -> None:
    """Raise if a cohort differs from the training cohort.

    Args:
        cohort: the new patients.
        result: the model's output for `cohort`. An inconclusive tissue check is stored in it, which
            puts every call in doubt and changes no probability.
        inputs: the model's fitted preprocessing.
        check_tissue: runs the tissue check on `cohort`. It is called only where needed.

    Raises:
        DistributionShiftError: if most patients are out of distribution.
        TissueMismatchError: if the tissue check fails.
    """
    check = result.tissue_check
    if not isinstance(cohort, validation.HarmonisedCohort):
        is_flagged = (result.novel | ~result.called)[result.data.present.any(axis=1)]
        if not result.network.is_portable:
            validation.require_in_distribution(cohort.name, is_flagged)
        check = None if is_flagged.all() else _check_unharmonised(result, inputs, check_tissue)
        if check and check.is_inconclusive and len(is_flagged) >= MIN_PATIENTS:
            result.tissue_check = check
    if check and check.status == "mismatch":
        raise TissueMismatchError(cohort.name, check.reason)


def _check_unharmonised(
    result: Inspection, inputs: InputPipeline, check_tissue: CheckTissue
) -> validation.TissueCheck | None:
    """Run the tissue check where the per-patient flags can miss another cancer.

    That applies to the portable recipe, and to CMGL+ on features that were centred within each
    study. For CMGL+ every omic must fail, since it already ignores a single corrupted omic.
    """
    scalers = compress(inputs.scalers.values(), result.data.present.any(axis=0))
    is_centred = not any(has_baselines(scaler.mean, scaler.scale) for scaler in scalers)
    is_portable, has_flags = result.network.is_portable, result.output.novel is not None
    if not (is_portable or (has_flags and is_centred and len(result.patients) >= MIN_PATIENTS)):
        return None
    checks = check_tissue().values()
    if is_portable or all(check.status == "mismatch" for check in checks):
        return validation.combine_checks(checks)
    return validation.combine_checks(check for check in checks if check.status != "mismatch")
