import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

from cmgl_utils import Cohort, cross_fit, cross_validate, load_cohort
from cmgl_utils.baselines.gcn import SimilarityGCN
from cmgl_utils.baselines.tuned import CoordinateSearch
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.models.classifier import Classifier

COHORT = simulate_cohort(60, signal=0.5)
CLASSIFIERS = {
    "plain": LogisticRegression(),
    "pipeline": make_pipeline(StandardScaler(), SelectKBest(k=9), LogisticRegression()),
    "margins only": RidgeClassifier(),
    "predict only": OutputCodeClassifier(RidgeClassifier(), code_size=4, random_state=0),
    "weights by name": SVC(class_weight={"class 0": 9, "class 1": 1, "class 2": 1}),
    "pairwise margins": SVC(decision_function_shape="ovo"),
    "fixed seed": RandomForestClassifier(5, random_state=7),
    "grid search": model_selection.GridSearchCV(RidgeClassifier(), {"alpha": [1, 999]}, cv=2),
}


def test_cross_validate_returns_row_per_method_and_fold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scores = cross_validate(COHORT, ["majority", "logistic"], n_folds=3, seed=1)
    assert " ".join(scores) == (
        "method fold accuracy macro_f1 weighted_f1 macro_recall macro_auc macro_auprc seconds"
    )
    assert scores[["method", "fold"]].to_numpy().tolist()[2:4] == [["majority", 2], ["logistic", 0]]
    assert not list(tmp_path.iterdir())


def test_cross_validate_combines_cohorts_seeds_and_fractions():
    cohorts = [Cohort(COHORT.omics, COHORT.labels) for _ in range(2)]
    methods = {"m": RidgeClassifier()}
    scores = cross_validate(cohorts, methods, 3, [1, 2], fraction=[1, 0.2], n_jobs=1)
    assert scores.groupby(["cohort", "seed", "fraction"]).size().tolist() == [3] * 8
    subset = scores.query("cohort == 'cohort' and seed == 2 and fraction == 1")["macro_auc"]
    assert subset.tolist() == cross_validate(COHORT, methods, 3, 2, n_jobs=1)["macro_auc"].tolist()
    means = scores.groupby("fraction")["accuracy"].mean()
    assert means[0.2] < means[1]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier_scores_match_scikit_learn(name):
    x = pd.concat(COHORT.omics, axis=1).to_numpy()
    folds = model_selection.StratifiedKFold(3, shuffle=True, random_state=1)
    expected = model_selection.cross_val_score(CLASSIFIERS[name], x, COHORT.labels, cv=folds)
    scores = cross_validate(COHORT, {name: CLASSIFIERS[name]}, 3, 1, n_jobs=1)
    assert scores["accuracy"].tolist() == pytest.approx(expected)


def test_classifiers_accept_counts_and_absent_omics_and_are_seeded():
    cohort = load_cohort("tcga-acc").only(["mrna", "mirna"])
    methods = {
        "non-negative": make_pipeline(SelectKBest(chi2), MultinomialNB()),
        "codes only": XGBClassifier(n_estimators=3, n_jobs=1),
        "unseeded": RandomForestClassifier(5),
    }
    first, second = (cross_validate(cohort, methods, 3, 1, n_jobs=1) for _ in range(2))
    assert first["macro_auc"].equals(second["macro_auc"])
    assert first["macro_auc"].mean() > 0.75


def test_fraction_subsamples_entire_groups():
    groups = COHORT.labels + (COHORT.labels.groupby(COHORT.labels).cumcount() // 2).astype(str)
    paired = Cohort(COHORT.omics, COHORT.labels, groups.to_frame("group"))
    for fit in cross_fit(paired, "majority", 3, [1, 2], fraction=0.1, n_jobs=1).fits:
        assert groups[fit.split.train].value_counts().tolist() == [2] * 6


def test_classifier_subclass_needs_only_fit_and_predict():
    class UniformClassifier(Classifier):
        def _fit_data(self, training):
            self.n_classes_ = training.n_classes

        def _predict_probabilities(self, data):
            return np.ones((len(data.present), self.n_classes_))

    scores = cross_validate(COHORT, [UniformClassifier()], n_jobs=1)
    assert scores["macro_auc"].tolist() == [0.5] * 5


def test_method_factory_receives_split():
    methods = {"m": lambda split: RidgeClassifier(alpha=1 + split.fold)}
    results = cross_fit(COHORT, methods, 3, 1, keep_models=True, n_jobs=1)
    assert [fit.model.model_.alpha for fit in results.fits] == [1, 2, 3]
    assert sorted(results.calls["patient"]) == list(COHORT.patients)


def test_coordinate_search_selects_and_records_best_validation_setting():
    methods = {k: SimilarityGCN(k=k, epochs=20) for k in (1, 20)}
    methods["tuned"] = CoordinateSearch(methods[20], {"k": (1, 20)})
    results = cross_fit(COHORT, methods, 1, 1, test_share=0.3, keep_models=True, n_jobs=1)
    *fixed, tuned = results.fits
    best = max(fixed, key=lambda fit: fit.model.history_["validation"].max())
    assert results.scores["k"].iloc[-1] == best.method
    np.testing.assert_array_equal(tuned.predictions, best.predictions)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["lasso"]}, "Unknown method 'lasso'"),
        ({"methods": {"m": LinearRegression()}}, "m is not .* a scikit-learn classifier"),
        ({"methods": {"m": LogisticRegression}}, "m is not"),
        ({"methods": []}, "at least one"),
        ({"fraction": 30}, "fraction must be"),
        ({"cohort": COHORT.omics["mrna"]}, "Give a Cohort"),
    ],
)
def test_invalid_argument_raises_descriptive_error(options, message):
    with pytest.raises(ValueError, match=message):
        cross_validate(**{"cohort": COHORT} | options)
