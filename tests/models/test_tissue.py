"""The tissue check: another cancer, inverted values and mislabelled features get no call."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import CMGL, Cohort, harmonise, load_cohort
from cmgl_utils.data.validation import TissueCheck, combine_checks
from cmgl_utils.exceptions import CentredWarning, TissueMismatchError
from cmgl_utils.models.serialization import schema

pytestmark = pytest.mark.filterwarnings("ignore:.*mix of subtypes was assumed")


def standardise_table(table):
    return (table - table.mean()) / table.std()


def shuffle_names(table):
    return table.set_axis(np.random.default_rng(1).permutation(table.columns), axis=1)


@pytest.fixture(scope="module")
def adrenal():
    return Cohort({"mrna": load_cohort("tcga-acc").omics["mrna"]})


@pytest.fixture(scope="module")
def breast(adrenal):
    """Training patients, and the mRNA and labels of others on a simulated platform."""
    source = load_cohort("tcga-brca").only("mrna")
    mrna, rng = source.omics["mrna"], np.random.default_rng(0)
    is_shared = mrna.columns.isin(source.shared_with(adrenal).omics["mrna"].columns)
    mrna = mrna.loc[:, is_shared | (np.arange(mrna.shape[1]) % 20 == 0)]
    table = mrna[1::4] * rng.lognormal(0, 0.1, mrna.shape[1]) + rng.normal(3, 0.5, mrna.shape[1])
    return Cohort({"mrna": mrna[::2]}, source.labels), table, source.labels[table.index]


@pytest.fixture(scope="module")
def models(breast, tmp_path_factory):
    """Models of the training patients that have been saved and loaded."""
    path, loaded = tmp_path_factory.mktemp("models") / "model.cmgl", {}
    for name, model in {"plus": CMGL(), "portable": CMGL("portable")}.items():
        model.fit(breast[0]).save(path)
        loaded[name] = CMGL.load(path)
    return loaded


@pytest.mark.parametrize("prefix", ["", "Luminal", ("Basal", "HER2", "Normal")])
@pytest.mark.parametrize("patient_count", [20, 200])
def test_same_cancer_is_accepted(breast, models, prefix, patient_count):
    _, table, labels = breast
    cohort = Cohort({"mrna": table[labels.str.startswith(prefix)][:patient_count]})
    harmonised = harmonise(cohort, models["plus"])
    assert harmonised.tissue_checks["mrna"].status == "match"
    for calls in (models["plus"].calls(harmonised), models["portable"].calls(cohort)):
        assert calls["unfamiliar"].mean() < 0.25
        assert "checks not made" not in calls


@pytest.mark.parametrize("reference", ["cohort", "model"])
def test_harmonised_foreign_cohort_is_rejected(breast, adrenal, reference):
    model = CMGL().fit(breast[0].shared_with(adrenal))
    harmonised = harmonise(adrenal, model if reference == "model" else breast[0])
    for cohort in (harmonised, harmonised.subset(harmonised.patients[:1])):
        with pytest.raises(TissueMismatchError, match=r"co-expression of mrna.*another") as error:
            model.predict(cohort)
        assert model.calls(cohort, check=False)[["unfamiliar", "in_doubt"]].all(axis=None)
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)


def test_portable_rejects_foreign_cohort_and_flags_single_patients(breast, adrenal):
    model = CMGL("portable").fit(breast[0].shared_with(adrenal))
    with pytest.raises(TissueMismatchError):
        model.calls(adrenal)
    calls = model.calls(adrenal, check=False)
    assert calls["unfamiliar"].mean() > 0.5
    individual = pd.concat(model.calls(adrenal.subset([p])) for p in adrenal.patients[:4])
    pd.testing.assert_frame_equal(individual, calls[:4], atol=1e-4)


def test_foreign_cohort_standardised_within_study_is_rejected(breast, adrenal):
    training = breast[0].shared_with(adrenal)
    model = CMGL().fit(training.with_omics({"mrna": standardise_table(training.omics["mrna"])}))
    assert model.predict(Cohort({"mrna": standardise_table(breast[1])})).notna().all()
    with pytest.raises(ValueError, match=r"unfamiliar|co-expression"):
        model.predict(Cohort({"mrna": standardise_table(np.log2(1 + adrenal.omics["mrna"]))}))


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda table: 35 - table, "inverted"),
        (lambda table: -standardise_table(table), "inverted"),
        (shuffle_names, "mislabelled"),
    ],
)
def test_corrupted_values_are_rejected_or_flagged(breast, models, corrupt, cause):
    cohort = Cohort({"mrna": corrupt(breast[1])})
    with pytest.raises(TissueMismatchError, match=cause):
        models["plus"].calls(harmonise(cohort, models["plus"]))
    assert models["portable"].calls(cohort, check=False)["unfamiliar"].all()


def test_panel_is_checked_with_or_without_other_features(breast):
    training, table, labels = breast
    model = CMGL(panel=20).fit(training)
    for features in (table, table[model.features_["mrna"]]):
        assert model.score(harmonise(Cohort({"mrna": features}, labels), model)) > 0.7
        with pytest.raises(TissueMismatchError):
            model.predict(harmonise(Cohort({"mrna": shuffle_names(features)}), model))


@pytest.fixture(scope="module")
def centred_model(breast):
    training = breast[0]
    return CMGL().fit(training.with_omics({"mrna": standardise_table(training.omics["mrna"])}))


@pytest.mark.parametrize("route", ["harmonised", "centred", "portable"])
def test_partial_agreement_puts_every_call_in_doubt(breast, models, centred_model, route):
    """A related cancer is simulated by permuting the patients of 40% of the features."""
    table = breast[1].copy()
    mask = np.arange(table.shape[1]) % 5 < 2
    table.loc[:, mask] = np.random.default_rng(0).permutation(table.to_numpy()[:, mask])
    model = models["portable"] if route == "portable" else centred_model
    cohort = Cohort({"mrna": table if route == "portable" else standardise_table(table)})
    cohort = harmonise(cohort, model) if route == "harmonised" else cohort
    result = model.inspect(cohort)
    check, calls = result.tissue_check, result.calls()
    assert check.status == "unverified"
    assert check.limit < check.agreement < check.match_limit
    assert calls["in_doubt"].all()
    assert calls["reason"][result.called].str.contains("tissue check was inconclusive").all()
    assert "checks not made" not in calls
    assert result.probabilities.equals(model.inspect(cohort, check=False).probabilities)


def test_precedence_of_checks():
    checks = [
        TissueCheck("unverified", ""),
        TissueCheck("unverified", "", agreement=0.7, limit=0.5),
        TissueCheck("match", "", agreement=0.9, limit=0.6),
        TissueCheck("unverified", "", agreement=0.7, limit=0.67),
        TissueCheck("mismatch", ""),
    ]
    assert [combine_checks(checks[:count]) for count in range(6)] == [None, *checks]


def test_unused_omic_is_not_checked(parts):
    model = CMGL().fit(parts[0].only("mrna"))
    omics = parts[1].omics | {"mirna": shuffle_names(parts[1].omics["mirna"])}
    harmonised = harmonise(parts[1].with_omics(omics), parts[0])
    assert harmonised.tissue_checks["mirna"].status == "mismatch"
    assert model.score(harmonised) > 0.9


def test_too_few_features_put_every_call_in_doubt(parts):
    model = CMGL().fit(parts[0].with_omics({"mrna": parts[0].omics["mrna"].iloc[:, :5]}))
    calls = model.calls(harmonise(parts[1], model))
    assert calls["in_doubt"].all()
    assert set(calls["checks not made"]) == {"tissue"}


def load_as_version_2(model, path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(schema, "VERSION", 2)
        model.save(path)
    return CMGL.load(path)


def test_version_2_model_reports_missing_check(breast, models, tmp_path, monkeypatch):
    training, cohort = breast[0], Cohort({"mrna": breast[1]})
    plus, portable = (load_as_version_2(m, tmp_path / "old", monkeypatch) for m in models.values())
    calls, expected = plus.calls(harmonise(cohort, plus)), plus.calls(harmonise(cohort, training))
    assert calls["in_doubt"].all()
    assert expected["in_doubt"].mean() < 0.5
    assert calls["subtype"].equals(expected["subtype"])
    for table in (calls, portable.calls(cohort)):
        assert set(table["checks not made"]) == {"tissue"}
    inverted = Cohort({"mrna": 35 - breast[1]})
    assert portable.calls(inverted, check=False)["unfamiliar"].all()
    with pytest.raises(TissueMismatchError, match="inverted"):
        plus.calls(harmonise(inverted, plus))


def test_summary_rank_is_bounded_by_patient_count(parts):
    model = CMGL().fit(parts[0].subset(parts[0].patients[:30]))
    assert model.coexpression_["mrna"].loadings.shape == (100, 6)


def test_external_cohorts_with_label_shift_are_accepted(downloaded):
    target = downloaded("oslo2")
    training = load_cohort("tcga-brca").shared_with(target)
    is_luminal = target.labels.str.startswith("Luminal")
    for patients in (target.patients, target.patients[is_luminal], target.patients[~is_luminal]):
        assert harmonise(target.subset(patients), training).tissue_checks["mrna"].status == "match"
    assert CMGL("portable").fit(training).calls(target)["unfamiliar"].mean() < 0.15


def test_version_2_portable_model_flags_no_training_copy_number(tmp_path, monkeypatch):
    cohort = load_cohort("tcga-acc")
    with warnings.catch_warnings(action="ignore", category=CentredWarning):
        model = load_as_version_2(CMGL("portable").fit(cohort), tmp_path / "old", monkeypatch)
    limits = dict(zip(model.features_, model.network_.baseline_limits.tolist(), strict=True))
    assert (limits["mrna"], limits["cnv"]) == (0, -np.inf)
