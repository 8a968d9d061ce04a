"""Outcome types. Splits, the runner, its cache and stacking depend only on `Outcome`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, precision_recall_fscore_support, roc_auc_score

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.preprocess import compute_f_scores

if TYPE_CHECKING:
    from torch import Tensor

type Targets = Any  # a Series, or a DataFrame if a patient's outcome has several columns


class Outcome(ABC):
    """What a model predicts, and how that is stratified, fitted and scored.

    Attributes:
        metric_names: the keys of `compute_metrics`.
    """

    metric_names: ClassVar[tuple[str, ...]]

    @abstractmethod
    def get_targets(self, cohort: Cohort) -> Targets:
        """Return the outcomes in `cohort`, indexed by the patients whose outcome is known."""

    @abstractmethod
    def mask_targets(self, cohort: Cohort, patients: pd.Index) -> Cohort:
        """Return a copy of `cohort` in which the outcome of `patients` is unknown."""

    @abstractmethod
    def get_strata(self, targets: Targets) -> pd.Series:
        """Return the stratum of each patient in `targets`, which splits keep in proportion."""

    @abstractmethod
    def encode_targets(self, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
        """Return the names of a model's outputs, and `targets` as the array `y`."""

    @abstractmethod
    def score_features(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the non-negative association with `y` of each column of `x`."""

    @abstractmethod
    def compute_loss(self, scores: Tensor, y: Tensor, reduction: str = "mean") -> Tensor:
        """Compute the training loss.

        Args:
            scores: patients × outputs, or variants × outputs × patients.
            y: the encoded targets.
            reduction: `"mean"`, or `"none"` for the loss of each variant and patient.

        Returns:
            The loss, differentiable in `scores`.
        """

    @abstractmethod
    def compute_metrics(self, targets: Targets, predictions: pd.DataFrame) -> dict[str, float]:
        """Return each metric of `predictions`, a table of patients × outputs, against `targets`."""

    @abstractmethod
    def tabulate_predictions(self, targets: Targets, predictions: pd.DataFrame) -> pd.DataFrame:
        """Return a row per patient that compares `predictions` with `targets`."""


@dataclass(frozen=True)
class Classification(Outcome):
    """The cohort's `labels`. The outputs are class probabilities, and the strata are classes."""

    metric_names = (
        *("accuracy", "macro_f1", "weighted_f1"),
        *("macro_recall", "macro_auc", "macro_auprc"),
    )

    def get_targets(self, cohort: Cohort) -> pd.Series:
        return cohort.get_known_labels()

    def mask_targets(self, cohort: Cohort, patients: pd.Index) -> Cohort:
        return cohort.without_labels(patients)

    def get_strata(self, targets: pd.Series) -> pd.Series:
        return targets

    def encode_targets(self, targets: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(targets.to_numpy(), return_inverse=True)

    def score_features(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return compute_f_scores(x, y)

    def compute_loss(self, scores: Tensor, y: Tensor, reduction: str = "mean") -> Tensor:
        from torch.nn.functional import cross_entropy  # splitting a cohort needs no PyTorch

        return cross_entropy(scores, y.expand(scores[:, 0].shape), reduction=reduction)

    def compute_metrics(self, targets: pd.Series, predictions: pd.DataFrame) -> dict[str, float]:
        """Return the paper's six metrics. Areas are one-vs-rest, over the classes in `targets`."""
        classes = predictions.columns.union(pd.Index(targets.unique()), sort=False)
        scores = predictions.reindex(columns=classes, fill_value=0.0).to_numpy()
        y, predicted = classes.get_indexer(pd.Index(targets)), scores.argmax(axis=1)
        _, recall, f1, support = precision_recall_fscore_support(
            y, predicted, average=None, zero_division=0
        )
        pairs = [(y == code, scores[:, code]) for code in np.unique(y) if (y != code).any()]
        values = [
            np.mean(y == predicted),
            f1.mean(),
            np.average(f1, weights=support),
            recall[support > 0].mean(),
            np.mean([roc_auc_score(*pair) for pair in pairs] or np.nan),
            np.mean([average_precision_score(*pair) for pair in pairs] or np.nan),
        ]
        return dict(zip(self.metric_names, map(float, values), strict=True))

    def tabulate_predictions(self, targets: pd.Series, predictions: pd.DataFrame) -> pd.DataFrame:
        codes = predictions.columns.get_indexer(pd.Index(targets))
        calls = predictions.idxmax(axis=1)
        return targets.to_frame("label").assign(
            call=calls,
            certainty=predictions.max(axis=1),
            label_probability=predictions.to_numpy()[np.arange(len(targets)), codes],
            correct=targets == calls,
        )


CLASSIFICATION = Classification()
