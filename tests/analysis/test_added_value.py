import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg

from cmgl_utils.analysis import SurvivalAnalysis
from cmgl_utils.exceptions import ParameterError


def simulate_clinical(seed=0, group_effect=0.0, size=300):
    """Return patients whose group depends on grade and study, which both affect survival."""
    rng = np.random.default_rng(seed)
    grade, study = rng.integers(2, size=(2, size))
    is_high = grade + study + rng.normal(0, 0.6, size) > 1
    clinical = {
        "os_time": rng.exponential(900 / np.exp(1.2 * grade + study + group_effect * is_high)),
        "os_event": (rng.random(size) < 0.8).astype(float),
        "Grade": np.where(grade, "G4", "G3"),
        "age": rng.normal(60, 8, size),
        "study": study,
    }
    return pd.DataFrame(clinical), pd.Series(np.where(is_high, "high", "low"))


def measure_added_value(clinical, groups, covariates=None):
    analysis = SurvivalAnalysis.from_clinical(clinical, groups, "os", clinical["study"], covariates)
    return analysis.measure_added_value()


def test_default_covariates_remove_a_finding_that_grade_explains():
    clinical, groups = simulate_clinical()
    assert measure_added_value(clinical, groups, ["age"])["p"] < 1e-3
    result = measure_added_value(clinical, groups)
    assert result["covariates"] == "age, Grade"
    assert result["p"] > 0.05
    assert abs(result["change in C"]) < 0.02


def test_likelihood_ratio_matches_statsmodels():
    clinical, groups = simulate_clinical(group_effect=1.0)
    x = np.column_stack([clinical["Grade"] == "G4", groups == "high"]).astype(float)
    base, full = (
        PHReg(clinical["os_time"], x[:, :n], clinical["os_event"], strata=clinical["study"]).fit()
        for n in (1, 2)
    )
    result = measure_added_value(clinical, groups, ["grade"])
    assert (result["χ²"], result["df"]) == (pytest.approx(2 * (full.llf - base.llf), 1e-4), 1)
    assert result["change in C"] > 0.02


def test_groups_that_equal_a_covariate_or_the_strata_are_not_tested():
    clinical, _ = simulate_clinical()
    for groups in (clinical["Grade"], clinical["study"]):
        assert np.isnan(measure_added_value(clinical, groups)["p"])


def test_group_without_events_counts_and_incomplete_patients_do_not():
    clinical, groups = simulate_clinical()
    clinical.loc[:49, "os_event"], groups[:50] = 0, "cured"
    clinical.loc[280:, "age"] = np.nan
    result = measure_added_value(clinical, groups)
    assert (result["patients"], result["df"], result["p"] < 1e-3) == (280, 2, True)


def test_default_covariates_keep_over_half_of_the_patients():
    clinical, groups = simulate_clinical()
    clinical.loc[:119, "age"], clinical.loc[200:, "Grade"] = np.nan, None
    assert measure_added_value(clinical, groups)[["covariates", "patients"]].tolist() == [
        "Grade",
        200,
    ]


@pytest.mark.parametrize("name", ["grde", "os_time", "notes"])
def test_unusable_covariate_raises(name):
    clinical, groups = simulate_clinical()
    with pytest.raises(ParameterError, match=f"covariates: '{name}'"):
        measure_added_value(clinical.assign(notes=clinical.index.astype(str)), groups, [name])


@pytest.mark.slow
def test_false_positive_rate_is_nominal_in_a_confounded_design():
    p_values = [measure_added_value(*simulate_clinical(seed, size=120))["p"] for seed in range(100)]
    assert np.mean(np.less(p_values, 0.05)) <= 0.09, p_values
