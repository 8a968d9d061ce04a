"""The paper's six metrics, confusion and calibration."""

import numpy as np
import pandas as pd

from cmgl_utils.data.outcomes import CLASSIFICATION

METRICS = list(CLASSIFICATION.metric_names)
compute_classification_metrics = CLASSIFICATION.compute_metrics


def count_confusion(labels: pd.Series, calls: pd.Series) -> pd.DataFrame:
    """Return the confusion matrix of `labels` × `calls`, with a row and a column for each class."""
    classes = pd.Index(sorted({*labels.dropna(), *calls}))
    counts = pd.crosstab(labels.astype(object), calls.astype(object))
    return counts.reindex(classes.rename("label"), columns=classes.rename("call"), fill_value=0)


def summarise_classes(counts: pd.DataFrame) -> pd.DataFrame:
    """Return each class's counts, recall and precision, from the confusion matrix `counts`."""
    correct, patients, predicted = np.diag(counts), counts.sum(axis=1), counts.sum().to_numpy()
    table = pd.DataFrame({"patients": patients, "called so": predicted, "called rightly": correct})
    return table.assign(recall=correct / patients, precision=correct / table["called so"])


def compute_reliability_curve(
    probability: pd.Series, correct: pd.Series, n_bins: int = 10
) -> pd.DataFrame:
    """Compute a reliability diagram.

    Args:
        probability: each patient's highest predicted probability.
        correct: whether each prediction is correct.
        n_bins: the number of equal-width bins.

    Returns:
        A row per non-empty bin: the mean probability (`certainty`), `accuracy` and `patients`.
    """
    calls = pd.DataFrame({"certainty": probability, "accuracy": correct.astype(float)})
    bins = calls.groupby((probability * n_bins).clip(upper=n_bins - 1).astype(int).to_numpy())
    return bins.mean().assign(patients=bins.size())


def compute_calibration_error(probability: pd.Series, correct: pd.Series) -> float:
    """Return the expected calibration error of the top `probability` against `correct`."""
    bins = compute_reliability_curve(probability, correct)
    return float(np.average((bins["certainty"] - bins["accuracy"]).abs(), weights=bins["patients"]))
