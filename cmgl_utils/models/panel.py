"""Select a small feature panel that approximates a model of all features.

A teacher, logistic regression on all features, scores the training patients. Greedy forward
selection then adds the feature that most reduces the ridge regression error on those scores.
"""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch
from scipy.stats import chi2_contingency

from cmgl_utils.data.batch_correction import correct_batches
from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.preprocess import Preprocessing, Scaler, compute_f_scores
from cmgl_utils.data.splits import (
    Split,
    add_unlabelled,
    encode_groups,
    make_inner_folds,
    require_class_sizes,
)
from cmgl_utils.exceptions import DataError, ParameterError
from cmgl_utils.models.inspection import Inspection
from cmgl_utils.models.network import Network
from cmgl_utils.models.nn.losses import compute_class_weights
from cmgl_utils.models.plus.solvers import fit_logistic_regression
from cmgl_utils.threads import limit_threads

MAX_FEATURES = 1000
CANDIDATE_COUNT, TEACHER_FEATURES = 5000, 1000  # those with the largest ANOVA F-statistic
TEACHER_PENALTY, TEACHER_EXPONENT = 0.0015, 0.65  # features are weighted by F ** exponent
# The cap on the variance of the teacher's first axis over its second. Without it, one
# well-separated class with many markers would fill the panel.
MAX_VARIANCE_RATIO = 5
RIDGE_PENALTY = 0.35  # of forward selection; a positive value lets correlated features enter
# A feature of an unused omic needs this multiple of the best gain among the omics in use. Each omic
# is another assay that may be missing, and a few features give weak evidence for stacking.
NEW_OMIC_GAIN_RATIO = 1.5
_MISSINGNESS_ALPHA = 0.01  # the p-value below which missingness depends on the class
_FOLD_COUNT = 5


class Model(Protocol):
    """The part of `CMGL` that `calibrate_panel` uses."""

    random_state: int | None

    def fit(self, cohort: Cohort) -> Any: ...

    def inspect(self, cohort: Cohort, *, check: bool) -> Inspection: ...


def rank_features(cohort: Cohort, size: int) -> pd.MultiIndex:
    """Return the (omic, feature) pairs of the panel of `size` for `cohort`, in selection order.

    Panels are nested: the first five of twenty are the panel of five.

    >>> from cmgl_utils import load_cohort
    >>> cohort = load_cohort("tcga-acc")
    >>> rank_features(cohort, 20)[:5].equals(rank_features(cohort, 5))
    True
    """
    return PanelSelector(cohort).select_panel(size)


def restrict_to_panel(cohort: Cohort, panel: pd.MultiIndex) -> Cohort:
    """Return the features `panel` of `cohort`, and the patients who have any of them.

    If missingness depends significantly on the class, labelled patients with no panel feature are
    retained, with no omic. Otherwise being measured would be evidence against the rarely measured
    class.
    """
    result = _select_features(cohort, panel)
    is_retained, (labelled, labels) = result.presence.any(axis=1), result.labelled()
    if not (is_measured := is_retained[labels.index]).all():
        groups = pd.Series(encode_groups(labelled), labels.index).where(is_measured)
        is_scarce = groups.groupby(labels).nunique().min() < 2
        if (
            is_scarce
            or chi2_contingency(pd.crosstab(labels, is_measured)).pvalue < _MISSINGNESS_ALPHA
        ):
            is_retained[labels.index] = True
    return result.subset(result.patients[is_retained])


def calibrate_panel(
    network: Network, cohort: Cohort, selector: PanelSelector, size: int, model: Model
) -> None:
    """Recalibrate a network on patients who were held out of panel selection.

    The network's inner folds all contributed to its panel, so their scores are optimistic.

    Args:
        network: the fitted network, whose temperature and cutoffs are replaced.
        cohort: the training patients, with all features.
        selector: the selector of `cohort`.
        size: the number of features in the panel.
        model: an estimator with no panel, which is fitted to each fold's panel.
    """
    if network.recipe.preprocessing.quantile and max(network.dims) < 2:
        raise ParameterError(
            f"panel={size} is too small for a recipe that reads only the order of the features "
            "within an omic: no omic has two. Choose a larger panel, or the default recipe."
        )
    ids, y, seed = selector.patients, selector.y, model.random_state or 0
    logits, is_called = torch.zeros(len(y), network.n_classes), np.zeros(len(y), bool)
    for holdout in iter_calibration_folds(y, selector.people, seed):
        reduced = _select_features(cohort, panel := selector.select_panel(size, ~holdout))
        split = add_unlabelled(reduced, Split(ids[~holdout], ids[holdout], seed))
        model.fit(restrict_to_panel(reduced.subset([*split.train, *split.unlabelled]), panel))
        result = model.inspect(reduced.subset(split.test), check=False)
        logits[holdout], is_called[holdout] = result.output.logits.cpu(), result.called
    if not is_called.any():
        raise DataError(
            f"{cohort.name} is too small to calibrate panel={size} on held-out patients: at least "
            "one class needs three measured patients. Pass panel=None."
        )
    # The set of an unclassified patient contains every class, whatever the cutoffs.
    network.calibrate_probabilities(logits[torch.from_numpy(is_called)], y[is_called])


class PanelSelector:
    """Selects panels from a cohort's labelled patients, corrected for batches and z-scored.

    Attributes:
        x: patients × features. A missing value or omic is 0, the mean, which favours no class.
        y: each patient's class index.
        people: each patient's group ID, which the samples of one person share.
    """

    def __init__(self, cohort: Cohort) -> None:
        require_class_sizes(cohort, 2, "training")
        labelled, labels = cohort.labelled()
        self.name, self.patients = cohort.name, labelled.patients
        self.people = encode_groups(labelled)
        self.y = np.unique(labels.to_numpy(), return_inverse=True)[1]
        tables = {
            omic: table for omic, table in correct_batches(labelled)[0].items() if len(table) > 1
        }
        if not tables:
            raise DataError(f"{cohort.name}: no omic was measured in two patients or more.")
        widths = [table.shape[1] for table in tables.values()]
        self._omics = np.repeat(np.array(list(tables), object), widths)
        self._features = np.concatenate([table.columns for table in tables.values()])
        self.x = np.zeros((len(labelled), sum(widths)), np.float32)
        for (omic, table), end in zip(tables.items(), np.cumsum(widths), strict=True):
            values = table.to_numpy()
            values = np.log2(1 + values.clip(0)) if omic in cohort.counts else values
            z = Scaler(Preprocessing(False, clip=5.0)).fit(values).transform(values)
            self.x[labelled.patients.get_indexer(table.index), end - z.shape[1] : end] = z

    def get_names(self, columns: np.ndarray | slice = slice(None)) -> pd.MultiIndex:
        """Return the (omic, feature) pairs of `columns` of `x`."""
        pairs = [self._omics[columns], self._features[columns]]
        return pd.MultiIndex.from_arrays(pairs, names=["omic", "feature"])

    def select_panel(self, size: int, rows: np.ndarray | slice = slice(None)) -> pd.MultiIndex:
        """Select a panel.

        Args:
            size: the number of features.
            rows: the rows of `x` to select on. They may repeat, and must include every class.

        Returns:
            The (omic, feature) pairs, in selection order.
        """
        if not 0 < size <= min(MAX_FEATURES, self.x.shape[1]):
            raise ParameterError(
                f"panel={size} is not allowed: {self.name} has {self.x.shape[1]:,} features, and a "
                f"panel holds from 1 to {MAX_FEATURES:,}. Pass panel=None to use them all."
            )
        x, y = self.x[rows], self.y[rows]
        f_scores = compute_f_scores(x, y) + 1e-9
        candidates = np.argsort(-f_scores, kind="stable")[:CANDIDATE_COUNT]
        x, weights = x[:, candidates], compute_class_weights(y, y.max() + 1)[y]
        top = slice(TEACHER_FEATURES)
        with limit_threads(x.size):
            scores = _compute_teacher_scores(x[:, top], f_scores[candidates[top]], y, weights)
            columns = run_forward_selection(x, scores, weights, self._omics[candidates], size)
            return self.get_names(candidates[columns])


def _compute_teacher_scores(
    x: np.ndarray, f_scores: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the principal components of a logistic regression's logits, on F-weighted `x`."""
    scales = f_scores**TEACHER_EXPONENT
    weighted, weights = x * (scales / np.linalg.norm(scales)), weights / weights.sum()
    logits = weighted @ fit_logistic_regression(weighted, y, weights, TEACHER_PENALTY)[:-1]
    logits -= weights @ logits
    variances, axes = np.linalg.eigh((logits.T * weights) @ logits)
    scores = logits @ axes
    shrinkage = MAX_VARIANCE_RATIO * variances[-2] / (variances[-1] + 1e-12)
    scores[:, -1] *= np.sqrt(np.clip(shrinkage, 0.01, 1))
    return scores


def run_forward_selection(
    x: np.ndarray, targets: np.ndarray, weights: np.ndarray, omics: np.ndarray, size: int
) -> list[int]:
    """Greedily select the columns that most reduce the weighted error of a ridge regression.

    Args:
        x: patients × candidate features.
        targets: patients × regression targets.
        weights: each patient's sample weight.
        omics: each column's omic.
        size: the number of columns to select.

    Returns:
        The column indices, in selection order.
    """
    weights = weights / weights.sum()
    x, targets = (np.sqrt(weights)[:, None] * (part - weights @ part) for part in (x, targets))
    # Each column's covariance with the targets, and its variance, given the selected columns.
    covariance, variance = x.T @ targets, np.square(x).sum(axis=0) + RIDGE_PENALTY
    selected: list[int] = []
    factors = np.zeros((x.shape[1], size), x.dtype)
    divisors = np.full(x.shape[1], NEW_OMIC_GAIN_RATIO)
    for step in range(size):
        gain = np.square(covariance).sum(axis=1) / variance.clip(1e-6) / divisors
        gain[selected] = -1
        selected.append(best := int(gain.argmax()))
        divisors[omics == omics[best]] = 1
        factors[:, step] = (x.T @ x[:, best] - factors @ factors[best]) / np.sqrt(variance[best])
        covariance -= np.outer(factors[:, step], covariance[best] / np.sqrt(variance[best]))
        variance -= factors[:, step] ** 2
    return selected


def _select_features(cohort: Cohort, panel: pd.MultiIndex) -> Cohort:
    """Return `cohort` with only the features in `panel`, in their original column order."""
    omics = {
        omic: table.loc[:, table.columns.isin([name for source, name in panel if source == omic])]
        for omic, table in cohort.omics.items()
        if omic in panel.get_level_values(0)
    }
    return cohort.replace(omics={omic: table.dropna(how="all") for omic, table in omics.items()})


def iter_calibration_folds(y: np.ndarray, groups: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Yield held-out masks, each of which leaves two groups of every class for training."""
    for fold in make_inner_folds(y, groups, _FOLD_COUNT, seed):
        training_counts = pd.Series(groups).mask(fold).groupby(y).transform("nunique").to_numpy()
        if (holdout := fold & ~np.isin(groups, groups[training_counts < 2])).any():
            yield holdout
