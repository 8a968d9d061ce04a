import json

import numpy as np
import pandas as pd
import pytest

from cmgl_utils.data.covariates import CovariateEncoder, list_common_covariates
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.data.simulate_outcomes import simulate_outcomes
from cmgl_utils.exceptions import DataError, IncompleteWarning, ParameterError

COHORT = simulate_cohort(20, {"mrna": 5})


def make_cohort(**columns):
    return COHORT.replace(clinical=pd.DataFrame(columns, COHORT.patients))


@pytest.fixture
def cohort():
    site = ["Lung"] * 9 + ["lung "] + ["2"] * 8 + ["rare", None]
    return make_cohort(age=[np.nan, *range(41, 60)], site=site, constant=1.0)


def test_columns_are_centred_and_missing_values_are_zero(cohort):
    encoder = CovariateEncoder.fit(cohort, ["Age", "site", "constant"])
    x = encoder.transform(cohort)
    assert encoder.column_names == ["age", "site=Lung", "site=2", "constant"]
    np.testing.assert_allclose(x.mean(axis=0), 0, atol=1e-6)
    assert x[0, 0] == 0 and not x[-2:, 1:3].any() and x[1:, 0].std() == pytest.approx(1)


def test_json_round_trip_keeps_encoding_and_omits_rare_categories(cohort):
    encoder = CovariateEncoder.fit(cohort, ["age", "site"])
    text = json.dumps(encoder.to_json())
    assert CovariateEncoder.from_json(json.loads(text)) == encoder and "rare" not in text


def test_unseen_category_warns_and_numeric_spelling_matches(cohort):
    encoder = CovariateEncoder.fit(cohort, "site")
    with pytest.warns(IncompleteWarning, match="10 patients have a category of 'site'"):
        x = encoder.transform(make_cohort(site=[2.0, 7.0] * 10), check=True)
    np.testing.assert_array_equal(x[:2], [encoder.transform(cohort)[10], [0, 0]])


@pytest.mark.parametrize(
    ("columns", "message"),
    [({}, "no clinical column"), ({"age": "old"}, "is numeric"), ({"age": 2e4}, "units")],
)
def test_incompatible_column_raises(cohort, columns, message):
    with pytest.raises(DataError, match=message):
        CovariateEncoder.fit(cohort, "age").transform(make_cohort(**columns), check=True)


def test_fit_rejects_identifier_empty_and_unknown_columns():
    cohort = make_cohort(identifier=[f"id{i}" for i in range(20)], empty=np.nan)
    for name, message in {"identifier": "20 categories", "empty": "every training"}.items():
        with pytest.raises(DataError, match=message):
            CovariateEncoder.fit(cohort, name)
    with pytest.raises(ParameterError, match="no clinical column 'age'"):
        CovariateEncoder.fit(cohort, "age")


def test_common_covariates_are_found_under_other_names():
    cohort = simulate_outcomes(40)
    levels = np.arange(40) % 3
    clinical = cohort.clinical[["age", "sex"]].rename(columns={"sex": "Gender"})
    clinical = clinical.assign(ajcc_pathologic_tumor_stage=levels, t_stage=levels, Grade=levels)
    expected = ["age", "Gender", "ajcc_pathologic_tumor_stage", "Grade"]
    assert list_common_covariates(cohort.replace(clinical=clinical)) == expected
