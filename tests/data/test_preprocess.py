import numpy as np
import pytest
from sklearn.feature_selection import f_classif
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from cmgl_utils import load_cohort
from cmgl_utils.data.preprocess import Preprocessing, Scaler, compute_f_scores

RNG = np.random.default_rng(0)
TRAIN, NEW = RNG.normal(5, 2, (2, 120, 30)).astype(np.float32)


@pytest.mark.parametrize(
    ("unit_range", "reference"), [(False, StandardScaler), (True, MinMaxScaler)]
)
def test_scaling_uses_training_statistics_only(unit_range, reference):
    actual = Scaler(Preprocessing(unit_range=unit_range)).fit(TRAIN).transform(NEW + 3)
    np.testing.assert_allclose(actual, reference().fit(TRAIN).transform(NEW + 3), atol=1e-4)


def test_sequencing_depth_is_normalised():
    counts = 2 ** RNG.normal(12, 1, (40, 100)).astype(np.float32)
    scaler = Scaler(Preprocessing()).fit(counts)
    np.testing.assert_allclose(scaler.transform(4 * counts), scaler.transform(counts), atol=0.01)


def test_quantile_normalisation_maps_ranks_to_training_means():
    scaler = Scaler(Preprocessing(quantile=True)).fit(np.float32([[5, 2, 3], [4, 1, 7]]))
    assert scaler.normalise_values(np.float32([[30, 10, 20]])).tolist() == [[6, 1.5, 3.5]]


def test_variance_filter_precedes_top_features():
    y, values = np.arange(120) % 2, TRAIN.copy()
    values[:, [3, 7, 9]] *= 10
    values[:, 7] += 30 * y
    assert Scaler(Preprocessing(top_variance=3)).fit(values).feature_indices.tolist() == [3, 7, 9]
    scaler = Scaler(Preprocessing(top_variance=3, top_features=1))
    assert scaler.fit(values, lambda z: compute_f_scores(z, y)).feature_indices.tolist() == [7]


def test_f_scores_are_proportional_to_anova_for_balanced_classes():
    y = np.arange(120) % 3
    ratio = compute_f_scores(TRAIN.astype(float), y) / f_classif(TRAIN.astype(float), y)[0]
    np.testing.assert_allclose(ratio, 2 / 117, rtol=0.01)


def test_imputation_uses_five_neighbours_or_training_mean():
    train = np.float32([[x, x**2] for x in range(20)])
    new = np.float32([[10, np.nan]])
    for impute, expected in (("knn", 102), ("mean", 123.5)):
        scaler = Scaler(Preprocessing(log=False, impute=impute)).fit(train)
        assert scaler.invert_z_scores(scaler.transform(new))[0, 1] == pytest.approx(
            expected, rel=1e-4
        )


def test_clip_is_robust_to_outlier_and_preserves_rare_mutation():
    values = TRAIN - 5
    values[0, 0], values[:, 1] = 36_893, np.arange(120) == 0
    z = Scaler(Preprocessing(clip=5.0)).fit(values).transform(values)
    assert z[1:, 0].std() == pytest.approx(1, abs=0.1)
    assert z[0, 0] == z[0, 1] == 5


@pytest.mark.parametrize("name", ["tcga-brca", "tcga-acc"])
def test_find_off_scale_flags_no_real_patient(name):
    rng = np.random.default_rng(0)
    for table in load_cohort(name).omics.values():
        for clip in (None, 5.0) * 3:
            values = rng.permutation(table.to_numpy())
            scaler = Scaler(Preprocessing(clip=clip)).fit(values[: len(values) // 2])
            assert not scaler.find_off_scale(values).any()
