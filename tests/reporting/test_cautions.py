"""The cautions of a report on a model's calls, and their absence when they do not apply."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import CMGL, Cohort
from cmgl_utils.data.validation import TissueCheck
from cmgl_utils.reporting import (
    Chapter,
    is_training_cohort,
    show_agreement,
    show_survival,
    tabulate_calls,
    warn_rare_classes,
)

pytestmark = pytest.mark.usefixtures("chapter_directory")


@pytest.fixture
def run():
    return Chapter("11_predict")


def test_class_with_zero_cutoff_is_named(run, parts, plus):
    train, new = parts
    warn_rare_classes(run, plus.inspect(new), 0.9)
    assert not run.get_cautions("rare")

    dropped = train.patients[train.labels == "class 2"][5:]
    model = CMGL().fit(train.subset(train.patients.drop(dropped)))
    warn_rare_classes(run, model.inspect(new, check=False), 0.9)
    (caution,) = run.get_cautions("rare")
    assert "had “class 2” to rule it out" in caution


def test_training_cohort_is_detected(run, parts, plus):
    train, new = parts
    assert is_training_cohort(plus, Cohort(train.omics))
    assert is_training_cohort(plus, train.with_omics({"mrna": train.omics["mrna"] + 1}))
    assert not is_training_cohort(plus, new)
    assert not is_training_cohort(plus, new.subset(new.patients[:1]))
    run.show_section("training_cohort", train)
    assert "trained on these patients" in run.get_cautions("training cohort")[0]


def test_centred_cohorts_are_not_identified_by_their_means(parts):
    train, new = (part.omics["mrna"] for part in parts)
    for patient_count in (60, 270):  # without and with winsorisation
        table = train[:patient_count]
        model = CMGL().fit(Cohort({"mrna": table - table.mean()}, parts[0].labels[table.index]))
        assert not is_training_cohort(model, Cohort({"mrna": new - new.mean()}))


def test_inconclusive_tissue_check_is_reported(run, parts, plus):
    check = TissueCheck("unverified", "the co-expression of train has an agreement of 0.70", 0.7)
    inspection = replace(plus.inspect(parts[1]), tissue_check=check)
    run.show_section("cautions", parts[1], inspection.calls(), inspection)
    assert "of the omic “train” has" in run.get_cautions("tissue")[0]
    assert not run.get_cautions("checks not made")


def test_class_with_low_recall_is_named(run, parts, plus):
    new = parts[1]
    inspection = plus.inspect(new)
    show_agreement(run, new, inspection, 0.9)
    assert not run.get_cautions("mostly missed", "never called", "agreement")

    labels = inspection.subtypes.copy()
    hits, misses = labels.index[labels == "class 2"], labels.index[labels == "class 1"]
    labels[hits[2:]], labels[misses[:10]] = "class 0", "class 2"
    show_agreement(run, new.replace(labels=labels), inspection, 0.9)
    (caution,) = run.get_cautions("mostly missed")
    assert "2 of 12 labelled “class 2”" in caution


@pytest.mark.parametrize("is_confounded", [False, True])
def test_agreement_is_tested_within_batches(run, parts, plus, is_confounded):
    new = parts[1]
    batch = new.labels if is_confounded else pd.Series(np.arange(len(new)) % 2, new.patients)
    cohort = Cohort(new.omics, new.labels, batch.to_frame("batch"))
    show_agreement(run, cohort, plus.inspect(cohort), 0.9)
    assert ("The batch could explain this" in str(run.get_cautions("agreement"))) == is_confounded


def test_agreement_and_survival_count_replicates_once(run, parts, plus, monkeypatch):
    new, sentences = parts[1], []
    monkeypatch.setattr(run, "show_text", sentences.append)
    omics = {
        omic: pd.concat([table, table.add_suffix("-copy", axis=0)])
        for omic, table in new.omics.items()
    }
    labels = pd.concat([new.labels, new.labels.add_suffix("-copy")])
    index = np.tile(np.arange(len(new)), 2)
    clinical = {"os_time": 100 + 30 * index, "os_event": 1, "batch": index % 2}
    cohort = Cohort(omics, labels, pd.DataFrame(clinical, labels.index))
    inspection = plus.inspect(cohort)
    show_agreement(run, cohort, inspection, 0.9)
    show_survival(run, cohort, inspection.subtypes)

    agreement, coverage, survival = sentences
    assert "of 60 patients, counting one sample of each" in agreement
    assert "of 60 patients" in coverage
    assert "60 events in 60 patients" in survival
    assert "compared within each batch" in survival


def test_dropped_patient_is_uncalled_and_integer_classes_stay_integers(run, parts, plus):
    new = parts[1]
    inspection = replace(plus.inspect(new.subset(new.patients[1:])), classes=[0, 1, 2])
    calls = tabulate_calls(inspection, new, 0.9)
    assert calls.index.equals(new.patients)
    assert set(calls["subtype"].dropna().map(str)) == {"0", "1", "2"}
    run.show_section("calls.uncalled", calls)
    assert "No call was made for 1 of 60 patients" in run.get_cautions("not called")[0]


def test_missing_omics_and_features_are_named_once(run, plus):
    model = copy.copy(plus)
    model.about_ = {"macro-F1 from one omic": {"a": 0.9, "b": 0.5, "c": 0.4}}
    topics = "best omic", "absent omics", "absent features"
    run.show_section("missing_inputs", model, 9, pd.Series(0, [*"abc"]), pd.Series({"c": 0.01}))
    assert not run.get_cautions(*topics)

    missing_counts = pd.Series({"a": 9, "b": 9, "c": 0})
    run.show_section("missing_inputs", model, 9, missing_counts, pd.Series({"c": 0.1}))
    best, absent, imputed = run.get_cautions(*topics)
    assert "best omic, “a”, is missing for 9 of 9" in best
    assert "No patient has the omic “b”, which" in absent
    assert "10% for c" in imputed
