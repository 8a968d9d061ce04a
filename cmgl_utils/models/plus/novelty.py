"""Out-of-distribution detection from the PCA residual.

The leading principal axes of an omic explain the variation among the training tumours. A new tumour
type, or another platform, adds variation that they do not explain.
"""

import numpy as np
import torch
from torch import Tensor

from cmgl_utils.models.nn.buffers import BufferModule
from cmgl_utils.models.plus.typicality import FEATURES_PER_AXIS

_MAX_AXES = 5  # more axes would also explain part of the novel variation
_RESIDUAL_FLOOR = 0.01  # per feature, so that a profile at the training mean has a finite logarithm
_MIN_RESIDUAL_SD = 0.05
FALSE_POSITIVE_RATE = 0.045  # of all the checks together, on in-distribution patients
_DEFAULT_Z_LIMIT = 3.0  # the threshold if there are too few patients for a quantile


def compute_residual(components: Tensor, squared_norms: Tensor, n_features: int) -> Tensor:
    """Return the log of each profile's squared residual from the leading axes.

    Args:
        components: patients × principal components.
        squared_norms: the squared norm of each profile.
        n_features: the omic's feature count, which limits the number of axes.
    """
    explained = components[:, : min(_MAX_AXES, n_features // FEATURES_PER_AXIS)].square().sum(1)
    return ((squared_norms - explained).clamp_min(0) + _RESIDUAL_FLOOR * n_features).log()


class NoveltyDetector(BufferModule):
    """Combines the z-scores of the omics' residuals, weighted by each omic's mean confidence."""

    centre: Tensor
    residual_sd: Tensor
    omic_weights: Tensor
    correlation: Tensor  # between the omics' z-scores
    limit: Tensor

    def forward(self, residuals: Tensor, usable: Tensor) -> Tensor:
        """Return a z-score per patient from the `usable` entries of `residuals`."""
        weights = self.omic_weights * usable
        variance = (weights @ self.correlation * weights).sum(1)
        total = (weights * (residuals - self.centre) / self.residual_sd).sum(1)
        return total / variance.clamp_min(1e-12).sqrt()

    def fit(
        self, residuals: Tensor, usable: Tensor, omic_weights: Tensor, is_flagged: Tensor
    ) -> None:
        """Fit the standardisation of the residuals, and the threshold.

        Args:
            residuals: patients × omics, out of fold.
            usable: patients × omics, true where the residual is valid.
            omic_weights: the weight of each omic.
            is_flagged: the patients flagged by other checks, who count towards
                `FALSE_POSITIVE_RATE`.
        """
        observed = np.ma.masked_array(residuals.numpy(), ~usable.numpy())
        centre = np.ma.median(observed, axis=0).filled(0)
        residual_sd = observed.std(axis=0).filled(1).clip(_MIN_RESIDUAL_SD)
        z = ((observed - centre) / residual_sd).filled(0)
        pair_counts = usable.T.float() @ usable.float()
        correlation = (z.T @ z / pair_counts.numpy().clip(1)).clip(0, 1)
        np.fill_diagonal(correlation, 1)
        self.set_buffers(
            centre=centre,
            residual_sd=residual_sd,
            omic_weights=omic_weights.numpy(),
            correlation=correlation,
        )

        is_checked = usable.any(1) | is_flagged
        sorted_z = self(residuals, usable)[is_checked & ~is_flagged].sort(descending=True).values
        max_flags = int(FALSE_POSITIVE_RATE * (is_checked.sum() + 1))
        if not max_flags:
            self.limit = torch.cat([sorted_z, torch.tensor([_DEFAULT_Z_LIMIT])]).max()
        else:
            # Many flags of the other checks are true positives, so they use at most half.
            remaining = max(1, max_flags - int(is_flagged.sum()), max_flags // 2)
            self.limit = sorted_z[min(remaining, len(sorted_z)) - 1]
