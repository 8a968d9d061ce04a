"""Detection of sample swaps: omics of one patient that come from different tumours.

Two omics of one tumour have common factors, such as subtype, purity and immune infiltration.
Canonical correlation analysis estimates these. The canonical variates of one patient's two profiles
are aligned, and those of two patients are not.
"""

from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn

from cmgl_utils.models.nn.buffers import BufferModule
from cmgl_utils.models.plus.components import Components

_MIN_PATIENTS = 30  # with both omics; with fewer, the ratio of the pair is 0
_FALSE_POSITIVE_RATE = 0.01
_MIN_LOG_RATIO = 2.0  # a log-likelihood ratio: odds of about 7 to 1
_MAX_LOG_RATIO = 5.0  # odds of 150 to 1, beyond which a training patient is taken as a true swap


def compute_alignment(first: Tensor, second: Tensor) -> Tensor:
    """Return the Fisher transform of the cosine similarity of the rows of `first` and `second`."""
    return nn.functional.cosine_similarity(first, second).clamp(-0.999, 0.999).atanh()


def fit_canonical_axes(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the canonical axes of components `first` and `second`, times squared correlations."""
    scales = [np.sqrt(np.square(part).mean(axis=0)) for part in (first, second)]
    scales = [scale + 0.01 * scale.max() + 1e-9 for scale in scales]
    products = (first / scales[0]).T @ (second / scales[1]) / len(first)
    left, correlations, right = np.linalg.svd(products, full_matrices=False)
    weights = correlations**2
    return left * weights / scales[0][:, None], right.T * weights / scales[1][:, None]


class OmicPair(BufferModule):
    """The log-likelihood ratio that two profiles come from one tumour, and not from two."""

    first_axes: Tensor
    second_axes: Tensor
    slope_and_midpoint: Tensor  # of that ratio, as a linear function of the alignment

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        """Return each patient's ratio from the components `first` and `second`."""
        alignment = compute_alignment(first @ self.first_axes, second @ self.second_axes)
        return self.slope_and_midpoint[0] * (alignment - self.slope_and_midpoint[1])

    def fit(
        self, a: Components, b: Components, has_both: np.ndarray, folds: list[np.ndarray]
    ) -> Tensor:
        """Fit the canonical axes, and the linear map from alignment to log-likelihood ratio.

        Args:
            a: the components of the first omic.
            b: the components of the second omic.
            has_both: a mask of the patients for whom both omics are usable.
            folds: the holdout mask of each inner fold.

        Returns:
            Each patient's out-of-fold ratio.
        """
        if has_both.sum() < _MIN_PATIENTS:
            shapes = [(omic.in_sample.shape[1], 1) for omic in (a, b)]
            self.set_buffers(
                first_axes=np.zeros(shapes[0]),
                second_axes=np.zeros(shapes[1]),
                slope_and_midpoint=[0, 0],
            )
            return torch.zeros(len(has_both))
        alignment, mismatched = torch.zeros(len(has_both)), []
        for fold, first, second in zip(folds, a.by_fold, b.by_fold, strict=True):
            if (train_rows := has_both & ~fold).any() and (rows := has_both & fold).any():
                left, right = fit_canonical_axes(first[train_rows], second[train_rows])
                a_variates = torch.from_numpy(a.out_of_fold[rows] @ left)
                b_variates = torch.from_numpy(b.out_of_fold[rows] @ right)
                alignment[rows] = compute_alignment(a_variates, b_variates)
                permuted = b_variates.roll(max(1, len(b_variates) // 2), 0)
                mismatched.append(compute_alignment(a_variates, permuted))
        matched, swapped = alignment[has_both], torch.cat(mismatched or [alignment[has_both]])
        variance = (matched.var() + swapped.var()) / 2 + 1e-4
        slope = (matched.mean() - swapped.mean()).clamp_min(0) / variance
        left, right = fit_canonical_axes(a.in_sample[has_both], b.in_sample[has_both])
        midpoint = (matched.mean() + swapped.mean()) / 2
        self.set_buffers(first_axes=left, second_axes=right, slope_and_midpoint=[slope, midpoint])
        return self.slope_and_midpoint[0] * (alignment - self.slope_and_midpoint[1])


class SampleSwapDetector(BufferModule):
    """Flags omics with low support: the sum of their ratios with the patient's other omics."""

    limit: Tensor

    def __init__(self, n_omics: int) -> None:
        super().__init__()
        self.omic_indices = list(combinations(range(n_omics), 2))
        self.pairs = nn.ModuleList(OmicPair() for _ in self.omic_indices)

    def forward(self, components: list[Tensor], usable: Tensor) -> tuple[Tensor, Tensor]:
        """Check each patient's omics for agreement.

        Args:
            components: the principal components of each omic.
            usable: patients × omics, true for the profiles to compare.

        Returns:
            A mask of the patients whose omics disagree, and a patients × omics mask of the omics
            that the others outvote.
        """
        pairs = zip(self.pairs, self.omic_indices, strict=True)
        ratios = [pair(components[a], components[b]) for pair, (a, b) in pairs]
        support = self._compute_support(ratios, usable)
        min_support, omic = support.min(1, keepdim=True)
        disagree = min_support < self.limit
        # With two omics the minimum is not unique, since both have the same ratio as support.
        is_unique = (support < min_support + _MIN_LOG_RATIO).sum(1, keepdim=True) == 1
        outvoted = torch.zeros_like(usable).scatter(1, omic, disagree & is_unique)
        return disagree.squeeze(1), outvoted

    def fit(self, components: list[Components], usable: Tensor, folds: list[np.ndarray]) -> Tensor:
        """Fit to the `usable` rows of `components`, and return their flags out of `folds`."""
        ratios = []
        for pair, (a, b) in zip(self.pairs, self.omic_indices, strict=True):
            assert isinstance(pair, OmicPair)
            has_both = (usable[:, a] & usable[:, b]).numpy()
            ratios.append(pair.fit(components[a], components[b], has_both, folds))
        min_support = self._compute_support(ratios, usable).amin(1).clamp_max(0)
        quantile = min_support.quantile(_FALSE_POSITIVE_RATE, interpolation="lower")
        self.limit = quantile.clamp(-_MAX_LOG_RATIO, -_MIN_LOG_RATIO)
        return min_support < self.limit

    def _compute_support(self, ratios: list[Tensor], usable: Tensor) -> Tensor:
        support = torch.zeros(usable.shape, device=usable.device)
        for (a, b), ratio in zip(self.omic_indices, ratios, strict=True):
            support[:, [a, b]] += (ratio * (usable[:, a] & usable[:, b])).unsqueeze(1)
        return support.masked_fill(~usable, torch.inf)
