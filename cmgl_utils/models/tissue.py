"""Test whether a cohort from any platform has the cancer that a model was trained on."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cmgl_utils.data.batch_correction import correct_batches
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.inputs import InputPipeline, align_features
from cmgl_utils.data.matching import get_features, match_omics
from cmgl_utils.data.preprocess import Scaler
from cmgl_utils.data.studies import count_studies, find_study_column, log_counts
from cmgl_utils.data.validation import MIN_COHORT_SIZE, TissueCheck
from cmgl_utils.models.class_statistics import ClassStatistics
from cmgl_utils.models.coexpression import Coexpression

_MIN_BASELINE_RATIO = 0.5  # SD of the feature means over the median feature SD; less is centred
_INVERSION_LIMIT = -0.2  # on the correlation of the features' means, or of their skewness
_FEATURES_PER_CLASS = 3  # with fewer, the class means are not partialled out of a mean profile
_NO_SUMMARY = (
    "the model stores no co-expression summary; train it again, or pass its training cohort to "
    "`harmonise`"
)
_NO_POWER = "too few features are shared, or their correlations are within sampling error"


def check_tissue(
    cohort: Cohort,
    inputs: InputPipeline,
    statistics: ClassStatistics | None,
    summaries: Mapping[str, Coexpression] | None,
    is_training_scale: bool = False,
) -> dict[str, TissueCheck]:
    """Compare each omic's mean profile and co-expression with those of the training cohort.

    Args:
        cohort: the new patients, in any units.
        inputs: the training features and their fitted preprocessing.
        statistics: the training class statistics, if there are any.
        summaries: the training co-expression; `None` for a model file older than version 3.
        is_training_scale: `cohort` is in the training units, so the stored batch corrections apply.

    Returns:
        A result for each omic of `inputs` that `MIN_COHORT_SIZE` patients or more have.
    """
    checks = {}
    for omic, name in match_omics(inputs.features, get_features(cohort.omics)).items():
        if len(cohort.omics[name]) < MIN_COHORT_SIZE:
            continue
        features, corrected = inputs.features[omic], cohort
        summary = summaries.get(omic) if summaries else None
        # Batch effects distort co-expression. A panel's corrections cover too few features.
        is_covered = summary is not None and summary.features.isin(features).all()
        if is_training_scale and is_covered and omic in inputs.corrections:
            table = align_features(cohort.omics[name], features)[0].dropna(how="all")
            table = inputs.correct_table(omic, table, cohort.clinical)
            corrected = cohort.replace(omics=cohort.omics | {name: table})
        elif count_studies(cohort) > 1:
            study_columns = (find_study_column(cohort.batch_columns),)
            unlabelled = cohort.only(name).replace(labels=None, batch_columns=study_columns)
            corrected = cohort.replace(omics=correct_batches(unlabelled)[0])
        class_means = statistics.means[list(inputs.features).index(omic)] if statistics else None
        table = get_log_values(corrected, name, features)
        is_inverted = _compare_means(table, inputs.scalers[omic], class_means)
        if summary is None:
            checks[omic] = TissueCheck(
                "unverified", _NO_SUMMARY if summaries is None else _NO_POWER
            )
        else:
            table = get_log_values(corrected, name, summary.features)
            checks[omic] = _check_coexpression(omic, table, summary)
            is_similar = checks[omic].status == "match" or checks[omic].is_inconclusive
            if is_inverted is None and is_similar:
                is_inverted = _compare_skewness(table, summary)
        if is_inverted:
            reason = (
                f"the {omic} values are inverted relative to the training cohort's, as qPCR Ct "
                "values are, and must be negated first"
            )
            checks[omic] = TissueCheck("mismatch", reason)
    return checks


def get_log_values(cohort: Cohort, omic: str, features: pd.Index) -> pd.DataFrame:
    """Return patients × `features` of an omic, with counts depth-normalised and logged."""
    table = align_features(cohort.omics[omic], features)[0].dropna(how="all")
    return log_counts(table) if omic in cohort.counts and not table.empty else table


def has_baselines(means: np.ndarray, deviations: np.ndarray) -> bool:
    """Return whether features with these means and standard deviations were left uncentred."""
    return bool(means.std() > _MIN_BASELINE_RATIO * np.median(deviations))


def _compare_means(
    table: pd.DataFrame, scaler: Scaler, class_means: np.ndarray | None
) -> bool | None:
    """Return whether the mean profile is inverted; `None` if either cohort was centred."""
    is_usable = (table.count() > 1).to_numpy()
    if is_usable.sum() < 3:
        return None
    profiles = np.column_stack([table.mean(), scaler.mean])[is_usable]
    if class_means is not None and len(profiles) >= _FEATURES_PER_CLASS * len(class_means):
        # One subtype taken from a centred cohort has nonzero means, which are not baselines.
        offsets = (class_means * scaler.scale).T[is_usable]
        covariates = np.column_stack([np.ones(len(offsets)), offsets])
        profiles = profiles - covariates @ np.linalg.lstsq(covariates, profiles, rcond=1e-4)[0]
    observed, expected = profiles.T
    if not (
        has_baselines(observed, table.std().to_numpy()[is_usable])
        and has_baselines(expected, scaler.scale[is_usable])
    ):
        return None
    return _is_anticorrelated(observed, expected, standard_errors=2)


def _compare_skewness(table: pd.DataFrame, summary: Coexpression) -> bool:
    """Return whether the features are skewed the opposite way to the training features."""
    observed = table.skew().rank().to_numpy()
    is_usable = np.isfinite(observed)
    return _is_anticorrelated(observed[is_usable], summary.skewness[is_usable], standard_errors=3)


def _is_anticorrelated(first: np.ndarray, second: np.ndarray, standard_errors: float) -> bool:
    limit = min(_INVERSION_LIMIT, -standard_errors / np.sqrt(len(first)))
    return bool(np.corrcoef(first, second)[0, 1] < limit)


def _check_coexpression(omic: str, table: pd.DataFrame, summary: Coexpression) -> TissueCheck:
    if (result := summary.compute_agreement(table)) is None:
        return TissueCheck("unverified", _NO_POWER)
    agreement, limit, match_limit = result
    evidence = (
        f"the co-expression of {omic} has an agreement of {agreement:z.2f} with the training "
        "cohort's"
    )
    if agreement >= match_limit:
        return TissueCheck("match", f"{evidence}, and {match_limit:.2f} is required", *result)
    if agreement >= limit:
        reason = f"{evidence}, which another cancer can reach, and {match_limit:.2f} is required"
        return TissueCheck("unverified", reason, *result)
    causes = "another cancer or tissue, or mislabelled features"
    return TissueCheck("mismatch", f"{evidence}, and the limit is {limit:.2f} ({causes})", *result)
