"""The base class of CMGL and the baselines."""

import numpy as np
import pandas as pd
import torch
from sklearn.base import ClassifierMixin

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.inputs import OmicArrays
from cmgl_utils.data.outcomes import CLASSIFICATION
from cmgl_utils.exceptions import DataError, ParameterError
from cmgl_utils.models.estimator import Estimator


class Classifier(ClassifierMixin, Estimator):
    """A classifier of cohorts. A subclass defines `_fit_data` and `_predict_probabilities`."""

    outcome = CLASSIFICATION

    @property
    def classes_(self) -> np.ndarray:
        """The class names, sorted."""
        return self.output_names_

    def predict_outputs(self, cohort: Cohort, *, check: bool = True) -> pd.DataFrame:
        """Return `predict_proba(cohort, check=check)`."""
        return self.predict_proba(cohort, check=check)

    def predict_proba(self, cohort: Cohort, *, check: bool = True) -> pd.DataFrame:
        """Return the class probabilities, as patients × classes.

        Args:
            cohort: the patients to classify.
            check: raise `DataError` if `cohort` is incompatible with the training data.
        """
        data = self._transform_cohort(cohort, check)
        if check and len(unusable := cohort.patients[~data.present.any(axis=1)]):
            raise DataError(
                f"{cohort.name}: {len(unusable)} patients, such as {unusable[0]!r}, have none of "
                f"the model's omics {list(self.features_)} on its scale. Remove them from `cohort`."
            )
        probabilities = np.asarray(self._predict_probabilities(data), float)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return pd.DataFrame(probabilities, cohort.patients, self.classes_.tolist())

    def predict(self, cohort: Cohort, *, check: bool = True) -> pd.Series:
        """Return the most probable class of each patient of `cohort`; `check` validates it."""
        return self.predict_proba(cohort, check=check).idxmax(axis=1).rename("subtype")

    def score(self, cohort: Cohort) -> float:
        """Compute the accuracy on a labelled cohort.

        Args:
            cohort: the test patients. Unlabelled ones are ignored, and one class is enough.

        Returns:
            The fraction of labelled patients whose predicted class equals their label.
        """
        if not isinstance(cohort, Cohort) or cohort.labels is None or not cohort.classes:
            raise ParameterError("score requires a Cohort with at least 1 labelled patient.")
        labels = cohort.labels.dropna().astype(object)
        return float((self.predict(cohort.subset(labels.index)) == labels).mean())

    def _predict_probabilities(self, data: OmicArrays) -> np.ndarray:
        raise NotImplementedError


def compute_macro_f1(y: torch.Tensor, predicted: torch.Tensor) -> float:
    """Return the macro-F1 of the class indices `predicted` against `y`.

    It equals scikit-learn's, whose input validation costs more than a training epoch.
    """
    y, predicted = y.cpu(), predicted.cpu()
    n_classes = int(max(y.max(), predicted.max())) + 1
    totals = y.bincount(minlength=n_classes) + predicted.bincount(minlength=n_classes)
    true_positives = y[y == predicted].bincount(minlength=n_classes)
    return float((2 * true_positives / totals)[totals > 0].double().mean())
