import pandas as pd
import pytest

from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.evaluation.study_agreement import compare_across_studies, pool_studies, score_study


def test_uncalled_patients_are_mismatches_and_do_not_raise_coverage():
    study = simulate_cohort(40, {"mrna": 20})
    calls = study.labels[10:]
    sets = pd.DataFrame(False, study.patients, study.classes)
    sets[:10] = True
    row = score_study(study, calls, study.classes, sets)
    assert (row["agreement"], row["not called"], row["coverage"]) == (0.75, 0.25, 0)
    assert row["agreement low"] < 0.75 < row["agreement high"]
    assert score_study(study, calls, ["another class"]) == {}
    assert score_study(study.replace(labels=None), calls, study.classes) == {}


def test_pooled_rows_are_the_means_of_the_studies():
    study = simulate_cohort(40, {"mrna": 20})
    scores = pd.DataFrame(
        {"study": name, "method": method} | score_study(study, study.labels[count:], study.classes)
        for name, counts in {"a": (4, 8), "b": (12, 8)}.items()
        for method, count in zip(("model", "baseline"), counts, strict=True)
    )
    pooled = pool_studies(scores).query("is_pooled and metric == 'agreement'")
    assert pooled["estimate"].tolist() == pytest.approx([0.8, 0.8])
    difference = compare_across_studies(scores, "model", "baseline")
    assert difference["low"] < 0 < difference["high"]
