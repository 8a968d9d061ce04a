"""Normalise an external cohort to the scale of a model's training data."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from cmgl_utils.data.batch_correction import MIN_LEVEL_SIZE
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.inputs import InputPipeline
from cmgl_utils.data.matching import get_features, match_omics
from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.data.preprocess import Preprocessing, Scaler
from cmgl_utils.data.studies import split_studies
from cmgl_utils.data.validation import HarmonisedCohort, combine_checks
from cmgl_utils.exceptions import AssumedMixWarning, DataError, IncompleteWarning, ParameterError
from cmgl_utils.models import label_shift
from cmgl_utils.models.class_statistics import ClassStatistics, summarise_cohort
from cmgl_utils.models.classifier import Classifier
from cmgl_utils.models.coexpression import Coexpression, compute_normal_scores, fit_coexpression
from cmgl_utils.models.estimator import Estimator
from cmgl_utils.models.tissue import check_tissue, get_log_values

MIN_PATIENTS = 20
_MAX_SKEWNESS = 1.0  # of the median feature; above it, the values are not on a log scale
_MIN_CONFLICT = 0.25  # between a class proportion that is used and its rejected estimate
_ASSUMED_MESSAGE = (
    "The mix of subtypes was assumed to be that of the training patients, because {cause}. If it "
    "is not, many calls will be wrong."
)
_REMEDY = " Give the mix, or a clinical anchor such as ER status."
_ER_COLUMN_NAMES = ("er", "erstatus", "erihc", "erstatusbyihc")


@dataclass
class _Reference:
    inputs: InputPipeline
    classes: list
    statistics: ClassStatistics | None
    cohort: Cohort | None  # the labelled patients; `None` if the reference is a model
    coexpression: dict[str, Coexpression] | None


def harmonise(
    cohort: Cohort,
    reference: Cohort | Estimator,
    mix: Mapping | pd.Series | Literal["training"] | None = None,
    anchor: str | None = None,
) -> HarmonisedCohort:
    """Normalise a cohort to the scale of a reference cohort, or of a model's training data.

    Each shared feature is replaced by its normal scores within `cohort`, then given the mean and
    standard deviation that the reference would have at this cohort's class proportions. That
    removes units and batch shifts. A reference of several studies takes z-scores instead, as its
    own studies did. Each patient's values then depend on the other patients, so `predict` never
    applies it implicitly. The labels of `cohort` are never read.

    The class proportions are estimated from the feature means, and used as far as the features'
    variances or correlations support them. Where the means are uninformative, as when `cohort` was
    z-scored within itself, or suggest very different proportions that nothing else supports, the
    training proportions are assumed, with an `AssumedMixWarning`.

    Any tissue resembles the reference afterwards, so the co-expression and mean profile of
    `cohort` are first compared with the reference's. This function does not raise on a mismatch;
    a model's `calls` and `predict` do.

    Args:
        cohort: the patients to transform; at least 20 in each omic. If it has a study column,
            each study is transformed separately.
        reference: the training cohort, or a fitted model.
        mix: the proportion or count of each subtype in `cohort`, or `"training"` for the training
            proportions. `None` estimates them.
        anchor: a clinical column from which to infer the proportions. It is either a column that
            a reference cohort also has, or ER status, which is matched to the training patients'
            ESR1 expression. It cannot be combined with `mix`.

    Returns:
        The cohort under the reference's omic and feature names, and on its scale. Its `mix` holds
        the proportions used, `mix_source` their origin, `account` a description in words, and
        `tissue_checks` the result of the comparison for each omic.

    Raises:
        ParameterError: if `mix` or `anchor` is invalid.
        DataError: if an omic has under 20 patients, no feature is shared, or the data lacks what
            `mix` or `anchor` requires.

    >>> from cmgl_utils import Cohort, harmonise, load_cohort
    >>> reference = load_cohort("tcga-brca")
    >>> basal = reference.omics["mrna"][reference.labels == "Basal-like"]
    >>> result = harmonise(Cohort({"mrna": 5 + basal / 2}), reference)
    >>> result.mix_source, result.mix.idxmax()
    ('estimated', 'Basal-like')
    """
    if mix is not None and anchor is not None:
        raise ParameterError("Pass either `mix` or `anchor`, not both.")
    summary, studies = _summarise_reference(reference, cohort), split_studies(cohort)
    large = [study for study in studies if len(study) >= MIN_PATIENTS] or [cohort]
    parts = [_harmonise_study(study, summary, mix, anchor) for study in large]
    if (count := len(cohort) - sum(map(len, large))) > 0:
        warnings.warn(
            f"{cohort.name}: {count} patients were left out, because each study is harmonised "
            f"separately and theirs has under {MIN_PATIENTS} patients.",
            IncompleteWarning,
            stacklevel=2,
        )
    if mix is None and isinstance(reference, Cohort | Classifier):
        for part in (part for part in parts if part.mix_source == "assumed"):
            warnings.warn(f"{part.name}: {part.account}", AssumedMixWarning, stacklevel=2)
    return parts[0] if len(parts) == 1 else _join_studies(cohort, parts)


def _harmonise_study(
    cohort: Cohort, summary: _Reference, mix: Mapping | pd.Series | str | None, anchor: str | None
) -> HarmonisedCohort:
    tables = _get_log_tables(cohort, summary.inputs)
    if not tables:
        raise DataError(f"{cohort.name} shares no feature of any omic with the reference.")
    for omic, table in tables.items():
        if len(table) < MIN_PATIENTS:
            raise DataError(
                f"{cohort.name}: harmonise ranks each feature across patients and needs at least "
                f"{MIN_PATIENTS}, but {omic} has {len(table)}. Add patients, drop the omic, or "
                'train the "portable" recipe, which normalises each patient separately.'
            )
    result = _rescale_cohort(cohort, tables, summary, mix, anchor).drop_unmeasured()
    result.tissue_checks = check_tissue(
        cohort, summary.inputs, summary.statistics, summary.coexpression
    )
    return result


def _join_studies(cohort: Cohort, parts: list[HarmonisedCohort]) -> HarmonisedCohort:
    """Return `cohort` with the values of its harmonised studies, and each omic's worst check."""
    omics, checks = {}, {}
    for omic in dict.fromkeys(omic for part in parts for omic in part.omics):
        omics[omic] = pd.concat(part.omics[omic] for part in parts if omic in part.omics)
        results = [part.tissue_checks[omic] for part in parts if omic in part.tissue_checks]
        if worst := combine_checks([c for c in results if c.status != "match"] or results):
            checks[omic] = worst
    counts = set().union(*(part.counts for part in parts))
    result = cohort.replace(omics=omics, counts=counts).drop_unmeasured()
    mixes = [part.mix * len(part) / len(result) for part in parts if part.mix is not None]
    mix = pd.concat(mixes, axis=1).sum(axis=1).rename("share") if mixes else None
    first = max(parts, key=lambda part: part.mix_source == "assumed")
    account = f"Each of the {len(parts)} studies was harmonised separately. In {first.name}: "
    return HarmonisedCohort(result, mix, first.mix_source, account + first.account, checks)


def harmonise_held_out(cohort: Cohort, reference: Cohort | Estimator) -> Cohort:
    """Harmonise a held-out study for scoring: with no tissue check, warning or error.

    Every patient is kept. Under `MIN_PATIENTS`, the training proportions are assumed. An omic of
    under `MIN_LEVEL_SIZE` patients is dropped, unless all are; `cohort` is then unchanged.
    """
    summary = _summarise_reference(reference, cohort)
    tables = _get_log_tables(cohort, summary.inputs)
    if not (tables := {omic: t for omic, t in tables.items() if len(t) >= MIN_LEVEL_SIZE}):
        return cohort
    mix = "training" if len(cohort) < MIN_PATIENTS else None
    return _rescale_cohort(cohort, tables, summary, mix, None)


def _rescale_cohort(
    cohort: Cohort,
    tables: dict[str, pd.DataFrame],
    reference: _Reference,
    mix: Mapping | pd.Series | str | None,
    anchor: str | None,
) -> HarmonisedCohort:
    """Return `cohort` with its `tables` on the scale of `reference`, and no tissue checks."""
    inputs, statistics = reference.inputs, reference.statistics
    proportions, source, account = _resolve_proportions(cohort, tables, reference, mix, anchor)
    omics = {}
    for index, (omic, scaler) in enumerate(inputs.scalers.items()):
        if (table := tables.get(omic)) is not None:
            is_pooled = any(step.is_study for step in inputs.corrections.get(omic, ()))
            z = _standardise_features(table, is_pooled)
            if statistics and proportions is not None:
                mean, deviation = statistics.compute_moments(index, proportions)
                z = mean + deviation * z
            values = scaler.invert_z_scores(z)
            restored = pd.DataFrame(values, table.index, table.columns, np.float32)
            omics[omic] = restored.loc[:, table.notna().any()]
    count_omics = {omic for omic in omics if inputs.scalers[omic].mean_log_counts.size}
    if proportions is None and statistics:
        proportions = statistics.proportions
    series = None
    if proportions is not None and reference.classes:
        series = pd.Series(proportions, reference.classes, name="share")
    result = cohort.replace(omics=omics, counts=count_omics)
    return HarmonisedCohort(result, series, source, account, {})


def _standardise_features(table: pd.DataFrame, is_pooled: bool) -> np.ndarray:
    """Return z-scores, as training gave pooled studies; otherwise, or if skewed, normal scores."""
    if not is_pooled or table.skew().abs().median() > _MAX_SKEWNESS:
        return compute_normal_scores(table)
    values = table.to_numpy(np.float32)
    z = Scaler(Preprocessing(log=False, clip=5.0)).fit(values).transform(values)
    return np.where(np.isnan(values), np.nan, z)


def _summarise_reference(reference: Cohort | Estimator, cohort: Cohort) -> _Reference:
    """Return a model's stored statistics, or fit them on the features that `cohort` has."""
    if not isinstance(reference, Cohort):
        statistics = getattr(reference, "subtypes_", None)
        classes = reference.classes_.tolist() if isinstance(reference, Classifier) else []
        summaries = getattr(reference, "coexpression_", None)
        return _Reference(reference.inputs_, classes, statistics, None, summaries)
    labelled = reference.labelled()[0] if len(reference.classes) > 1 else None
    inputs, data, y, statistics = summarise_cohort(reference)
    tables = inputs.align_tables(cohort)
    available = {omic: table.columns[table.notna().any()] for omic, table in tables.items()}
    summaries = fit_coexpression(inputs, data, y, statistics, available)
    if labelled is None:
        return _Reference(inputs, [], None, None, summaries)
    return _Reference(inputs, labelled.classes, statistics, labelled, summaries)


def _get_log_tables(cohort: Cohort, inputs: InputPipeline) -> dict[str, pd.DataFrame]:
    """Return the cohort's tables under the reference's names, with counts log-transformed."""
    pairs = match_omics(inputs.features, get_features(cohort.omics))
    tables = {omic: get_log_values(cohort, pairs[omic], inputs.features[omic]) for omic in pairs}
    return {omic: table for omic, table in tables.items() if not table.empty}


def _resolve_proportions(
    cohort: Cohort,
    tables: dict[str, pd.DataFrame],
    reference: _Reference,
    mix: Mapping | pd.Series | str | None,
    anchor: str | None,
) -> tuple[np.ndarray | None, str, str]:
    """Return the class proportions (`None` for the training ones), their source and its text."""
    if isinstance(mix, str):
        if mix != "training":
            raise ParameterError(f"mix={mix!r} is not allowed. Pass a mapping, or 'training'.")
        return None, "assumed", _ASSUMED_MESSAGE.format(cause="that was asked for")
    if not (statistics := reference.statistics):
        cause = "the reference holds no profile of each subtype"
        remedy = " Use a labelled cohort, or train the model again."
        if mix is not None or anchor is not None:
            raise DataError(f"`mix` and `anchor` cannot be used, because {cause}.{remedy}")
        return None, "assumed", _ASSUMED_MESSAGE.format(cause=cause) + remedy
    if mix is not None:
        account = "The mix of subtypes was given."
        return label_shift.parse_proportions(mix, reference.classes), "given", account
    if anchor is not None:
        account = f"The mix of subtypes was inferred from the clinical column {anchor!r}."
        return _estimate_from_anchor(cohort, reference, statistics, anchor), "anchor", account

    estimates, cause = [], "its features were centred within the cohort, which erases the mix"
    for index, (omic, scaler) in enumerate(reference.inputs.scalers.items()):
        if omic not in tables or label_shift.is_centred(values := tables[omic].to_numpy()):
            continue
        if label_shift.has_unmatched_baselines(values, scaler):
            cause = "the training features were centred, so these cannot be compared with them"
        else:
            estimate = label_shift.estimate_proportions(values, scaler, statistics, index)
            estimates.append((*estimate, omic, index))
    if not estimates:
        return None, "assumed", _ASSUMED_MESSAGE.format(cause=cause) + _REMEDY
    proportions, error, omic, index = min(estimates, key=lambda estimate: estimate[1])
    if error > label_shift.MAX_STANDARD_ERROR:
        cause = "the shared features are too few, or too changed, to reveal it"
        return None, "assumed", _ASSUMED_MESSAGE.format(cause=cause) + _REMEDY
    table, scaler = tables[omic], reference.inputs.scalers[omic]
    scores = compute_normal_scores(table)
    unshrunk = label_shift.refine_with_em(proportions, scores, statistics, index)
    summary = (reference.coexpression or {}).get(omic)
    support = label_shift.measure_support(unshrunk, table, scaler, statistics, index, summary)
    proportions = label_shift.shrink_to_training_prior(unshrunk, statistics, index, support)
    if np.abs(unshrunk - proportions).max() > max(_MIN_CONFLICT, 3 * error):
        pairs = zip(reference.classes, unshrunk, strict=True)
        estimate_text = ", ".join(f"{name} {value:.0%}" for name, value in pairs)
        cause = f"nothing confirms the very different estimate from the means ({estimate_text})"
        return proportions, "assumed", _ASSUMED_MESSAGE.format(cause=cause) + _REMEDY
    account = f"The mix of subtypes was estimated from the omic “{omic}”."
    if np.allclose(proportions, statistics.proportions):
        account += " It did not clearly differ from the training mix, so that was used."
    return proportions, "estimated", account


def is_er_column(column_name: str) -> bool:
    """Return whether `column_name` denotes oestrogen receptor (ER) status."""
    return normalise_column_name(column_name).replace("_", "") in _ER_COLUMN_NAMES


def _find_anchor_column(cohort: Cohort, anchor: str) -> pd.Series | None:
    """Return the normalised clinical column of `cohort` that `anchor` names, if it has one."""
    key = normalise_column_name(anchor)
    names = [name for name in cohort.clinical if normalise_column_name(name) == key]
    names += [name for name in cohort.clinical if is_er_column(name) and is_er_column(anchor)]
    return label_shift.normalise_anchor(cohort.clinical[names[0]]) if names else None


def _estimate_from_anchor(
    cohort: Cohort, reference: _Reference, statistics: ClassStatistics, anchor: str
) -> np.ndarray:
    if (levels := _find_anchor_column(cohort, anchor)) is None:
        raise DataError(f"{cohort.name} has no clinical column {anchor!r}: {[*cohort.clinical]}.")
    crosstab, labelled = None, reference.cohort
    if labelled is not None and (training := _find_anchor_column(labelled, anchor)) is not None:
        crosstab = pd.crosstab(training, labelled.labelled()[1])
        crosstab = crosstab.reindex(columns=reference.classes, fill_value=0)
    elif is_er_column(anchor):
        crosstab = label_shift.estimate_receptor_status(reference.inputs, statistics)
        if crosstab is None:
            raise DataError(
                "ER status is matched to the training patients by ESR1, which is not among the "
                "reference's expression features. Pass `mix`, or use the full training cohort "
                "as the reference, as chapter 12 does."
            )
    if crosstab is None:
        raise ParameterError(
            f"anchor={anchor!r} has no values for the training patients. It must also be a "
            "clinical column of a reference cohort, or ER status (`er`, `er_status` or `er_ihc`)."
        )
    return label_shift.compute_anchored_proportions(levels, crosstab)
