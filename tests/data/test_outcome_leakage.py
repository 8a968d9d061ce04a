"""A copy of the outcome among the features is an error, and a real marker is not."""

import numpy as np
import pytest

from cmgl_utils import MultiOmicsCox, MultiOmicsRegressor
from cmgl_utils.data.outcome_leakage import reject_outcome_copies
from cmgl_utils.data.simulate_outcomes import simulate_outcomes
from cmgl_utils.exceptions import DataError

COHORT = simulate_outcomes(120, {"mrna": 30})
CLINICAL = COHORT.clinical


def add_feature(values):
    return COHORT.replace(omics={"mrna": COHORT.omics["mrna"].assign(GENE_X=values)})


@pytest.mark.parametrize(
    ("model", "values"),
    [
        (MultiOmicsRegressor("dose"), CLINICAL["dose"]),
        (MultiOmicsRegressor("dose"), -np.exp(CLINICAL["dose"] / 4)),
        (MultiOmicsRegressor("dose"), CLINICAL["dose"].mask(np.arange(120) % 7 == 0)),
        (MultiOmicsCox(), np.log(CLINICAL["os_time"]).round(1)),
        (MultiOmicsCox(), 0.5 - CLINICAL["os_event"]),
    ],
)
def test_outcome_copy_is_rejected(model, values):
    with pytest.raises(DataError, match="'GENE_X' of mrna is a copy of the outcome"):
        model.fit(add_feature(values))


def test_strong_marker_is_accepted():
    noise = np.random.default_rng(1).normal(0, CLINICAL["dose"].std() / 2, len(COHORT))
    model = MultiOmicsRegressor("dose").fit(add_feature(CLINICAL["dose"] + noise))
    assert model.coefficients_.idxmax() == ("mrna", "GENE_X")


def test_chance_agreement_in_small_cohort_is_accepted():
    cohort = add_feature(CLINICAL["os_event"] - 0.5).subset(COHORT.patients[:12])
    assert reject_outcome_copies(cohort, cohort.clinical[["os_event"]]) is None
