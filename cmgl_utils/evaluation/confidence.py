"""Whether Stage 1's confidence in an omic is higher where that omic's own prediction is correct."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.exceptions import DataError

if TYPE_CHECKING:
    from cmgl_utils.models.cmgl import CMGL

MIN_CONFIDENCE_AUC = 0.6  # the book's threshold for a useful relation; the paper gives none


def predict_per_omic(model: CMGL, cohort: Cohort) -> pd.DataFrame:
    """Classify each measured profile by its own Stage 1 evidence.

    Args:
        model: a fitted model.
        cohort: labelled patients.

    Returns:
        A row per `patient` and measured `omic`, with its predicted class `call`, the label
        `subtype`, whether they agree (`correct`) and the omic's `confidence`. `top probability` is
        the maximum of the omic's Dirichlet mean, as a fraction of its sum over the patient's omics.
    """
    if (labels := cohort.labels) is None or labels.hasnans:
        raise DataError(f"cohort {cohort.name!r} must have a label for every patient.")
    result = model.inspect(cohort, check=False)
    alpha = result.evidence + 1
    top_probability = alpha.max(axis=1) / alpha.sum(axis=1)
    table = result.evidence.idxmax(axis=1).rename("call").reset_index()
    table["subtype"] = table["patient"].map(labels)
    table["correct"] = table["call"] == table["subtype"]
    table["confidence"] = result.confidence.to_numpy().ravel()
    table["top probability"] = top_probability.to_numpy()
    table = table[result.data.present.ravel()].copy()
    table["top probability"] /= table.groupby("patient")["top probability"].transform("sum")
    return table


def compute_confidence_auc(predictions: pd.DataFrame) -> pd.Series:
    """Return each omic's AUC of confidence, for its correct against its incorrect predictions.

    Args:
        predictions: the result of `predict_per_omic` for one model and its held-out patients.

    Returns:
        The AUC by omic; NaN for an omic whose predictions are all correct or all incorrect.
    """
    aucs = {
        omic: roc_auc_score(rows["correct"], rows["confidence"])
        if rows["correct"].nunique() == 2
        else np.nan
        for omic, rows in predictions.groupby("omic", sort=False)
    }
    return pd.Series(aucs, name="AUC").rename_axis("omic")
