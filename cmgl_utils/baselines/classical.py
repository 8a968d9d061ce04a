"""Classical baselines that the papers omit, each tuned on the training split only."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from cmgl_utils.data.inputs import OmicArrays
from cmgl_utils.data.preprocess import Preprocessing, compute_f_scores
from cmgl_utils.data.splits import make_inner_folds
from cmgl_utils.models.classifier import Classifier
from cmgl_utils.models.estimator import InputRequirements, TrainingData
from cmgl_utils.models.linear import compute_principal_axes
from cmgl_utils.models.nn.lbfgs import minimise_loss
from cmgl_utils.models.nn.losses import compute_class_weights

_MAX_BASIS_PATIENTS = 2048  # with more, a linear model is fitted in the span of a sample
# A linear model cannot distinguish an imputed training mean from a measured value.
_LINEAR_REQUIREMENTS = InputRequirements(balances_missingness=False)


def _make_logistic(**parameters: Any) -> LogisticRegression:
    """Return a model with a fixed solver, so that a new default cannot change the scores."""
    return LogisticRegression(solver="lbfgs", max_iter=2000, **parameters)


def _make_tuning_folds(
    training: TrainingData, fold_count: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    folds = make_inner_folds(training.y, training.groups, fold_count, training.seed)
    return [(np.flatnonzero(~fold), np.flatnonzero(fold)) for fold in folds]


class Majority(Classifier):
    """Predicts the majority class, as a lower bound for other models."""

    def _fit_data(self, training: TrainingData) -> None:
        self.class_proportions_ = np.bincount(training.y) / len(training.y)

    def _predict_probabilities(self, data: OmicArrays) -> np.ndarray:
        return np.tile(self.class_proportions_, (len(data.present), 1))


class ProjectedClassifier(Classifier):
    """A model of the concatenated omics, fitted on the span of at most 2,048 training patients.

    A rotation changes neither an L2 penalty nor a distance.
    """

    def _fit_data(self, training: TrainingData) -> None:
        x = np.hstack(training.data.x)
        axes = compute_principal_axes(x[:: 1 + len(x) // _MAX_BASIS_PATIENTS])
        self.axes_ = axes / np.float32(np.sqrt(x.shape[1]))
        self.model_ = self._tune_model(x @ self.axes_, training.y, _make_tuning_folds(training, 3))

    def _tune_model(self, x: np.ndarray, y: np.ndarray, folds: list) -> GridSearchCV:
        raise NotImplementedError

    def _predict_probabilities(self, data: OmicArrays) -> np.ndarray:
        return self.model_.predict_proba(np.hstack(data.x) @ self.axes_)


class Logistic(ProjectedClassifier):
    """L2 logistic regression, with the penalty and class weights chosen by macro-F1.

    Args:
        random_state: the seed.
        tuning_size: tune on a sample of about this many patients, and then fit all of them. By
            default, only a table with 2,048 patients and features or more is sampled.
    """

    requirements = _LINEAR_REQUIREMENTS

    def __init__(self, random_state: int | None = 0, tuning_size: int | None = None) -> None:
        self.random_state = random_state
        self.tuning_size = tuning_size

    def _fit_data(self, training: TrainingData) -> None:
        self.full_model_ = None
        is_large = min(len(training.y), sum(training.dims.values())) >= _MAX_BASIS_PATIENTS
        if not (len(training.y) > 1.2 * self.tuning_size if self.tuning_size else is_large):
            super()._fit_data(training)
            return
        x = np.hstack(training.data.x)
        classes = pd.Series(training.y).sample(frac=1, random_state=training.seed)
        sample_size = self.tuning_size or _MAX_BASIS_PATIENTS
        quota = np.maximum(6, np.bincount(training.y) * sample_size / len(x))
        rows = classes.index[classes.groupby(classes).cumcount() < quota[classes]].to_numpy()
        groups = pd.factorize(training.groups[rows])[0]
        sample = replace(training, y=training.y[rows], groups=groups)
        points = x[rows] @ compute_principal_axes(x[rows]) / np.float32(np.sqrt(x.shape[1]))
        best = self._tune_model(points, sample.y, _make_tuning_folds(sample, 3)).best_params_
        model = _make_logistic(alpha=best["alpha"] * x.shape[1], class_weight=best["class_weight"])
        self.full_model_ = model.set_params(tol=3e-4).fit(x, training.y)

    def _predict_probabilities(self, data: OmicArrays) -> np.ndarray:
        if self.full_model_ is None:
            return super()._predict_probabilities(data)
        return self.full_model_.predict_proba(np.hstack(data.x))

    def _tune_model(self, x: np.ndarray, y: np.ndarray, folds: list) -> GridSearchCV:
        grid = {"alpha": [4.0**-power for power in range(6)], "class_weight": [None, "balanced"]}
        return GridSearchCV(_make_logistic(), grid, scoring="f1_macro", cv=folds).fit(x, y)


class SVM(ProjectedClassifier):
    """A linear or RBF support vector machine, with temperature-scaled probabilities."""

    def _tune_model(self, x: np.ndarray, y: np.ndarray, folds: list) -> GridSearchCV:
        grid = {"C": [0.5, 2, 8], "kernel": ["linear", "rbf"]}
        model = SVC(class_weight="balanced", gamma=0.4)
        best = GridSearchCV(model, grid, scoring="f1_macro", cv=folds, refit=False).fit(x, y)
        model.set_params(**best.best_params_)
        calibrated = CalibratedClassifierCV(model, method="temperature", cv=folds, ensemble=False)
        return calibrated.fit(x, y)


class TreeEnsemble(Classifier):
    """A tree ensemble on the 500 features of each omic that best separate the training classes."""

    requirements = InputRequirements(Preprocessing(top_features=500))
    model_: RandomForestClassifier

    def _predict_probabilities(self, data: OmicArrays) -> np.ndarray:
        return self.model_.predict_proba(np.hstack(data.x))


class RandomForest(TreeEnsemble):
    """A random forest of 300 trees, with balanced class weights."""

    def _fit_data(self, training: TrainingData) -> None:
        forest = RandomForestClassifier(
            300, min_samples_leaf=3, class_weight="balanced", random_state=training.seed
        )
        self.model_ = forest.fit(np.hstack(training.data.x), training.y)


class XGBoost(TreeEnsemble):
    """Gradient-boosted trees, with early stopping on the validation split."""

    requirements = InputRequirements(TreeEnsemble.requirements.preprocessing, validates=True)

    def _fit_data(self, training: TrainingData) -> None:
        from xgboost import XGBClassifier  # slow to import

        x, y, is_holdout = np.hstack(training.data.x), training.y, training.validation
        sample_weight = compute_class_weights(y, training.n_classes)[y]
        self.model_ = XGBClassifier(
            n_estimators=500,
            learning_rate=0.1,
            max_depth=3,
            subsample=0.8,
            colsample_bytree=0.2,
            max_bin=32,
            early_stopping_rounds=30,
            n_jobs=1,
            random_state=training.seed,
        ).fit(
            x[~is_holdout],
            y[~is_holdout],
            sample_weight=(sample_weight / sample_weight.mean())[~is_holdout],
            eval_set=[(x[is_holdout], y[is_holdout])],
            verbose=False,
        )


class Stacked(Classifier):
    """A logistic regression per omic on √F-weighted features, stacked out of fold."""

    requirements = _LINEAR_REQUIREMENTS

    def _fit_data(self, training: TrainingData) -> None:
        y, folds = training.y, _make_tuning_folds(training, 5)
        self.omic_models_, out_of_fold = [], []
        for x in training.data.x:
            scores = {c: np.zeros((len(y), training.n_classes)) for c in (4, 16, 64)}
            for train_rows, test_rows in folds:
                axes = self._compute_axes(x[train_rows], y[train_rows])
                x_train, x_test = x[train_rows] @ axes, x[test_rows] @ axes
                for c, score in scores.items():
                    model = self._fit_logistic(x_train, y[train_rows], c)
                    score[test_rows] = model.predict_proba(x_test)
            probabilities = {c: s / s.sum(axis=1, keepdims=True) for c, s in scores.items()}
            best = min(probabilities, key=lambda c: log_loss(y, probabilities[c]))
            axes = self._compute_axes(x, y)
            self.omic_models_.append((axes, self._fit_logistic(x @ axes, y, best)))
            out_of_fold.append(probabilities[best])
        log_probabilities = torch.from_numpy(np.log(np.stack(out_of_fold, -1).clip(1e-9))).float()

        def compute_loss(weights: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
            logits = log_probabilities @ weights + bias
            return torch.nn.functional.cross_entropy(logits, torch.from_numpy(y))

        initial_values = [torch.full((len(out_of_fold),), 0.5), torch.zeros(training.n_classes)]
        weights, bias = minimise_loss(compute_loss, initial_values, [(0, 10), (-10, 10)])
        self.weights_, self.bias_ = weights.numpy(), bias.numpy()

    def _predict_probabilities(self, data: OmicArrays) -> np.ndarray:
        omics = zip(self.omic_models_, data.x, strict=True)
        probabilities = [model.predict_proba(x @ axes) for (axes, model), x in omics]
        logits = np.log(np.stack(probabilities, -1).clip(1e-9)) @ self.weights_ + self.bias_
        return np.exp(logits - logits.max(axis=1, keepdims=True))

    @staticmethod
    def _compute_axes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        f_scores = compute_f_scores(x, y) + 1e-9
        weights = np.sqrt(f_scores / f_scores.sum())
        sample = x[:: 1 + len(x) // _MAX_BASIS_PATIENTS]
        return weights[:, None] * compute_principal_axes(sample * weights)

    @staticmethod
    def _fit_logistic(x: np.ndarray, y: np.ndarray, inverse_penalty: float) -> LogisticRegression:
        return _make_logistic(alpha=1 / inverse_penalty, tol=3e-4).fit(x, y)
