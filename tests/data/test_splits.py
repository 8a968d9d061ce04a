import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold

from cmgl_utils import Cohort
from cmgl_utils.data import splits
from cmgl_utils.data.simulate import simulate_cohort

COHORT = simulate_cohort(120)


def test_folds_equal_stratified_k_fold():
    expected = StratifiedKFold(5, shuffle=True, random_state=7).split(COHORT.labels, COHORT.labels)
    for split, (_, test) in zip(splits.make_folds(COHORT, 5, 7), expected, strict=True):
        assert split.test.equals(COHORT.patients[test])


def test_no_splitter_separates_a_group():
    person_ids = COHORT.labels + (COHORT.labels.groupby(COHORT.labels).cumcount() // 2).astype(str)
    cohort = Cohort(COHORT.omics, COHORT.labels, person_ids.to_frame("group"))
    y, groups = pd.factorize(cohort.labels)[0], splits.encode_groups(cohort)
    holdouts = [s.test for s in splits.make_folds(cohort) + splits.make_random_splits(cohort, 3, 0)]
    holdouts += [cohort.patients[mask] for mask in splits.make_inner_folds(y, groups, 5, 0)]
    for patients in holdouts:
        assert set(person_ids[patients].value_counts()) == {2}


def test_validation_mask_is_a_stratified_eighth():
    y = np.repeat([0, 1, 2], [80, 32, 8])
    assert np.bincount(y[splits.make_validation_mask(y, np.arange(120), 0)]).tolist() == [10, 4, 1]


def test_subsample_labels_preserves_test_set_and_class_balance():
    split = splits.make_folds(COHORT)[0]
    half = splits.subsample_labels(COHORT, split, 0.5)
    assert half.test.equals(split.test)
    assert half.train.isin(split.train).all()
    assert COHORT.labels[half.train].value_counts().tolist() == [16, 16, 16]


def test_make_folds_error_names_undersized_class():
    labels = COHORT.labels.mask(np.arange(120) < 3, "rare")
    with pytest.raises(ValueError, match=r"5 folds needs 5 patients.*'rare' has 3.*fewer folds"):
        splits.make_folds(Cohort(COHORT.omics, labels))
