"""Test whether the omics improve a held-out prediction of survival or of a continuous value."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import pandas as pd

from cmgl_utils.baselines.outcomes import CovariateCox, CovariateRegressor
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.covariates import list_names, require_column
from cmgl_utils.data.score_outcomes import ScoreOutcome
from cmgl_utils.data.studies import format_levels
from cmgl_utils.evaluation.confounding import Strata, make_strata, measure_confounding
from cmgl_utils.evaluation.runner import Fit
from cmgl_utils.evaluation.statistics import ALPHA, compare_methods
from cmgl_utils.io.column_names import has_biological_name
from cmgl_utils.models.outcomes.base import ScoreModel
from cmgl_utils.models.outcomes.multi_omics import MultiOmicsCox, MultiOmicsRegressor

WITH_OMICS, WITHOUT_OMICS = "with omics", "without omics"
_MAX_CONFOUNDER_P = 0.05  # of the association between a column and the outcome
_MIN_MEAN_LEVEL_SIZE = 10


def pair_with_reference(model: MultiOmicsCox | MultiOmicsRegressor) -> dict[str, ScoreModel]:
    """Return `model`, and the same model without its omics, as the methods of `cross_fit`."""
    if isinstance(model, MultiOmicsCox):
        return {WITH_OMICS: model, WITHOUT_OMICS: CovariateCox(model.endpoint, model.covariates)}
    return {WITH_OMICS: model, WITHOUT_OMICS: CovariateRegressor(model.target, model.covariates)}


def make_outcome_strata(cohort: Cohort, outcome: ScoreOutcome) -> Strata:
    """Return the strata of the batch columns of `cohort`, within which patients are compared."""
    if not cohort.batch_columns:  # a test fold has too few pairs within each TCGA source site
        return Strata(pd.Series(0, cohort.patients), ())
    levels = outcome.get_strata(outcome.get_targets(cohort))
    if levels.nunique() < 2:  # as when almost every patient has an event
        levels = _compute_outcome_quartiles(cohort, outcome)
    return make_strata(cohort, levels)


def stratify_targets(targets: pd.DataFrame, codes: pd.Series) -> pd.DataFrame:
    """Return `targets` with `study` crossed with `codes`, so that metrics compare within both."""
    return targets.assign(study=targets["study"] + "/" + codes[targets.index].astype(str))


def measure_omic_value(fits: Sequence[Fit]) -> pd.Series:
    """Compare the held-out discrimination with and without the omics, fold by fold.

    Patients are compared only within a study and batch, so a batch that is confounded with the
    outcome gives the omics no credit.

    Args:
        fits: the finished fits of `pair_with_reference` on one cohort.

    Returns:
        The mean C-index or Pearson's r under `WITH_OMICS` and `WITHOUT_OMICS`; their `difference`,
        its 95% interval from `low` to `high`, and the `p` of the corrected resampled t-test; and
        `adds_value`, which is true for a significant gain. It is false, and there is a further key,
        if the gain is due to a reference that is worse than chance (`is_near_chance`), or to a
        column that may be an undeclared batch (`confounder`, which is its name).
    """
    value = _measure_gain(fits)
    if not value["adds_value"]:
        return value
    chance = cast(ScoreOutcome, fits[0].model.outcome).chance_discrimination
    if value[WITHOUT_OMICS] < chance:
        constant = [(fit, WITHOUT_OMICS, fit.predictions.iloc[:, 0] * 0) for fit in fits]
        pairs = zip(_list_score_sets(fits), constant, strict=True)
        score_sets = [own if own[1] == WITH_OMICS else null for own, null in pairs]
        if not _is_significant_gain(_compare_scores(score_sets, WITHOUT_OMICS)[1].iloc[0]):
            value["adds_value"], value["is_near_chance"] = False, True
            return value
    for name in _list_possible_confounders(fits[0]):
        within = _measure_gain(fits, name)
        # A loss of significance alone could be the loss of power from smaller strata.
        if not within["adds_value"] and within["difference"] < value["difference"] / 2:
            value["adds_value"], value["confounder"] = False, name
            break
    return value


def measure_each_omic(fits: Sequence[Fit]) -> pd.DataFrame:
    """Measure the held-out loss when each omic's contribution is removed, without refitting.

    Args:
        fits: as for `measure_omic_value`, with their fitted models.

    Returns:
        A row per omic, with the loss as `difference`, `low`, `high` and its Holm-adjusted `p`.
        If `measure_omic_value` finds a `confounder`, patients are compared within its levels.
    """
    score_sets = []
    for fit in (fit for fit in fits if fit.method == WITH_OMICS):
        parts = cast(ScoreModel, fit.model).compute_contributions(fit.test, check=False).fillna(0)
        total = parts.sum(axis=1)
        score_sets.append((fit, WITH_OMICS, total))
        omics = enumerate(fit.model.features_)
        score_sets += [(fit, omic, total - parts.iloc[:, index]) for index, omic in omics]
    confounder = measure_omic_value(fits).get("confounder")
    table = _compare_scores(score_sets, WITH_OMICS, confounder)[1]
    table = table.rename(columns={"method": "omic"})
    losses = 0 - table[["difference", "high", "low"]]  # unlike negation, this gives no -0.0
    losses = losses.set_axis(["difference", "low", "high"], axis=1)
    return losses.assign(p=table["p"]).set_index(table["omic"])


def _list_score_sets(fits: Sequence[Fit]) -> list[tuple[Fit, str, pd.Series]]:
    return [(fit, fit.method, fit.predictions.iloc[:, 0]) for fit in fits]


def _is_significant_gain(comparison: pd.Series) -> bool:
    return bool(comparison["difference"] > 0 and comparison["p"] < ALPHA)


def _measure_gain(fits: Sequence[Fit], confounder: str | None = None) -> pd.Series:
    """Return the paired comparison, within the batches and the levels of column `confounder`."""
    scores, comparison = _compare_scores(_list_score_sets(fits), WITHOUT_OMICS, confounder)
    row = comparison.iloc[0][["splits", "difference", "low", "high", "p"]]
    verdict = {"adds_value": _is_significant_gain(row)}
    means = scores.groupby("method", sort=False)["value"].mean()
    return pd.Series(means.to_dict() | row.to_dict() | verdict, dtype=object)


def _compute_outcome_quartiles(cohort: Cohort, outcome: ScoreOutcome) -> pd.Series:
    """Return the quartile of each patient's null-model residual, which reflects time and event."""
    targets = outcome.get_targets(cohort).assign(study="")
    likelihood = outcome.likelihood(outcome.encode_targets(targets)[1])
    _, residuals, _ = likelihood.evaluate(np.zeros(len(targets)))
    return np.ceil(4 * pd.Series(residuals, targets.index).rank(pct=True))


def _list_possible_confounders(fit: Fit) -> list[str]:
    """Return the categorical columns of no known clinical meaning that predict the outcome."""
    cohort, outcome = fit.cohort, cast(ScoreOutcome, fit.model.outcome)
    quartiles = _compute_outcome_quartiles(cohort, outcome)
    covariates = list_names(cast(ScoreModel, fit.model).covariates)
    modelled = [*outcome.find_columns(cohort).values()]
    modelled += [require_column(cohort, name) for name in covariates]
    names = [
        str(name)
        for name, column in cohort.clinical.drop(columns=modelled).items()
        if (name in cohort.batch_columns or not has_biological_name(str(name)))
        and 1 < column.nunique() <= len(quartiles) / _MIN_MEAN_LEVEL_SIZE
    ]
    if not names:
        return []
    p_values = measure_confounding(cohort.replace(batch_columns=tuple(names)), quartiles)["p"]
    return list(p_values[p_values < _MAX_CONFOUNDER_P].sort_values().index)


def _compare_scores(
    score_sets: list[tuple[Fit, str, pd.Series]], reference: str, confounder: str | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the discrimination of each fit's named scores, and its comparison with `reference`."""
    first = score_sets[0][0]
    outcome = cast(ScoreOutcome, first.model.outcome)
    targets = outcome.get_targets(first.cohort)
    codes = make_outcome_strata(first.cohort, outcome).codes.astype(str)
    if confounder is not None:
        codes += "/" + format_levels(first.cohort.clinical[confounder])
    targets = stratify_targets(targets, codes)
    scores = pd.DataFrame(
        fit.tags
        | {
            "method": name,
            "value": outcome.compute_discrimination(targets.loc[values.index], values),
        }
        for fit, name, values in score_sets
    ).fillna({"value": outcome.chance_discrimination})
    test_fraction = len(first.split.test) / len(targets)
    return scores, compare_methods(scores, reference, test_fraction, "value")
