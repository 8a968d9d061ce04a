"""`pinned.csv` changes only with a method, never with a refactoring."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import CMGL
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.models.recipe import PLUS, Learned, Recipe, Schedule

SCHEDULE = Schedule(10, 5e-4, mixed=False)
PAPER = Recipe(ks=(7,), schedule=SCHEDULE, stage1=Learned(schedule=SCHEDULE))
MODELS = {
    "plus": {},
    "self-trained": {},
    "network": {"recipe": replace(PLUS, prior=False, schedule=replace(SCHEDULE, rate=0.01))},
    "portable": {"recipe": "portable"},
    "panel": {"panel": 10},
    "paper": {"recipe": PAPER},
}


def predict_test_patients(name, **parameters):
    cohort = simulate_cohort(126, signal=0.4)
    training = cohort.subset(cohort.patients[:120])
    if name == "self-trained":
        training = training.without_labels(training.patients[40:])
    model = CMGL(device="cpu", **MODELS[name] | parameters).fit(training)
    return model.predict_proba(cohort, check=False)[120:]


@pytest.mark.filterwarnings("ignore::cmgl_utils.exceptions.CentredWarning")
@pytest.mark.parametrize("name", MODELS)
def test_training_gives_pinned_predictions(name):
    expected = pd.read_csv(Path(__file__).with_name("pinned.csv"), index_col=[0, 1]).loc[name]
    np.testing.assert_allclose(predict_test_patients(name), expected, atol=0.005)


def test_pinned_tolerance_detects_missing_self_loops():
    ablated = predict_test_patients("paper", recipe=replace(PAPER, self_loops=False))
    assert (ablated - predict_test_patients("paper")).abs().max(axis=None) > 0.01
