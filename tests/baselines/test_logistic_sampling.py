import pandas as pd
import pytest

from cmgl_utils.baselines.classical import Logistic
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.data.splits import split_first_fold


def test_tuning_size_has_no_effect_on_smaller_cohort():
    train, test = split_first_fold(simulate_cohort(60), 0)
    actual, expected = (Logistic(0, size).fit(train).predict_proba(test) for size in (600, None))
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.slow
def test_sampled_tuning_preserves_accuracy_and_rare_class():
    cohort = simulate_cohort(1200, signal=0.5)
    cohort.labels.iloc[:5] = "rare"
    train, test = split_first_fold(cohort, 0)
    sampled = Logistic(tuning_size=600).fit(train)
    assert sampled.full_model_ is not None
    assert list(sampled.predict_proba(test)) == cohort.classes
    assert sampled.score(test) > Logistic().fit(train).score(test) - 0.03
