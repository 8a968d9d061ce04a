"""The name that a report gives a model, and whether the model was trained on a cohort."""

import numpy as np

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.preprocess import Preprocessing, Scaler
from cmgl_utils.models.cmgl import CMGL
from cmgl_utils.models.registry import get_recipe_kind

_RECIPE_NAMES = {
    "plus": "CMGL+",
    "paper": "the CMGL paper's recipe",
    "portable": "portable CMGL",
    "plus-1": "CMGL+ (version 1)",
}
_MEAN_TOLERANCE = 0.1  # on the difference of two means, as a fraction of its standard error
_MIN_MEAN = 1e-4  # in SDs; a smaller mean is the rounding error of a centred feature


def get_recipe_name(model: CMGL) -> str:
    """Return the display name of the recipe of the fitted `model`, such as `CMGL+`."""
    return _RECIPE_NAMES[get_recipe_kind(model.network_.recipe)]


def is_training_cohort(model: CMGL, cohort: Cohort) -> bool:
    """Test whether a model was evidently trained on a cohort. A model stores no patient ID.

    Args:
        model: a fitted model.
        cohort: the patients to classify, before any harmonisation.

    Returns:
        True if the cohort's title and labelled patient count, or an omic's feature means, equal
        the training cohort's. A partial overlap with the training patients is not detected.
    """
    labelled = cohort.patients[:0] if cohort.labels is None else cohort.labels.dropna().index
    recorded = model.about_.get("cohort"), model.about_.get("labelled patients")
    return recorded == (cohort.title, len(labelled)) or any(
        _has_training_means(rows.to_numpy(np.float32), model.inputs_.scalers[omic])
        for omic, table in model.inputs_.align_tables(cohort).items()
        for rows in (table, table[table.index.isin(labelled)])
    )


def _has_training_means(values: np.ndarray, scaler: Scaler) -> bool:
    """Return whether the column means of `values` equal `scaler.mean`, within a tolerance."""
    is_usable = (scaler.scale > 0) & np.isfinite(values).any(axis=0)
    if not is_usable.any():
        return False
    steps = Preprocessing(log=False, clip=scaler.steps.clip)
    observed = Scaler(steps).fit(scaler.normalise_values(values)[:, is_usable]).mean
    expected, scale = scaler.mean[is_usable], scaler.scale[is_usable]
    magnitude = np.median(np.abs(expected) / scale)  # any two centred cohorts have equal means
    tolerance = _MEAN_TOLERANCE * min(magnitude, len(values) ** -0.5)
    return bool(magnitude > _MIN_MEAN and np.mean(np.abs(observed - expected) / scale) < tolerance)
