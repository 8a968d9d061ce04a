"""Per-class feature means and variances, from which `harmonise` estimates class proportions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cmgl_utils.data.cohort import Cohort
from cmgl_utils.data.inputs import InputPipeline, OmicArrays
from cmgl_utils.data.preprocess import Preprocessing, Scaler

_MIN_PATIENTS = 5  # a stored mean of fewer profiles would nearly disclose each one


@dataclass
class ClassStatistics:
    """The class proportions, and the class-conditional moments of the z-scores.

    Attributes:
        proportions: the proportion of each class in training.
        means: for each omic, classes × all of its features.
        variances: the within-class variances, in the layout of `means`.
    """

    proportions: np.ndarray
    means: list[np.ndarray]
    variances: list[np.ndarray]

    @classmethod
    def fit(cls, inputs: InputPipeline, data: OmicArrays, y: np.ndarray) -> Self:
        """Compute the statistics of the training patients.

        A class with under `_MIN_PATIENTS` profiles, or a feature that preprocessing dropped, gets
        mean 0 and variance 1.

        Args:
            inputs: the fitted preprocessing.
            data: the training patients, transformed by `inputs`.
            y: their class indices.

        Returns:
            The fitted statistics.
        """
        means, variances = [], []
        for scaler, x, present in zip(inputs.scalers.values(), data.x, data.present.T, strict=True):
            z = as_z_scores(scaler, x)
            members = ((y == np.arange(y.max() + 1)[:, None]) & present).astype(np.float32)
            is_large = members.sum(axis=1) >= _MIN_PATIENTS
            weights = members[is_large] / members[is_large].sum(axis=1, keepdims=True)
            means.append(np.zeros((len(members), len(scaler.mean)), np.float32))
            variances.append(np.ones_like(means[-1]))
            index, mean = np.ix_(is_large, scaler.feature_indices), weights @ z
            means[-1][index], variances[-1][index] = mean, (weights @ z**2 - mean**2).clip(0)
        return cls(np.bincount(y) / len(y), means, variances)

    def compute_moments(self, index: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's mean and SD in omic `index`, at class proportions `weights`."""
        mean = weights @ self.means[index]
        variance = weights @ (self.variances[index] + self.means[index] ** 2) - mean**2
        return mean, np.sqrt(variance.clip(1e-4))


def summarise_cohort(
    cohort: Cohort,
) -> tuple[InputPipeline, OmicArrays, np.ndarray, ClassStatistics]:
    """Standardise a cohort's labelled patients, and compute their class statistics.

    Args:
        cohort: with fewer than two classes, all of its patients count as one class.

    Returns:
        The fitted preprocessing, the z-scores, the class indices and the class statistics.
    """
    y = np.zeros(len(cohort), int)
    if len(cohort.classes) > 1:
        cohort, labels = cohort.labelled()
        y = np.unique(labels.to_numpy(), return_inverse=True)[1]
    inputs = InputPipeline.fit(cohort, Preprocessing(clip=5.0))
    data = inputs.transform(cohort)
    return inputs, data, y, ClassStatistics.fit(inputs, data, y)


def as_z_scores(scaler: Scaler, x: np.ndarray) -> np.ndarray:
    """Return the output `x` of `scaler` as z-scores, whichever scaling `scaler` applied."""
    if not scaler.steps.standardise:
        scale = scaler.scale[scaler.feature_indices]
        return (x - scaler.get_mean_profile()) / np.where(scale > 0, scale, np.float32(np.inf))
    return (
        x * np.ptp(scaler.unit_range_bounds, axis=0) + scaler.unit_range_bounds[0]
        if scaler.unit_range_bounds.size
        else x
    )
