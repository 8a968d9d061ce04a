"""Matching new data to a model by name, rejecting incompatible data, and `explain`."""

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import CMGL, Cohort, harmonise


def replace_mrna(cohort, table):
    return Cohort(cohort.omics | {"mrna": table}, cohort.labels)


def test_features_match_in_any_order_and_spelling(model, parts):
    test = parts[1]
    renamed = test.omics["mrna"].iloc[:, ::-1].rename(columns=lambda c: c.upper().replace("_", "."))
    omics = {"other": renamed, "mirna": test.omics["mirna"], "MRNA": renamed.assign(extra=1)}
    expected = model.predict_proba(test)
    pd.testing.assert_frame_equal(model.predict_proba(Cohort(omics)), expected, atol=1e-6)


def test_few_absent_features_are_tolerated(plus, parts):
    reduced = replace_mrna(parts[1], parts[1].omics["mrna"].iloc[:, :90])
    assert plus.score(reduced) > 0.9
    assert plus.inputs_.align_tables(reduced)["mrna"].notna().any().sum() == 90


def test_insufficient_feature_overlap_is_rejected(model, parts):
    mrna = parts[1].omics["mrna"]
    with pytest.raises(ValueError, match=r"too little overlap.*40 of the model's 100"):
        model.predict(replace_mrna(parts[1], mrna.iloc[:, :40]))
    with pytest.raises(ValueError, match="too little overlap"):
        model.predict(replace_mrna(parts[1], mrna.iloc[:, :40].reindex(columns=mrna.columns)))
    with pytest.raises(ValueError, match="none of the model's omics"):
        model.predict(Cohort({"protein": mrna}))


@pytest.mark.parametrize("change", [lambda x: 2 ** (x + 8), lambda x: x + 8, lambda x: x / 100])
@pytest.mark.parametrize("count", [1, 60])
def test_cohort_on_another_scale_is_rejected(model, parts, change, count):
    test = parts[1].subset(parts[1].patients[:count])
    with pytest.raises(ValueError, match=r"mrna is on another scale.*harmonise"):
        model.predict(replace_mrna(test, change(test.omics["mrna"])))


def test_single_off_scale_profile_is_reported_and_ignored(plus, parts):
    mrna = parts[1].omics["mrna"].copy()
    mrna.iloc[3] = 2 ** (mrna.iloc[3] + 8)
    with pytest.warns(UserWarning, match=f"another scale.*{mrna.index[3]}"):
        confidence = plus.confidence(replace_mrna(parts[1], mrna))["mrna"]
    assert confidence.index[confidence == 0].tolist() == [mrna.index[3]]


def test_count_model_rejects_log_values(parts):
    levels = np.linspace(3, 13, 100)
    train, test = (replace_mrna(part, 2 ** (part.omics["mrna"] / 2 + levels)) for part in parts)
    model = CMGL().fit(train)
    assert model.score(replace_mrna(test, 5 * test.omics["mrna"])) > 0.9  # deeper sequencing
    with pytest.raises(ValueError, match="another scale"):
        model.predict(replace_mrna(test, np.log2(1 + test.omics["mrna"])))


def test_harmonise_makes_external_cohort_usable(plus, parts):
    external = replace_mrna(parts[1], 2 ** (parts[1].omics["mrna"] + 8))
    assert plus.score(harmonise(external, plus)) > 0.9
    assert plus.score(harmonise(external, parts[0])) > 0.9


def test_explain_recovers_informative_features(model, parts):
    informative = {f"mrna_{i}" for i in range(10)} | {f"mirna_{i}" for i in range(5)}
    by_subtype = model.explain(parts[1], by="subtype", top=3)
    assert set(by_subtype["subtype"]) == set(parts[1].classes)
    assert by_subtype["feature"].isin(informative).all()
    first = model.explain(parts[1], top=1).set_index("patient")
    assert first["feature"].isin(informative).mean() > 0.8
    assert first["subtype"].equals(model.predict(parts[1]))
    assert (first["omic"] == first["feature"].str.split("_").str[0]).all()


def test_small_panel_on_another_scale_is_rejected(parts):
    train, test = (Cohort({"panel": part.omics["mrna"].iloc[:, :5]}, part.labels) for part in parts)
    model = CMGL().fit(train)
    assert model.score(test) > 0.8
    with pytest.raises(ValueError, match="another scale"):
        model.predict(Cohort({"panel": 2 ** (test.omics["panel"] + 8)}))
