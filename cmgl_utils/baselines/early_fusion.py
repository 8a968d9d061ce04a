"""An adapter from any scikit-learn classifier or pipeline to a classifier of cohorts."""

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone

from cmgl_utils.data.inputs import OmicArrays
from cmgl_utils.data.preprocess import Preprocessing
from cmgl_utils.models.classifier import Classifier
from cmgl_utils.models.estimator import InputRequirements, TrainingData


class EarlyFusionClassifier(Classifier):
    """Fits a classifier to the concatenated omics, with counts logged and no other scaling.

    A missing value is imputed with the training mean.

    Args:
        classifier: a scikit-learn classifier or pipeline.
        random_state: the seed of each `random_state` parameter of `classifier` that is `None`.
    """

    requirements = InputRequirements(Preprocessing(standardise=False))

    def __init__(self, classifier: BaseEstimator, random_state: int | None = 0) -> None:
        self.classifier = classifier
        self.random_state = random_state

    def _fit_data(self, training: TrainingData) -> None:
        params = self.classifier.get_params()
        unset_seeds = [k for k, v in params.items() if k.endswith("random_state") and v is None]
        model = clone(self.classifier).set_params(**dict.fromkeys(unset_seeds, training.seed))
        # XGBoost accepts only class indices. Others get the names, which `class_weight` may use.
        modules = [type(step).__module__ for step in (model, *params.values())]
        is_xgboost = any(module.startswith("xgboost") for module in modules)
        y = training.y if is_xgboost else self.classes_[training.y]
        self.model_ = model.fit(np.hstack(training.data.x), y)

    def _predict_probabilities(self, data: OmicArrays) -> np.ndarray:
        model, x = self.model_, np.hstack(data.x)
        if hasattr(model, "predict_proba"):
            return model.predict_proba(x)
        is_predicted = model.predict(x)[:, None] == np.unique(model.classes_)
        is_pairwise = "ovo" in map(str, model.get_params().values())
        if is_pairwise or not hasattr(model, "decision_function"):
            return is_predicted
        # Margins rank the patients for AUC and AUPRC. The predicted class gets the largest one.
        margins = model.decision_function(x).astype(float)
        margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
        max_margins = margins.max(axis=1, keepdims=True)
        return softmax(np.where(is_predicted, max_margins + 1e-6, margins), axis=1)
