"""Preprocessing of one omic. Everything is fitted on training patients alone."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, PositiveInt
from scipy.stats import rankdata
from sklearn.impute import KNNImputer

from cmgl_utils.data.options import Options
from cmgl_utils.data.units import is_count_data
from cmgl_utils.exceptions import ParameterError


@dataclass(frozen=True)
class Preprocessing(Options):
    """The steps, in the order in which they are applied.

    Attributes:
        log: take log2(1 + x) after normalising sequencing depth; `"auto"` does so for counts.
        quantile: quantile-normalise every profile to the training patients' mean distribution.
        top_variance: keep this many of the most variable features.
        impute: fill a missing value with the training mean, or that of 5 nearest patients.
        top_features: keep this many features with the largest ANOVA F.
        clip: winsorise when fitting, and cap z-scores at this many standard deviations.
        unit_range: min-max scale each feature to [0, 1] instead of returning z-scores.
            `"unless already"` leaves an omic whose values are all in [0, 1] unchanged.
        standardise: without it, values keep their units.
    """

    log: bool | Literal["auto"] = "auto"
    quantile: bool = False
    top_variance: PositiveInt | None = None
    impute: Literal["mean", "knn"] = "mean"
    top_features: PositiveInt | None = None
    clip: PositiveFloat | None = None
    unit_range: bool | Literal["unless already"] = False
    standardise: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.standardise and (self.clip or self.unit_range or self.impute == "knn"):
            raise ParameterError("clip, unit_range and impute='knn' need standardise=True.")


def _make_empty_array() -> np.ndarray:
    return np.empty(0, np.float32)


@dataclass
class Scaler:
    """Fitted preprocessing. The array of a disabled step is empty.

    Attributes:
        steps: the options.
        mean_log_counts: each feature's mean log count, the reference for sequencing depth.
        quantiles: the target distribution of quantile normalisation.
        feature_ranks: the rank of each feature's mean, from 0 to 1.
        donor_profiles: the standardised training profiles, for nearest-neighbour imputation.
        feature_indices: the indices of the selected features.
        mean: each feature's mean.
        scale: each feature's standard deviation; 0 for a constant feature.
        unit_range_bounds: the z-scores that `unit_range` maps to 0 and to 1.
        profile_limits: the lower and upper bounds (rows) on a profile's median z-score and spread.
        observed_fraction: the 10th percentile of the fraction of features observed in a profile.
    """

    steps: Preprocessing
    mean_log_counts: np.ndarray = field(default_factory=_make_empty_array)
    quantiles: np.ndarray = field(default_factory=_make_empty_array)
    feature_ranks: np.ndarray = field(default_factory=_make_empty_array)
    donor_profiles: np.ndarray = field(default_factory=_make_empty_array)
    feature_indices: np.ndarray = field(default_factory=_make_empty_array)
    mean: np.ndarray = field(default_factory=_make_empty_array)
    scale: np.ndarray = field(default_factory=_make_empty_array)
    unit_range_bounds: np.ndarray = field(default_factory=_make_empty_array)
    profile_limits: np.ndarray = field(default_factory=_make_empty_array)
    observed_fraction: np.ndarray = field(default_factory=_make_empty_array)

    def fit(
        self, values: np.ndarray, score_features: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> Self:
        """Fit the steps to `values`. `score_features` ranks its columns for `top_features`."""
        steps = self.steps
        if is_count_data(values) if steps.log == "auto" else steps.log:
            self.mean_log_counts = _compute_column_means(np.log2(1 + values.clip(0)))
        if steps.quantile:
            logs = self._log_counts(values)
            means = _compute_column_means(logs)
            self.quantiles = np.sort(np.where(np.isnan(logs), means, logs), axis=1).mean(axis=0)
            self.feature_ranks = (rankdata(means) - 1) / max(1, len(means) - 1)
        values = self.normalise_values(values)
        self.mean, self.scale = _estimate_location_and_scale(values, robust=steps.clip is not None)
        self.profile_limits = self.compute_profile_limits(values)
        observed_fractions = (np.isfinite(values) | (self.scale == 0)).mean(axis=1)
        self.observed_fraction = np.quantile(observed_fractions, [0.1])
        self.feature_indices = np.sort(np.argsort(-self.scale, kind="stable")[: steps.top_variance])
        if steps.top_features and score_features:
            scores = score_features(
                np.nan_to_num(self._standardise_values(values)[:, self.feature_indices])
            )
            self.feature_indices = np.sort(
                self.feature_indices[np.argsort(-scores, kind="stable")[: steps.top_features]]
            )
        if steps.impute == "knn":
            self.donor_profiles = self._standardise_values(values)[:, self.feature_indices]
        if steps.unit_range == "unless already" and not ((values < 0) | (values > 1)).any():
            z = np.stack([-self.mean, 1 - self.mean]) / np.where(self.scale > 0, self.scale, 1)
            self.unit_range_bounds = z[:, self.feature_indices]
        elif steps.unit_range:
            z = np.nan_to_num(self._standardise_values(values)[:, self.feature_indices])
            self.unit_range_bounds = np.stack([z.min(axis=0), z.max(axis=0)])
        return self

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Return the selected columns of `values`, standardised and imputed."""
        values = self.normalise_values(values)
        if not self.steps.standardise:
            return np.where(np.isnan(values), self.mean, values)[:, self.feature_indices]
        z = self._standardise_values(values)
        z = z if len(self.feature_indices) == z.shape[1] else z[:, self.feature_indices]
        if self.donor_profiles.size and np.isnan(z).any():
            z = (
                KNNImputer(n_neighbors=5, keep_empty_features=True)
                .fit(self.donor_profiles)
                .transform(z)
            )
        z[np.isnan(z)] = 0
        return self._scale_to_unit_range(z)

    def get_mean_profile(self) -> np.ndarray:
        """Return the transform of the training mean."""
        if not self.steps.standardise:
            return self.mean[self.feature_indices]
        return self._scale_to_unit_range(np.zeros(len(self.feature_indices), np.float32))

    def normalise_values(self, values: np.ndarray) -> np.ndarray:
        """Return `values` after the log and quantile steps, the scale of `mean` and `scale`."""
        return self._map_to_quantiles(values) if self.quantiles.size else self._log_counts(values)

    def invert_z_scores(self, z: np.ndarray) -> np.ndarray:
        """Return the z-scores `z` of all features in the units of the training data."""
        values = self.mean + self.scale * z
        return np.exp2(values.clip(0)) - 1 if self.mean_log_counts.size else values

    def compute_profile_limits(self, values: np.ndarray) -> np.ndarray:
        """Return the `profile_limits` that accept every row of the normalised `values`."""
        statistics = self._compute_profile_statistics(values)
        low, median, high = np.quantile(statistics, [0, 0.5, 1], axis=0)
        return np.array(
            [
                [min(-2, 2 * low[0]), min(median[1] / 4, low[1] / 1.5)],
                [max(2, 2 * high[0]), max(median[1] * 4, high[1] * 1.5)],
            ]
        )

    def find_off_scale(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the rows of `values` whose statistics are outside `profile_limits`."""
        statistics = self._compute_profile_statistics(self.normalise_values(values))
        if values.shape[1] < 20:  # with so few features, only a large shift is significant
            return np.abs(statistics[:, 0]) > 3 * np.abs(self.profile_limits[:, 0]).max()
        return ((statistics < self.profile_limits[0]) | (statistics > self.profile_limits[1])).any(
            axis=1
        )

    def _compute_profile_statistics(self, values: np.ndarray) -> np.ndarray:
        """Return each row's median z-score and raw spread, over at most 1,000 features."""
        step = slice(None, None, 1 + values.shape[1] // 1000)
        raw, scale = values[:, step], self.scale[step]
        z = (raw - self.mean[step]) / np.where(scale > 0, scale, np.nan)
        deviations = raw - _compute_row_medians(raw)[:, None]
        spread = _compute_row_medians(np.abs(deviations))
        # The median ignores outliers, but is often 0 for calls such as copy number: add a floor.
        return np.column_stack([_compute_row_medians(z), spread + 0.1 * self.scale.mean()])

    def _standardise_values(self, values: np.ndarray) -> np.ndarray:
        z = values - self.mean
        z /= np.where(self.scale > 0, self.scale, np.float32(np.inf))
        return z.clip(-self.steps.clip, self.steps.clip, out=z) if self.steps.clip else z

    def _scale_to_unit_range(self, z: np.ndarray) -> np.ndarray:
        if not self.unit_range_bounds.size:
            return z
        return (z - self.unit_range_bounds[0]) / (
            self.unit_range_bounds[1] - self.unit_range_bounds[0]
        ).clip(1e-6)

    def _log_counts(self, values: np.ndarray) -> np.ndarray:
        """Divide each profile by its median ratio to the training mean, then take logs."""
        if not self.mean_log_counts.size:
            return values
        values = values.clip(0)
        expressed = self.mean_log_counts >= max(3.0, float(np.median(self.mean_log_counts)))
        if expressed.sum() >= 20:
            ratios = np.log2(1 + values[:, expressed]) - self.mean_log_counts[expressed]
            values = values / np.exp2(_compute_row_medians(ratios).clip(-5, 5))[:, None]
        return np.log2(1 + values)

    def _map_to_quantiles(self, values: np.ndarray) -> np.ndarray:
        ranks = rankdata(values, axis=1, nan_policy="omit") - 1
        mask = np.isfinite(values)
        ranks /= np.maximum(1, mask.sum(axis=1, keepdims=True) - 1)
        # Missing features may be the high ones, so use the training ranks of the observed features.
        for row in np.flatnonzero(
            mask.any(axis=1) & ~mask.all(axis=1) & bool(self.feature_ranks.size)
        ):
            levels = np.sort(self.feature_ranks[mask[row]])
            ranks[row] = np.interp(ranks[row], np.linspace(0, 1, len(levels)), levels)
        grid = np.linspace(0, 1, len(self.quantiles))
        return np.interp(ranks, grid, self.quantiles).astype(np.float32)


def standardise_table(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` as capped z-scores. It fits on all rows, so never use it to score a model."""
    values = table.to_numpy()
    z = Scaler(Preprocessing(clip=5.0)).fit(values).transform(values)
    return pd.DataFrame(z, table.index, table.columns)


def compute_f_scores(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the class-balanced ANOVA F of each column of `x` against `y`, up to a constant."""
    members = (y == np.unique(y)[:, None]).astype(x.dtype)
    sizes = members.sum(axis=1)
    means = members @ x / sizes[:, None]
    within = (np.einsum("ij,ij->j", x, x) - sizes @ means**2) / len(x)
    return means.var(axis=0) / (within.clip(0) + 0.01)


def _compute_column_means(values: np.ndarray) -> np.ndarray:
    is_observed = ~np.isnan(values)
    total = np.sum(values, axis=0, where=is_observed, dtype=np.float64)
    return (total / np.maximum(1, is_observed.sum(axis=0))).astype(np.float32)


def _compute_row_medians(values: np.ndarray) -> np.ndarray:
    """Return each row's median, ignoring NaN; 0 for a row with no observed value."""
    ordered = np.sort(values, axis=1)
    counts = np.isfinite(ordered).sum(axis=1)
    rows = np.arange(len(values))
    return np.nan_to_num((ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2)


def _estimate_location_and_scale(values: np.ndarray, robust: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the column means and standard deviations; if `robust`, winsorised at 1% per tail."""
    if robust:
        ordered = np.sort(values.T, axis=1)
        counts = np.isfinite(ordered).sum(axis=1)
        features = np.arange(len(ordered))
        low, high = ordered[features, counts // 100], ordered[features, counts - 1 - counts // 100]
        is_rare = low == high  # winsorising would make a rare mutation constant
        values = values.clip(np.where(is_rare, -np.inf, low), np.where(is_rare, np.inf, high))
    mean = _compute_column_means(values)
    scale = np.sqrt(_compute_column_means(np.square(values - mean)))
    return mean, np.where(scale > 1e-6 * np.abs(mean), scale, 0).astype(np.float32)
