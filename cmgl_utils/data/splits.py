"""Split patients into training and held-out parts. Samples of one `group` stay together."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, train_test_split

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.names import normalise_column_name
from cmgl_utils.data.outcomes import CLASSIFICATION, Outcome
from cmgl_utils.data.studies import (
    MIN_STUDY_COUNT,
    STUDY,
    UNKNOWN_STUDY,
    find_study_column,
    format_levels,
    get_studies,
)
from cmgl_utils.exceptions import DataError, ParameterError

INNER_FOLD_COUNT = 5


@dataclass(frozen=True)
class Split:
    """One training and test part, by patient ID.

    A method may also train on the `unlabelled` patients, whose labels are masked. If `study` is
    set, the test patients are that whole study, which is harmonised as a new cohort would be.
    """

    train: pd.Index
    test: pd.Index
    seed: int
    fold: int = 0
    fraction: float = 1.0
    unlabelled: pd.Index = field(default_factory=lambda: pd.Index([], dtype=object))
    study: str | None = None


def encode_groups(cohort: Cohort) -> np.ndarray:
    """Return an integer group ID for each patient of `cohort`, shared within a `group`."""
    if "group" not in cohort.clinical:
        return np.arange(len(cohort))
    codes = pd.factorize(cohort.clinical["group"])[0]
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def select_one_per_group(samples: pd.Index, groups: pd.Series | None) -> pd.Index:
    """Return one of `samples` for each value of `groups`, and every sample that has no group."""
    if groups is None:
        return samples
    shuffled = groups.reindex(samples).sort_index().sample(frac=1, random_state=0).dropna()
    return samples.drop(shuffled.index[shuffled.duplicated()])


def require_class_sizes(
    cohort: Cohort, minimum: int, purpose: str, outcome: Outcome = CLASSIFICATION
) -> None:
    """Raise if a stratum of `outcome` has fewer than `minimum` groups, which `purpose` needs."""
    strata, groups = _get_strata_and_groups(cohort, outcome)
    sizes = groups.groupby(strata.to_numpy()).nunique()
    if len(undersized := sizes[sizes < minimum]):
        unit = "groups (the clinical `group` column)" if "group" in cohort.clinical else "patients"
        raise DataError(
            f"{cohort.name}: {purpose} needs {minimum} {unit} in every class, but "
            + ", ".join(f"{name!r} has {size}" for name, size in undersized.head(5).items())
            + ". Merge small classes, blank their labels, or use fewer folds."
        )


def make_folds(
    cohort: Cohort, n_folds: int = 5, seed: int = 42, outcome: Outcome = CLASSIFICATION
) -> list[Split]:
    """Return `n_folds` stratified, grouped folds of the patients whose `outcome` is known."""
    require_class_sizes(cohort, n_folds, f"cross-validation with {n_folds} folds", outcome)
    strata, groups = _get_strata_and_groups(cohort, outcome)
    if groups.is_unique:
        parts = StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(strata, strata)
    else:
        splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed)
        parts = splitter.split(strata, strata, groups)
    ids = strata.index
    splits = [Split(ids[train], ids[test], seed, fold) for fold, (train, test) in enumerate(parts)]
    return [add_unlabelled(cohort, split) for split in splits]


def make_grouped_folds(
    cohort: Cohort, split_by: str, n_folds: int, seed: int, outcome: Outcome = CLASSIFICATION
) -> list[Split]:
    """Return folds that keep each level of a clinical column in one test set.

    Args:
        cohort: the patients. One who shares a `group` with a test patient is not trained on.
        split_by: `"study"` or the study column's name, for a fold per study. Any other clinical
            column gives stratified folds of whole levels; its missing values are one level.
        n_folds: the number of folds, at most one per level. It does not apply to studies.
        seed: the seed of the folds.
        outcome: supplies the strata.

    Returns:
        The folds of the patients whose `outcome` is known.

    Raises:
        ParameterError: if `split_by` is not a clinical column.
        DataError: if it has fewer than 2 levels.
    """
    key, study_column = normalise_column_name(split_by), find_study_column(cohort.batch_columns)
    names = {normalise_column_name(name): name for name in cohort.clinical}
    name = study_column if key == STUDY and study_column else names.get(key)
    if name is None:
        raise ParameterError(
            f"split_by={split_by!r} is not a clinical column of {cohort.name}: "
            f"{list(cohort.clinical)}. `concat_cohorts` adds the column `study`."
        )
    is_study = key == STUDY or name == study_column
    levels = format_levels(cohort.clinical[name], UNKNOWN_STUDY)
    strata, _ = _get_strata_and_groups(cohort, outcome)
    known = levels[strata.index]
    if known.nunique() < 2:
        raise DataError(
            f"{cohort.name}: split_by={split_by!r} needs at least 2 levels among the patients "
            f"with a known outcome, got {known.unique().tolist()}."
        )
    if is_study or known.nunique() <= n_folds:
        held_out = [[level] for level in known.unique()]
    else:
        splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed)
        parts = splitter.split(strata, pd.factorize(strata)[0], known)
        held_out = [known.iloc[test].unique().tolist() for _, test in parts if len(test)]
    groups, ids, splits = encode_groups(cohort), cohort.patients, []
    for fold, test_levels in enumerate(held_out):
        others = ids[~np.isin(groups, groups[levels.isin(test_levels)])]
        train, test = others[others.isin(known.index)], known.index[known.isin(test_levels)]
        unlabelled = others.difference(train, sort=False)
        study = test_levels[0] if is_study else None
        splits.append(Split(train, test, seed, fold, unlabelled=unlabelled, study=study))
    return splits


def can_split_by_study(cohort: Cohort) -> bool:
    """Return whether `cohort` has `MIN_STUDY_COUNT` labelled studies, none with a class alone."""
    if (studies := get_studies(cohort)) is None:
        return False
    labels, groups = _get_strata_and_groups(cohort, CLASSIFICATION)
    if studies[labels.index].nunique() < MIN_STUDY_COUNT:
        return False
    training_sets = (split.train for split in make_grouped_folds(cohort, STUDY, 0, 0))
    return all(
        groups.where(groups.index.isin(ids)).groupby(labels).nunique().min() >= 2
        for ids in training_sets
    )


def _get_strata_and_groups(cohort: Cohort, outcome: Outcome) -> tuple[pd.Series, pd.Series]:
    strata = outcome.get_strata(outcome.get_targets(cohort))
    groups = encode_groups(cohort)[cohort.patients.get_indexer(strata.index)]
    return strata, pd.Series(pd.factorize(groups)[0], strata.index)


def add_unlabelled(cohort: Cohort, split: Split) -> Split:
    """Return `split` with the rest of `cohort` as unlabelled, except the test patients' groups."""
    groups, ids = encode_groups(cohort), cohort.patients
    in_test_group = np.isin(groups, groups[ids.isin(split.test)])
    return replace(split, unlabelled=ids[~in_test_group & ~ids.isin(split.train)])


def split_first_fold(cohort: Cohort, seed: int) -> tuple[Cohort, Cohort]:
    """Return the training and test cohorts of the first of 5 folds of `cohort`, given `seed`."""
    split = make_folds(cohort, 5, seed)[0]
    return cohort.subset(split.train), cohort.subset(split.test)


def make_random_splits(
    cohort: Cohort,
    n_splits: int,
    seed: int,
    test_fraction: float = 0.3,
    outcome: Outcome = CLASSIFICATION,
) -> list[Split]:
    """Return `n_splits` independent stratified splits, each with `test_fraction` of the groups."""
    require_class_sizes(cohort, 4, "a training and test split", outcome)
    strata, groups = _get_strata_and_groups(cohort, outcome)
    by_group, splits = strata.groupby(groups).first(), []
    for fold in range(n_splits):
        state = np.random.RandomState([seed, fold])
        _, test_groups = train_test_split(
            by_group.index, test_size=test_fraction, stratify=by_group, random_state=state
        )
        is_test = groups.isin(test_groups)
        splits.append(Split(strata.index[~is_test], strata.index[is_test], seed, fold))
    return [add_unlabelled(cohort, split) for split in splits]


def subsample_labels(
    cohort: Cohort, split: Split, fraction: float, outcome: Outcome = CLASSIFICATION
) -> Split:
    """Return `split` with `fraction` of each stratum's training groups, and at least two."""
    if not 0 < fraction <= 1:
        raise ParameterError(
            f"fraction must be above 0 and at most 1, such as 0.3, not {fraction}."
        )
    if fraction == 1:
        return split
    strata, groups = _get_strata_and_groups(cohort, outcome)
    strata = strata[split.train].sample(frac=1, random_state=split.seed)
    strata = strata[~groups[strata.index].duplicated()]
    by_stratum = strata.groupby(strata)
    quota = np.maximum(2, (fraction * by_stratum.transform("size")).round())
    selected = groups[strata.index[by_stratum.cumcount() < quota]]
    train = split.train[groups[split.train].isin(selected)]
    return replace(split, train=train, fraction=fraction)


def make_inner_folds(
    strata: np.ndarray, groups: np.ndarray, n_folds: int, seed: int
) -> list[np.ndarray]:
    """Assign each stratum's groups to folds, round-robin.

    Args:
        strata: the stratum of each row.
        groups: the group ID of each row, from `encode_groups`.
        n_folds: the number of folds, which is capped at the number of groups.
        seed: the seed of the order of the groups.

    Returns:
        A holdout mask for each fold.
    """
    by_group = strata[np.unique(groups, return_index=True)[1]]
    order = np.random.default_rng(seed).permutation(len(by_group))
    order = order[np.argsort(by_group[order], kind="stable")]
    folds = (np.argsort(order) % n_folds)[groups]
    return [folds == fold for fold in range(min(n_folds, len(by_group)))]


def make_validation_mask(strata: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Return the mask of an eighth of `groups`, stratified by `strata` and drawn with `seed`."""
    return make_inner_folds(strata, groups, 8, seed)[0]
