"""Cross-validation of any methods on the same folds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

from cmgl_utils.baselines.early_fusion import EarlyFusionClassifier
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.names import deduplicate_names
from cmgl_utils.data.outcomes import CLASSIFICATION
from cmgl_utils.data.score_outcomes import ScoreOutcome
from cmgl_utils.data.splits import (
    Split,
    make_folds,
    make_grouped_folds,
    make_random_splits,
    subsample_labels,
)
from cmgl_utils.evaluation.runner import Fit, Results, run_fits
from cmgl_utils.exceptions import ParameterError
from cmgl_utils.models.estimator import Estimator
from cmgl_utils.models.methods import make_method

type MethodSpec = str | BaseEstimator | Callable[[Split], BaseEstimator]
type Methods = str | Sequence[str] | Mapping[str, MethodSpec]


def cross_validate(
    cohort: Cohort | Sequence[Cohort],
    methods: Methods = ("cmgl-plus",),
    n_folds: int = 5,
    seed: int | Sequence[int] = 42,
    *,
    split_by: str | None = None,
    fraction: float | Sequence[float] = 1.0,
    n_jobs: int = -1,
    device: str = "auto",
    cache: str | Path | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Score methods by stratified cross-validation, all on the same folds.

    Args:
        cohort: a labelled cohort, or a list of them.
        methods: method names, or a mapping from names of your choice to method names, CMGL models,
            scikit-learn classifiers, or functions that return one for a `Split`.
        n_folds: the number of folds.
        seed: the seed of the folds and of every model, or a list of seeds.
        split_by: `"study"` leaves one study out at a time, and harmonises it as a new cohort;
            `n_folds` is then ignored. The name of any other clinical column keeps each of its
            levels in one fold.
        fraction: the fraction of each class's training patients whose labels are used, or a list
            of fractions.
        n_jobs: the number of local workers; -1 for one per core.
        device: the device of the methods given by name: `"cpu"`, `"cuda"` or `"auto"`.
        cache: a directory in which results are stored and reused; `None` for no cache.
        scheduler: the address of a Dask scheduler to use instead of local workers.

    Returns:
        A row per method and fold, with the paper's six metrics and the CPU `seconds`. If `cohort`,
        `seed` or `fraction` is a list, every combination is run, and the table also has the columns
        `cohort` (the title), `cohort_name`, `seed` and `fraction`. A held-out study is named in
        the column `study`.

    Raises:
        ParameterError: if a method is unknown, or an argument is invalid.
        DataError: if a class has fewer patients than `n_folds`.

    >>> from sklearn.naive_bayes import GaussianNB
    >>> from cmgl_utils import cross_validate, load_cohort
    >>> methods = {"mine": GaussianNB(), "baseline": "majority"}
    >>> scores = cross_validate(load_cohort("tcga-acc"), methods, seed=[1, 2], n_jobs=1)
    >>> scores.groupby("method")["macro_f1"].mean().idxmax(), len(scores)
    ('mine', 20)
    """
    fits = make_fits(cohort, methods, n_folds, seed, fraction, None, device, split_by)
    scores = run_fits(fits, n_jobs, scheduler, cache).scores
    is_single = isinstance(cohort, Cohort) and np.isscalar(seed) and np.isscalar(fraction)
    tags = ["method", "fold"] if is_single else fits[0].tags
    if fits[0].split.study is not None:
        scores = scores.assign(study=[fit.split.study for fit in fits])
        tags = list(dict.fromkeys([*tags, "study"]))
    return scores[[*tags, *fits[0].model.outcome.metric_names, "seconds"]]


def cross_fit(
    cohort: Cohort | Sequence[Cohort],
    methods: Methods = ("cmgl-plus",),
    n_folds: int = 5,
    seed: int | Sequence[int] = 42,
    *,
    split_by: str | None = None,
    fraction: float | Sequence[float] = 1.0,
    test_share: float | None = None,
    keep_models: bool = False,
    n_jobs: int = -1,
    device: str = "auto",
    cache: str | Path | None = None,
    scheduler: str | None = None,
) -> Results:
    """Cross-validate methods, and return each patient's held-out prediction with the scores.

    `cross_validate` describes the arguments that are not listed here.

    Args:
        test_share: if set, draw `n_folds` independent random splits instead of folds, each with
            this fraction of the patients as its test set.
        keep_models: keep each fitted model, as `results.fits[i].model`. This disables `cache`.

    Returns:
        A `Results`, with the tables `scores` and `calls`.

    >>> from cmgl_utils import cross_fit, load_cohort
    >>> results = cross_fit(load_cohort("tcga-acc"), "logistic", n_jobs=1)
    >>> len(results.scores), len(results.calls[["patient", "label", "call"]])
    (5, 78)
    """
    fits = make_fits(cohort, methods, n_folds, seed, fraction, test_share, device, split_by)
    return run_fits(fits, n_jobs, scheduler, cache, keep_models)


def make_fits(
    cohort: Cohort | Sequence[Cohort],
    methods: Methods,
    n_folds: int,
    seed: int | Sequence[int],
    fraction: float | Sequence[float] = 1.0,
    test_share: float | None = None,
    device: str = "auto",
    split_by: str | None = None,
) -> list[Fit]:
    """Return an unrun `Fit` for every cohort, method, split and fraction.

    The arguments are those of `cross_fit`.
    """
    cohorts, seeds, fractions = _as_list(cohort), _as_list(seed), _as_list(fraction)
    if not isinstance(methods, Mapping):
        specs = _as_list(methods)
        names = deduplicate_names(s if isinstance(s, str) else type(s).__name__ for s in specs)
        methods = dict(zip(names, specs, strict=True))
    if not (cohorts and methods and seeds and fractions):
        raise ParameterError("cohort, methods, seed and fraction each need at least one value.")
    if not all(isinstance(item, Cohort) for item in cohorts):
        raise ParameterError("Give a Cohort, or a list of them, as `cohort`: see load_cohort.")
    if split_by is not None and test_share is not None:
        raise ParameterError("Pass either `split_by` or `test_share`, not both.")
    outcomes = {getattr(method, "outcome", CLASSIFICATION) for method in methods.values()}
    if len(outcomes) > 1:
        raise ParameterError(f"methods must all predict one outcome, got {outcomes}.")
    fits, outcome = [], outcomes.pop()
    unique_names = deduplicate_names(item.name for item in cohorts)
    for source, unique_name in zip(cohorts, unique_names, strict=True):
        source, splits = source.replace(name=unique_name), []
        for split_seed in seeds:
            if split_by is not None:
                full = make_grouped_folds(source, split_by, n_folds, split_seed, outcome)
            elif test_share is None:
                full = make_folds(source, n_folds, split_seed, outcome)
            else:
                full = make_random_splits(source, n_folds, split_seed, test_share, outcome)
            splits += [subsample_labels(source, s, f, outcome) for s in full for f in fractions]
        if isinstance(outcome, ScoreOutcome):
            targets = outcome.get_targets(source)
            outcome.require_variation(targets, unique_name)
            for split in splits:
                description = f"{unique_name}, without the test patients of fold {split.fold}"
                outcome.require_variation(targets.loc[split.train], description)
        for (name, method), split in product(methods.items(), splits):
            fits.append(Fit(source, split, name, _make_estimator(name, method, split, device)))
    return fits


def _as_list(value: object) -> list:
    if isinstance(value, str | pd.DataFrame | BaseEstimator) or not isinstance(value, Iterable):
        return [value]
    return list(dict.fromkeys(value))


def _make_estimator(name: str, method: MethodSpec, split: Split, device: str) -> Estimator:
    if isinstance(method, str):
        return make_method(method, device=device)
    if callable(method) and not isinstance(method, type):
        method = method(split)
    if isinstance(method, Estimator):
        return method
    if isinstance(method, BaseEstimator) and is_classifier(method):
        return EarlyFusionClassifier(method)
    raise ParameterError(
        f"{name} is not a method's name, a CMGL model or a scikit-learn classifier."
    )
