"""The portable model: the stacking and checks of CMGL+, over experts tuned for platform shift."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import normalize

from cmgl_utils.data.inputs import OmicArrays
from cmgl_utils.exceptions import CentredWarning
from cmgl_utils.models.estimator import TrainingData
from cmgl_utils.models.network import NetworkOutput
from cmgl_utils.models.nn.losses import compute_class_weights
from cmgl_utils.models.plus.components import PCABasis
from cmgl_utils.models.plus.experts import OmicExperts, add_pseudo_observations
from cmgl_utils.models.plus.solvers import fit_logistic_regression
from cmgl_utils.models.plus.stacked_network import StackedNetwork
from cmgl_utils.models.plus.stacking import predict_out_of_fold
from cmgl_utils.models.portable.profile_checks import (
    compute_baseline_correlation,
    detect_displacement,
    fit_axis_variances,
    select_limit,
)
from cmgl_utils.models.portable.shift import simulate_platform_shift
from cmgl_utils.models.recipe import PortableRecipe

_MIN_FEATURES = 50
_MAX_CENTRED_RATIO = 0.15  # SD of the feature means / SD of the values, below which data is centred


def _is_centred(x: np.ndarray, means: np.ndarray) -> bool:
    """Return whether the feature `means` are negligible against the standard deviation of `x`."""
    return bool(len(means) >= _MIN_FEATURES and means.std() < _MAX_CENTRED_RATIO * x.std())


class PortableNetwork(StackedNetwork):
    """A stacked network whose features are centred and not standardised.

    A platform shifts every feature's rank by a similar amount, so the features that vary most
    between tumours retain the most signal.
    """

    is_portable = True
    recipe: PortableRecipe
    centre: Tensor  # the mean of every feature of every omic
    baseline_weights: Tensor  # the standard deviation of the same features
    baseline_limits: Tensor  # per omic, on `compute_baseline_correlation`; -inf for no limit
    uses_residual: Tensor  # per omic: 1 if the residual check of CMGL+ applies
    axis_variances: Tensor  # omics × axes, for `detect_displacement`; 0 where it does not apply

    def forward(self, x: list[Tensor], present: Tensor) -> NetworkOutput:
        centred = self.centre_profiles(x)
        output = super().forward(centred, present)
        assert output.novel is not None
        is_outlier = self._compute_baseline_correlations(x) < self.baseline_limits
        omics = zip(centred, self._get_axes(), self.axis_variances, strict=True)
        is_outlier |= torch.stack([detect_displacement(*omic) for omic in omics], 1)
        output.novel |= (is_outlier & output.stage1.usable).any(1)
        return output

    def _detect_novelty(self, residuals: Tensor, usable: Tensor) -> Tensor:
        """Skip the omics with a baseline limit: their residual mostly measures the platform."""
        usable = usable & self.uses_residual.bool()
        return super()._detect_novelty(residuals, usable) & usable.any(1)

    def _compute_baseline_correlations(self, x: list[Tensor]) -> Tensor:
        """Return `compute_baseline_correlation` of each profile in `x`: patients × omics."""
        baselines, weights = self.centre.split(self.dims), self.baseline_weights.split(self.dims)
        omics = zip(x, baselines, weights, self._get_axes(), strict=True)
        return torch.stack([compute_baseline_correlation(*omic) for omic in omics], 1)

    def _get_axes(self) -> list[Tensor]:
        return [view.axes for view in self.stage1.get_omic_views()]

    def _fit_profile_checks(self, data: OmicArrays) -> None:
        deviations = [x[rows].std(axis=0) for x, rows in zip(data.x, data.present.T, strict=True)]
        self.set_buffers(baseline_weights=np.concatenate(deviations))
        x, present = self.to_tensors(data)
        correlations = self._compute_baseline_correlations(x)
        limits = np.full(len(x), -np.inf)
        for omic, feature_count in enumerate(self.dims):
            limit = select_limit(correlations[present[:, omic], omic])
            if limit is not None and feature_count >= _MIN_FEATURES:
                limits[omic] = limit / max(1, self.recipe.shift)
        self.set_buffers(
            baseline_limits=limits, uses_residual=np.isinf(limits) | (self.recipe.shift < 1)
        )
        omics = zip(self.centre_profiles(x), present.T, self._get_axes(), strict=True)
        variances = torch.stack([fit_axis_variances(z[rows], axes) for z, rows, axes in omics])
        tolerance = max(1, self.recipe.shift) ** 2
        self.axis_variances = tolerance * variances * self.baseline_limits.isfinite()[:, None]

    def recompute_logits(
        self, x: list[Tensor], present: Tensor, output: NetworkOutput, rows: np.ndarray
    ) -> Tensor:
        return super().recompute_logits(self.centre_profiles(x), present, output, rows)

    def fit(self, training: TrainingData) -> pd.DataFrame:
        data = training.data
        means = [x[rows].mean(axis=0) for x, rows in zip(data.x, data.present.T, strict=True)]
        self.set_buffers(centre=np.concatenate(means))
        centred = [x.numpy() for x in self.centre_profiles(self.cpu().to_tensors(data)[0])]
        for omic, x, mean in zip(self.omics, centred, means, strict=True):
            if _is_centred(x, mean):
                warnings.warn(
                    f"The training {omic} was centred feature by feature, which erases the order "
                    "that the portable recipe reads. It cannot classify profiles that were not "
                    "centred in the same way: train it on counts, intensities or their logs.",
                    CentredWarning,
                    stacklevel=2,
                )
        history = super().fit(replace(training, data=OmicArrays(centred, data.present), shared={}))
        self._fit_profile_checks(data)
        return history

    def centre_profiles(self, x: list[Tensor]) -> list[Tensor]:
        """Return `x` minus the training means and, if `recipe.fading`, its projection on them."""
        profiles = []
        for omic, means in zip(x, self.centre.split(self.dims), strict=True):
            centred = omic - means
            if self.recipe.fading and len(means) >= _MIN_FEATURES:
                direction = normalize(means - means.mean(), dim=0)
                centred = centred - torch.outer(centred @ direction, direction)
            profiles.append(centred)
        return profiles

    def _simulate_new_profiles(self, training: TrainingData, omic: int) -> np.ndarray | None:
        """Return shifted profiles, or `None` for a centred `omic`, which cannot change platform."""
        if _is_centred(training.data.x[omic], self.centre.split(self.dims)[omic].numpy()):
            return None
        return self._shift_profiles(training, omic)

    def _shift_profiles(self, training: TrainingData, omic: int) -> np.ndarray:
        rows, means = training.data.present[:, omic], self.centre.split(self.dims)[omic].numpy()
        rng = np.random.default_rng([training.seed, omic])
        return simulate_platform_shift(
            training.data.x[omic][rows], means, training.y[rows], self.recipe.shift, rng
        )

    def _fit_experts(
        self, training: TrainingData, omic: int, basis: PCABasis, folds: list[np.ndarray]
    ) -> OmicExperts:
        """Fit a logistic regression per penalty, and score it on shifted out-of-fold profiles."""
        is_observed, n_classes = training.data.present[:, omic], training.n_classes
        penalties, axis_count = self.recipe.penalties, self.recipe.components
        scale = float(np.sqrt(basis.coordinates.var(axis=0).sum())) or 1.0
        axes, points = basis.axes[:, :axis_count] / scale, basis.coordinates[:, :axis_count] / scale
        shifted, y = self._shift_profiles(training, omic) @ axes, training.y[is_observed]

        def fit_experts(rows: np.ndarray) -> np.ndarray:
            x = add_pseudo_observations(points[rows], n_classes)
            labels = np.append(y[rows], range(n_classes))
            sample_weight = compute_class_weights(labels, n_classes)[labels]
            fits = [fit_logistic_regression(x, labels, sample_weight, l2) for l2 in penalties]
            return np.hstack(fits)

        def compute_scores(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return shifted[rows] @ weights[:-1] + weights[-1]

        omic_folds = [fold[is_observed] for fold in folds]
        weights, scores = predict_out_of_fold(fit_experts, compute_scores, omic_folds)
        by_expert = scores.reshape(len(y), len(penalties), n_classes)
        return OmicExperts.from_raw_scores(axes @ weights[:-1], weights[-1], by_expert)
