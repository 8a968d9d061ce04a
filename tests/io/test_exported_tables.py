"""Row numbers, replicates and non-feature columns in tables exported from spreadsheets and R."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from cmgl_utils import Cohort, load_cohort
from cmgl_utils.analysis.markers import select_gene_omic
from cmgl_utils.files import write_table

RNG = np.random.default_rng(0)
IDS = pd.Index([str(n) for n in range(1, 61)])
X = pd.DataFrame(RNG.normal(8, 1, (60, 30)).round(3), IDS).add_prefix("g")
Y = pd.Series(np.repeat(["CMS1", "CMS2"], 30), IDS, name="label")


def format_r_csv(table, column_name):
    shuffled = table.sample(frac=1, random_state=0).rename_axis(column_name).reset_index()
    return shuffled.set_axis(range(1, 61)).to_csv()


@pytest.mark.parametrize("column_name", ["ID", "pid", "code", "Probe Nr"])
def test_numeric_ids_are_preferred_to_row_numbers(column_name, tmp_path):
    (tmp_path / "mrna.csv").write_text(format_r_csv(X, column_name))
    (tmp_path / "labels.csv").write_text(format_r_csv(Y[::-1], column_name))
    cohort = load_cohort(tmp_path)
    np.testing.assert_allclose(cohort.omics["mrna"].loc[IDS], X, atol=1e-4)
    assert cohort.labels[IDS].tolist() == Y.tolist()


@pytest.mark.parametrize("column_name", ["person_id", "USUBJID", "group_id", "whose"])
def test_group_column_is_detected_by_name_or_values(column_name):
    clinical = pd.DataFrame({column_name: [f"d{n // 3}" for n in range(60)]}, IDS)
    assert Cohort({"m": X}, Y, clinical).clinical["group"].nunique() == 20


def test_covariates_are_not_group_columns():
    clinical = pd.DataFrame({"bmi": RNG.integers(20, 45, 60), "cluster": np.arange(60) // 15}, IDS)
    assert "group" not in Cohort({"m": X}, Y, clinical).clinical


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("S.No", np.arange(1, 61)),
        ("cluster", np.arange(60) // 15),
        ("futime", RNG.uniform(0, 9, 60)),
        ("Age (years)", RNG.integers(30, 80, 60)),
        ("Batch_ID", np.arange(60) % 4),
    ],
)
def test_metadata_column_is_removed_from_omic(name, values):
    assert list(Cohort({"m": X.assign(**{name: values})}, Y).omics["m"]) == list(X)


def test_ranks_and_integer_features_are_retained():
    for table in (X.rank(method="first"), X.assign(copies=RNG.integers(0, 5, 60))):
        assert Cohort({"m": table}, Y).omics["m"].shape == table.shape


def test_one_hot_labels_are_removed_from_binary_omic():
    mutations = (X > 9).astype(int)
    table = mutations.join(pd.get_dummies(Y, dtype=int))
    assert list(Cohort({"m": table}, Y).omics["m"]) == list(X)


def test_all_zero_row_is_missing_except_in_cnv():
    is_observed = np.arange(60)[:, None] % 2
    cohort = Cohort({"protein": X * is_observed, "cnv": (X - 7).round() * is_observed})
    assert cohort.presence.sum().to_dict() == {"protein": 30, "cnv": 60}


def test_statistic_columns_are_not_samples(tmp_path):
    table = X.add_prefix("S", axis=0).T.rename_axis("ID_REF")
    table = table.join((table / 10).add_suffix(".Detection Pval")).assign(mean_A=8, hg19_pos=5)
    table.to_csv(tmp_path / "array.csv")
    assert len(load_cohort(tmp_path)) == 60


def test_zipped_directory_of_one_table_uses_table_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "new.zip", "w") as archive:
        archive.writestr("new/mrna.csv", X.rename_axis("patient").to_csv())
    assert list(load_cohort(tmp_path / "new.zip").omics) == ["mrna"]


@pytest.mark.parametrize("marker", ["—", "n.d.", "Undetermined"])
def test_missing_value_markers_are_not_classes(marker):
    assert Cohort({"m": X}, Y.mask(IDS == "1", marker)).classes == ["CMS1", "CMS2"]


def test_single_negative_time_is_missing():
    clinical = pd.DataFrame({"OS.time": range(-1, 599, 10), "OS": ["Y", "N"] * 30}, IDS)
    counts = Cohort({"m": X}, clinical=clinical).clinical.agg(["count", "sum"])
    assert (counts.loc["count", "os_time"], counts.loc["sum", "os_event"]) == (59, 30)


def test_select_gene_omic_prefers_mrna_without_gene_symbols():
    assert select_gene_omic(Cohort({"mirna": X, "mrna": X.iloc[:, :9], "protein": X})) == "mrna"


@pytest.mark.parametrize("transposed", [False, True], ids=["rows", "columns"])
@pytest.mark.parametrize("classes", [("+", "-"), ("=high", "-/-"), ("-1", "'+1")])
def test_write_table_round_trips_formula_prefixes(transposed, classes, tmp_path):
    special_names = ["=1+1", "+P", "-7", "@x", "'=1+1", "'tis", "5'-UTR"]
    ids, names = (
        pd.Index([*special_names, *IDS[7:]], name="patient"),
        [*special_names, *X.columns[7:]],
    )
    table = pd.DataFrame(X.to_numpy(), ids, pd.Index([f"{n}g" for n in names], name="feature"))
    labels = pd.DataFrame({"label": np.repeat(classes, 30), "+site": "@home"}, ids)
    write_table(table.T if transposed else table, tmp_path / "mrna.csv")
    write_table(labels, tmp_path / "labels.csv")
    table.iloc[:4].to_csv(tmp_path / "unescaped.csv")
    cohort = load_cohort(tmp_path)
    assert set(cohort.patients) == set(ids)
    np.testing.assert_allclose(cohort.omics["mrna"].loc[ids, table.columns], table, atol=1e-4)
    assert cohort.labels[ids].tolist() == labels["label"].tolist()
    assert set(cohort.clinical["+site"]) == {"@home"}


def test_ambiguous_thousands_separator_in_omic_raises(tmp_path):
    path, header = tmp_path / "mrna.tsv", "gene\tP1\tP2\tP3\nTP53\t16.392\t1.993\t24.150\n"
    path.write_text(header + "ESR1\t18.968\t653\t7.385\n")
    with pytest.raises(ValueError, match=r"'16\.392' could be a decimal or a number of thousands"):
        load_cohort(path)
    for cell in ("0", "7", "0.653", "653.5"):
        path.write_text(header + f"ESR1\t18.968\t{cell}\t7.385\n")
        assert load_cohort(path).omics["mrna"].loc["P1", "TP53"] == pytest.approx(16.392)


def test_ambiguous_thousands_separator_in_times_raises():
    def parse_times(*cells):
        clinical = pd.DataFrame({"os_time": cells, "os_event": "1"}, IDS[:3])
        return Cohort({"m": X[:3]}, clinical=clinical).clinical["os_time"].tolist()

    with pytest.raises(ValueError, match=r"os_time.*'3\.043' could be a decimal"):
        parse_times("410", "3.043", "2.075")
    assert parse_times("4", "3.043", "2.075") == [4, 3.043, 2.075]
    assert parse_times("410", "3.0430", "2.0750") == [410, 3.043, 2.075]


def test_labels_are_unicode_normalised():
    labels = pd.Series(["s\u00e9reux", "se\u0301reux", "clair"] * 20, IDS)
    assert Cohort({"m": X}, labels).classes == ["clair", "s\u00e9reux"]
