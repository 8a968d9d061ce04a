"""Panel selection, the inputs of a panel model, and its calibration."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from cmgl_utils import CMGL, Cohort, cross_validate, load_cohort
from cmgl_utils.data.simulate import simulate_cohort
from cmgl_utils.exceptions import IncompleteWarning
from cmgl_utils.models import panel
from cmgl_utils.models.recipe import PAPER, PLUS


def split_cohort(cohort, n_training):
    return cohort.subset(cohort.patients[:n_training]), cohort.subset(cohort.patients[n_training:])


def count_features(model):
    return sum(map(len, model.features_.values()))


def get_panel_tables(model, cohort):
    return {omic: cohort.omics[omic][names[::-1]] for omic, names in model.features_.items()}


def as_counts(cohort):
    rng = np.random.default_rng(0)
    depth = rng.normal(0, 0.3, (len(cohort), 1))
    omics = {omic: np.exp2(8 + table + depth).round() for omic, table in cohort.omics.items()}
    return Cohort(omics, cohort.labels)


def test_forward_selection_matches_greedy_ridge_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 15)) + rng.normal(size=(60, 15))
    targets, weights = x @ rng.normal(size=(15, 3)), rng.uniform(0.5, 2, 60)

    def compute_error(columns):
        fit = Ridge(panel.RIDGE_PENALTY).fit(x[:, columns], targets, weights / weights.sum())
        residuals = np.square(targets - fit.predict(x[:, columns])).sum(axis=1)
        penalty = panel.RIDGE_PENALTY * np.square(fit.coef_).sum()
        return np.average(residuals, weights=weights) + penalty

    expected = []
    for _ in range(6):
        remaining = set(range(15)) - set(expected)
        expected.append(min(remaining, key=lambda j: compute_error([*expected, j])))
    assert panel.run_forward_selection(x, targets, weights, np.zeros(15), 6) == expected


def test_new_omic_requires_minimum_gain_ratio():
    x = np.linalg.qr(np.random.default_rng(0).normal(size=(500, 3)))[0] * np.sqrt(500)
    omics = np.array(["mrna", "mrna", "mirna"])
    for strength, second in ((1.1, 1), (1.5, 2)):
        targets = x @ np.array([[3], [1], [strength]])
        assert panel.run_forward_selection(x, targets, np.ones(500), omics, 2) == [0, second]


def test_panel_covers_every_class_despite_redundant_features():
    rng = np.random.default_rng(0)
    y = np.arange(150) % 3
    redundant = 4 * (y == 0)[:, None] + rng.normal(size=(150, 1)) + rng.normal(0, 0.3, (150, 30))
    noisy = 2.5 * (y == 1)[:, None] + rng.normal(size=(150, 30)) * [1, *[9] * 29]
    ids = pd.Index([f"P{number}" for number in range(150)])
    tables = {"mrna": pd.DataFrame(redundant, ids), "mirna": pd.DataFrame(noisy, ids)}
    tables = {omic: table.add_prefix("f") for omic, table in tables.items()}
    model = CMGL(panel=3).fit(Cohort(tables, pd.Series(y, ids)))
    assert "f0" in model.features_["mirna"]
    assert model.about_["held-out accuracy"] > 0.85


@pytest.mark.parametrize(
    ("size", "is_counts"), [(1, False), (2, True), (5, False), (20, False), (20, True), (80, True)]
)
def test_saved_model_needs_only_panel_features(size, is_counts, tmp_path):
    cohort = simulate_cohort(190, {"mrna": 200, "mirna": 50})
    training, test = split_cohort(as_counts(cohort) if is_counts else cohort, 150)
    assert bool(training.counts) == is_counts
    fitted = CMGL(panel=size).fit(training)
    fitted.save(tmp_path / "model.cmgl")
    model, expected = CMGL.load(tmp_path / "model.cmgl"), fitted.calls(test)
    assert (count_features(model), model.panel) == (size, size)
    assert "checks not made" not in expected
    assert (expected["subtype"] == test.labels).mean() > (0.9 if size >= 5 else 0.5)

    for is_transposed in (False, True):
        for patients in (test.patients, test.patients[:1]):
            (directory := tmp_path / f"{is_transposed}-{len(patients)}").mkdir()
            for omic, table in get_panel_tables(model, test.subset(patients)).items():
                table = table.rename_axis(index=None)
                (table.T if is_transposed else table).to_csv(directory / f"{omic}.csv")
            calls = model.calls(load_cohort(directory, features=model.features_))
            pd.testing.assert_frame_equal(calls, expected.loc[patients], atol=1e-4)


def test_absent_feature_warning_names_feature(parts):
    model = CMGL(panel=20).fit(parts[0])
    tables = get_panel_tables(model, parts[1])
    absent = tables["mrna"].columns[0]
    with pytest.warns(IncompleteWarning, match=absent):
        model.calls(Cohort(tables | {"mrna": tables["mrna"].drop(columns=absent)}))


def test_absent_panel_omic_warns(parts):
    model = CMGL(panel=60).fit(parts[0])
    assert set(model.features_) == {"mrna", "mirna"}
    with pytest.warns(IncompleteWarning, match="lacks all of the panel's mirna"):
        model.calls(parts[1].only("mrna"))


@pytest.mark.parametrize("size", [1, 2, 5, 20])
def test_sets_reach_coverage_and_false_flags_are_rare(size):
    training, test = split_cohort(simulate_cohort(1300, signal=0.5), 300)
    result = CMGL(panel=size).fit(training).inspect(test)
    assert result.sets().to_numpy()[pd.get_dummies(test.labels)].mean() > 0.86
    assert (result.unfamiliar | result.omics_disagree).mean() < 0.1
    assert result.called.mean() > 0.98


def test_outlier_is_flagged(parts):
    model = CMGL(panel=20).fit(parts[0])
    tables = get_panel_tables(model, parts[1].subset(parts[1].patients[:5]))
    signs = {omic: (-1) ** np.arange(table.shape[1]) for omic, table in tables.items()}
    outliers = Cohort({omic: table + 4 * signs[omic] for omic, table in tables.items()})
    assert model.calls(outliers, check=False)["unfamiliar"].all()


def test_panel_of_noise_is_at_chance_and_calibrated():
    rows = []
    for seed in range(4):
        training, test = split_cohort(simulate_cohort(500, {"mrna": 3000}, 2, 0, seed), 100)
        model = CMGL(panel=20).fit(training)
        result = model.inspect(test)
        covered = result.sets().to_numpy()[pd.get_dummies(test.labels)].mean()
        top_probability = result.probabilities.max(axis=1).mean()
        rows.append([model.about_["held-out accuracy"], top_probability, covered])
    accuracy, top_probability, covered = np.mean(rows, axis=0)
    assert accuracy < 0.57
    assert top_probability < 0.57
    assert covered > 0.87


def test_missingness_does_not_leak_labels():
    cohort = simulate_cohort(700, {"mrna": 200, "mirna": 30}, 2, signal=0)
    rates = np.where(cohort.labels == "class 0", 0.95, 0.2)
    is_measured = rates > np.random.default_rng(0).random(700)
    uneven = cohort.with_omics(cohort.omics | {"mrna": cohort.omics["mrna"][is_measured]})
    training, test = uneven.subset(cohort.patients[:400]), cohort.subset(cohort.patients[400:])
    training.omics["mirna"] = training.omics["mirna"] * 0  # so the panel is all mRNA
    model = CMGL(panel=5).fit(training)
    assert list(model.features_) == ["mrna"]
    assert model.predict_proba(test)["class 0"].mean() == pytest.approx(0.5, abs=0.05)


def test_restrict_to_panel_drops_patients_missing_at_random():
    cohort = simulate_cohort(150).only("mrna")
    cohort.omics["mrna"] = cohort.omics["mrna"].iloc[::2]
    assert len(panel.restrict_to_panel(cohort, panel.rank_features(cohort, 5))) == 75


def test_fit_accepts_class_without_panel_omic():
    cohort = simulate_cohort(180, {"mrna": 100, "mirna": 10}, signal=3)
    is_measured = (cohort.labels != "class 2") & (np.arange(180) % 5 > 0)
    tables = {"mrna": cohort.omics["mrna"][is_measured], "mirna": cohort.omics["mirna"].iloc[:, 1:]}
    training, test = split_cohort(cohort.with_omics(tables), 140)
    model = CMGL(panel=2).fit(training)
    assert (list(model.features_), len(model.classes_)) == (["mrna"], 3)
    calls, is_measured = model.calls(test), is_measured[test.patients]
    assert calls.loc[~is_measured, "reason"].str.startswith("not called").all()
    assert (calls["subtype"] == test.labels)[is_measured].mean() > 0.9
    assert model.about_["held-out accuracy"] > 0.9


@pytest.mark.parametrize("sizes", [(3, 2), (3, 3), (30, 30, 2), (30, 3, 4)])
def test_fit_accepts_small_classes(sizes):
    cohort = simulate_cohort(90, signal=3)
    members = [cohort.patients[cohort.labels == name] for name in cohort.classes]
    training = cohort.subset(np.concatenate([m[:n] for m, n in zip(members, sizes, strict=False)]))
    model = CMGL(panel=5).fit(training)
    sets = model.predict_set(cohort, check=False)
    assert np.isfinite(model.about_["held-out accuracy"])
    assert sets.loc[:, np.array(sizes) < 9].all(axis=None)


def test_fit_accepts_missing_values_and_unlabelled_patients():
    cohort, rng = simulate_cohort(260), np.random.default_rng(0)
    incomplete = {omic: t.mask(rng.random(t.shape) < 0.15) for omic, t in cohort.omics.items()}
    incomplete["mrna"][["blank", "constant"]] = np.nan, 1.0
    training, test = split_cohort(cohort.with_omics(incomplete), 200)
    model = CMGL(panel=10).fit(training.without_labels(training.patients[45:]))
    assert count_features(model) == 10
    assert model.ks_  # self-training ran on the unlabelled patients
    assert model.score(test) > 0.85


def test_calibration_folds_do_not_share_groups(monkeypatch):
    cohort = simulate_cohort(90)
    cohort.clinical["group"] = np.arange(90) // 2
    cohort = cohort.without_labels(cohort.patients[:30:2])
    group_sets, fit, inspect = [], CMGL.fit, CMGL.inspect

    def record_groups(method):
        def wrapper(model, subset, **options):
            group_sets.append(set(subset.clinical["group"]))
            return method(model, subset, **options)

        return wrapper

    monkeypatch.setattr(CMGL, "fit", record_groups(fit))
    monkeypatch.setattr(CMGL, "inspect", record_groups(inspect))
    fit(CMGL(panel=5), cohort)
    assert len(group_sets) == 10
    assert all(a.isdisjoint(b) for a, b in zip(group_sets[::2], group_sets[1::2], strict=True))


@pytest.mark.parametrize(
    "recipe",
    [
        pytest.param(replace(PAPER.capped(30), ks=(7,)), marks=pytest.mark.slow),
        "portable",
        replace(PLUS, omics=("mirna",)),
    ],
)
def test_panel_works_with_each_recipe(recipe, parts, tmp_path):
    training, test = parts
    CMGL(recipe, panel=12).fit(training).save(tmp_path / "model.cmgl")
    model = CMGL.load(tmp_path / "model.cmgl")
    assert count_features(model) == 12
    assert set(model.features_) <= set(getattr(recipe, "omics", None) or training.omics)
    panel_only = Cohort(get_panel_tables(model, test))
    pd.testing.assert_frame_equal(model.calls(panel_only), model.calls(test))
    assert model.score(test) > 0.8


def test_infeasible_panel_is_rejected(parts):
    training = parts[0]
    with pytest.raises(ValueError, match="has 150 features"):
        CMGL(panel=151).fit(training)
    with pytest.raises(ValueError, match="panel=0"):
        CMGL(panel=0).fit(training)
    with pytest.raises(ValueError, match="only the order"):
        CMGL("portable", panel=1).fit(training)
    with pytest.raises(ValueError, match="three measured patients"):
        CMGL(panel=2).fit(simulate_cohort(4, n_classes=2))


def test_selection_memory_is_bounded_by_table_size():
    cohort = simulate_cohort(60, {"methylation": 60_000}, signal=1)
    tracemalloc.start()
    panel.rank_features(cohort, 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * cohort.omics["methylation"].to_numpy().nbytes


@pytest.mark.slow
def test_forward_selection_outperforms_top_f_scores():
    top = replace(PLUS, preprocessing=replace(PLUS.preprocessing, top_features=20))
    methods = {"panel": CMGL(panel=20), "top": CMGL(top)}
    scores = cross_validate(load_cohort("tcga-brca").only("mrna"), methods, 3, seed=1, n_jobs=1)
    means = scores.groupby("method")["macro_f1"].mean()
    assert means["panel"] > max(0.74, means["top"] + 0.03)
