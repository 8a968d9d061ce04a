"""Simulated cohorts with a survival endpoint and a continuous target."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cmgl_utils.data.cohort import Cohort

_FACTOR_COUNT = 4
_MEDIAN_DAYS, _MAX_FOLLOW_UP_DAYS = 1500, 4000


def simulate_outcomes(
    patient_count: int = 200,
    feature_counts: Mapping[str, int] | None = None,
    omic_effect: float = 1.0,
    seed: int = 0,
) -> Cohort:
    """Simulate omics that share latent factors, and outcomes that depend on one of them.

    A second factor is the patient's age, so the omics are prognostic even without `omic_effect`.

    Args:
        patient_count: the number of patients.
        feature_counts: the size of each omic; by default, 60 of `mrna` and 30 of `protein`.
        omic_effect: the effect of the first factor, per standard deviation.
        seed: the seed.

    Returns:
        A cohort with the clinical columns `os_time`, `os_event`, `dose`, `age` and `sex`, and the
        true log relative hazard `score`, which is also the expected `dose` minus 10.
    """
    rng = np.random.default_rng(seed)
    ids = pd.Index([f"P{row + 1}" for row in range(patient_count)])
    factors = rng.normal(size=(patient_count, _FACTOR_COUNT))
    omics = {}
    for omic, count in (feature_counts or {"mrna": 60, "protein": 30}).items():
        values = factors @ rng.normal(0, 0.5, (_FACTOR_COUNT, count)) + rng.normal(8, 2, count)
        names = [f"{omic}_{column + 1}" for column in range(count)]
        omics[omic] = pd.DataFrame(values + rng.normal(size=values.shape), ids, names)
    is_male = rng.random(patient_count) < 0.5
    score = omic_effect * factors[:, 0] + 0.6 * factors[:, 1] + 0.4 * (is_male - 0.5)
    time = rng.exponential(_MEDIAN_DAYS / np.log(2) / np.exp(score))
    follow_up = rng.uniform(0, _MAX_FOLLOW_UP_DAYS, patient_count)
    clinical = {
        "os_time": np.ceil(np.minimum(time, follow_up)),
        "os_event": (time <= follow_up).astype(int),
        "dose": 10 + score + rng.normal(0, 0.5, patient_count),
        "age": np.round(60 + 10 * factors[:, 1]),
        "sex": np.where(is_male, "male", "female"),
        "score": score,
    }
    return Cohort(omics, None, pd.DataFrame(clinical, ids), "simulated")
