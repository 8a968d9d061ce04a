"""Labels and outcomes are removed from an omic, and features that resemble them are retained."""

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import Cohort

IDS = [f"P{n}" for n in range(60)]
CODES = pd.Series(np.arange(60) % 3, IDS)
LABELS = CODES.map(dict(enumerate("ABC")))
NOISE = np.random.default_rng(0).normal(size=(60, 40))
MRNA = pd.DataFrame(NOISE, IDS).add_prefix("g")
MUTATIONS = (MRNA > 1).astype(int)
COUNTS = (2 ** (MRNA + 8)).round()


def get_feature_names(table, labels=LABELS):
    return list(Cohort({"m": table}, labels).omics["m"])


@pytest.mark.parametrize("table", [MRNA, MUTATIONS, COUNTS], ids=["logs", "calls", "counts"])
@pytest.mark.parametrize(
    "columns",
    [
        {"Label": LABELS},
        {"anything": CODES * 10 - 2.5},
        {"x1": CODES.mask(np.arange(60) < 9)},
        {"is_b": CODES == 1},
        {"TYPE": CODES},
        dict(pd.get_dummies(LABELS)),
        {"OS": CODES[::-1].to_numpy() % 2, "OS.time": range(60), "age": range(20, 80)},
        {"EFS": np.arange(60) % 2, "EFS_time": range(60), "days_to_death": range(60)},
        {"__no_feature": 9e5, "N_unmapped": 8e5},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_non_measurement_columns_are_removed(table, columns):
    assert get_feature_names(table.assign(**columns)) == list(table)


def test_label_copy_with_few_mismatches_is_removed():
    assert get_feature_names(MRNA.assign(old=CODES.mask(np.arange(60) < 2, 2))) == list(MRNA)


@pytest.mark.parametrize(
    "table",
    [
        MUTATIONS.assign(IDH1=(CODES == 0) * 1, EFS=MUTATIONS["g0"]),
        MUTATIONS.assign(g99=(CODES == 0) * 1),
        MRNA.round().assign(**{"1p": -1 * (CODES == 0)}),
        MRNA.assign(AGE=NOISE[:, 0], TYPE=NOISE[:, 1], OS9=NOISE[:, 2], EFS=NOISE[:, 3]),
        MRNA.assign(marker=CODES + NOISE[:, 0] / 100, flat=1, absent=np.nan),
        (CODES == 0).to_frame("IDH1"),
    ],
)
def test_real_features_are_retained(table):
    assert get_feature_names(table) == list(table)


def test_chance_matches_in_small_cohort_are_retained():
    values = np.random.default_rng(0).integers(0, 2, (8, 2000))
    calls = pd.DataFrame(values, IDS[:8]).add_prefix("g")
    assert get_feature_names(calls, CODES[:8].index.to_series().isin(IDS[:4])) == list(calls)


def test_label_and_outcome_tables_are_not_omics():
    survival = pd.DataFrame({"OS": CODES % 2, "OS.time": range(0, 600, 10), "weight": NOISE[:, 0]})
    omics = {"m": MRNA, "onehot": pd.get_dummies(CODES), "y": CODES.to_frame(), "x": survival}
    cohort = Cohort(omics, LABELS)
    assert list(cohort.omics) == ["m"]
    assert cohort.clinical["os_time"].tolist() == list(range(0, 600, 10))
