from dataclasses import replace

import numpy as np
import pytest

from cmgl_utils import cross_validate
from cmgl_utils.data.preprocess import Preprocessing
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.models.recipe import PAPER, PLUS, PORTABLE, Pooled


@pytest.mark.parametrize(
    ("settings", "name", "value"),
    [
        (PAPER, "confidence", "unifrom"),
        (PAPER, "graph", "unoin"),
        (PAPER, "measure", "cosign"),
        (PAPER, "measure", (("mrna", "cosign"),)),
        (PAPER, "ks", (0, 7)),
        (PAPER, "dropout", 1.5),
        (PAPER, "omics", "mrna"),
        (PAPER, "stage1", Pooled()),
        (PLUS, "confidence", "joint"),
        (PLUS, "ks", ()),
        (PLUS, "attention", False),
        (PLUS, "atention", False),
        (PORTABLE, "hidden", 64),
        (PORTABLE, "schedule", PLUS.schedule),
        (PORTABLE, "ks", (5,)),
        (PLUS.stage1, "weighting", "maybe"),
        (PLUS.schedule, "epochs", -1),
        (Preprocessing(), "impute", "median"),
        (Preprocessing(), "log", "Auto"),
        (Preprocessing(), "top_features", 0.1),
    ],
)
def test_invalid_option_error_names_field(settings, name, value):
    with pytest.raises(ValueError, match=f"^{name}=.* is not allowed"):
        replace(settings, **{name: value})


def test_options_accept_lists_and_numpy_numbers():
    assert replace(PLUS, ks=list(np.array(PLUS.ks)), dropout=np.float64(PLUS.dropout)) == PLUS


def test_paper_recipe_has_published_hyperparameters():
    stage1, stage2 = PAPER.stage1, PAPER.schedule
    assert (stage1.edl_weight, stage1.class_weight, stage1.diversity_weight) == (1.5, 1.5, 1.0)
    assert (PAPER.class_weight, PAPER.contrast_weight, PAPER.smoothing) == (3.0, 1.0, 0.1)
    assert (stage1.schedule.epochs, stage2.epochs, stage2.patience) == (150, 500, 50)
    assert (PAPER.ks, PAPER.graph, PAPER.self_loops) == ((7, 11, 15, 19, 23), "intersection", True)


def test_unused_setting_is_rejected():
    with pytest.raises(ValueError, match="no `patience`"):
        replace(PLUS, schedule=replace(PLUS.schedule, patience=5))
    with pytest.raises(ValueError, match="Unknown device 'gpu'"):
        cross_validate(simulate_cohort(30), "logistic", device="gpu")


def test_recipe_without_either_stage_is_rejected():
    with pytest.raises(ValueError, match="prior=False with correction=False"):
        replace(PLUS, prior=False, correction=False)
