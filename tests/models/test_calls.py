import numpy as np
import pandas as pd

from cmgl_utils import CMGL, Cohort
from cmgl_utils.data.inputs import InputPipeline
from cmgl_utils.data.simulate import simulate_cohort


def test_calls_runs_one_forward_pass(model, parts, monkeypatch):
    steps, transform = [], InputPipeline.transform
    monkeypatch.setattr(
        InputPipeline, "transform", lambda *a: steps.append("scale") or transform(*a)
    )
    with model.network_.stage1.register_forward_hook(lambda *_: steps.append("run")):
        model.calls(parts[1])
    assert steps == ["scale", "run"]


def test_calls_matches_other_prediction_methods(model, parts):
    test = parts[1]
    calls, sets = model.calls(test, coverage=0.99), model.predict_set(test, coverage=0.99)
    assert calls["subtype"].equals(model.predict(test))
    np.testing.assert_array_equal(calls.filter(like="probability of"), model.predict_proba(test))
    np.testing.assert_array_equal(calls.filter(like="confidence in"), model.confidence(test))
    set_names = calls["prediction set"].str.removesuffix(" | none of these")
    assert list(set_names) == [" | ".join(sets.columns[row]) for row in sets.values]


def test_calls_reports_reason_when_in_doubt():
    noise = simulate_cohort(100, signal=0)
    model = CMGL().fit(noise.subset(noise.patients[:90]))
    noise_calls = model.calls(noise.subset(noise.patients[90:]))
    assert noise_calls["in_doubt"].all()
    assert noise_calls["reason"].str.contains("cannot be ruled out").all()

    cohort = simulate_cohort(260, {"mrna": 1000, "mirna": 50})
    model = CMGL().fit(cohort.subset(cohort.patients[:200]))
    test = cohort.subset(cohort.patients[200:])
    mrna = test.omics["mrna"].copy()
    mrna.iloc[0] = np.random.default_rng(0).standard_normal(1000, np.float32)
    calls = model.calls(Cohort(test.omics | {"mrna": mrna}))
    assert calls.iloc[0][["in_doubt", "distrusted omics"]].tolist() == [True, "mrna"]
    assert calls["in_doubt"].mean() < 0.15
    pd.testing.assert_series_equal(calls["reason"] != "", calls["in_doubt"], check_names=False)
