import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from cmgl_utils.evaluation.agreement import check_coverage, map_labels_to_classes, measure_agreement


def test_kappa_matches_scikit_learn_and_counts_missing_call_as_mismatch():
    labels, calls = pd.Series(list("aaaabbbccc")), pd.Series([*"aaabbbccc", None])
    agreement = measure_agreement(labels, calls)
    assert agreement.share == pytest.approx(0.7)
    assert agreement.kappa == pytest.approx(cohen_kappa_score(labels, calls.fillna("none")))
    assert agreement.low < agreement.kappa < agreement.high


def test_kappa_interval_rarely_excludes_zero_for_random_calls():
    draws = np.random.default_rng(0).integers(0, 3, (100, 2, 80))
    assert sum(measure_agreement(*map(pd.Series, pair)).low > 0 for pair in draws) <= 5


def test_labels_match_case_insensitively_and_unknown_label_is_not_covered():
    labels = map_labels_to_classes(pd.Series(["LUMA", "Other", None]), ["Luminal A", "Basal"])
    sets = pd.DataFrame(True, range(3), ["Luminal A", "Basal"])
    assert check_coverage(labels, sets).tolist() == [True, False]
