"""Stage 1 of CMGL+: stack the omics' linear evidence, and report each omic's contribution."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from cmgl_utils.data.missingness import compute_missingness_offsets
from cmgl_utils.data.outcomes import CLASSIFICATION
from cmgl_utils.models.nn.buffers import BufferModule
from cmgl_utils.models.nn.losses import compute_class_weights
from cmgl_utils.models.plus import typicality
from cmgl_utils.models.plus.experts import OmicExperts
from cmgl_utils.models.plus.stacking import (
    combine_experts,
    compute_omic_weights,
    fit_stacking_weights,
)
from cmgl_utils.models.recipe import Pooled
from cmgl_utils.models.stage1_output import Stage1Output


@dataclass
class PooledOutput(Stage1Output):
    """The Stage 1 output of CMGL+."""

    trust: Tensor  # patients × omics, from 0 to 1
    ratios: Tensor  # patients × omics × classes: the log-likelihood ratios
    prior: Tensor  # patients × classes: the pooled logits, for Stage 2 to correct
    mean_trust: Tensor  # patients: the weighted mean trust, which is 1 with all omics trusted


class OmicView(BufferModule):
    """One omic's experts, and the principal axes that its checks use."""

    weights: Tensor
    offsets: Tensor
    axes: Tensor
    rms_norm: Tensor  # of the training profiles
    trust_curve: Tensor  # see `fit_trust_curve`


class PooledEvidence(BufferModule):
    """Sums the omics' log-likelihood ratios, each discounted for redundancy with the others."""

    mixing: Tensor  # omics × experts, non-negative
    bias: Tensor  # omics × classes
    redundancy: Tensor  # omics × omics: the log of how far the second discounts the first
    base: Tensor  # the logits with no omic

    def __init__(self, n_omics: int, n_classes: int, settings: Pooled) -> None:
        super().__init__()
        self.settings, self.n_classes = settings, n_classes
        self.views = nn.ModuleList(OmicView() for _ in range(n_omics))

    def get_omic_views(self) -> list[OmicView]:
        """Return the fitted parameters of each omic."""
        return [view for view in self.views if isinstance(view, OmicView)]

    def compute_expert_scores(self, x: list[Tensor]) -> Tensor:
        """Return the experts' scores of the profiles `x`: patients × omics × experts × classes."""
        pairs = zip(self.get_omic_views(), x, strict=True)
        scores = torch.stack([omic @ view.weights + view.offsets for view, omic in pairs], 1)
        return scores.unflatten(2, (-1, self.n_classes))

    def compute_scores_and_trust(
        self, x: list[Tensor], present: Tensor, is_harmonised: bool = False
    ) -> tuple[Tensor, list[Tensor], Tensor]:
        """Return the scores, principal components and trust of `x`. Trust is 0 unless `present`."""
        components, trust = [], present.float()
        for index, (view, omic) in enumerate(zip(self.get_omic_views(), x, strict=True)):
            # Double precision, so that a patient has the same flags alone or in a batch.
            components.append((omic.double() @ view.axes.double()).float())
            if self.settings.typicality:
                logit = typicality.compute_explained_logit(
                    components[-1], omic.square().sum(1), omic.shape[1]
                )
                curve = view.trust_curve
                if is_harmonised:
                    curve = typicality.relax_trust_curve(curve, omic.shape[1])
                trust[:, index] *= typicality.compute_trust(logit, curve)
        return self.compute_expert_scores(x), components, trust

    def scale_components(self, components: list[Tensor]) -> list[Tensor]:
        """Return each omic's `components`, divided by the RMS norm of its training profiles."""
        pairs = zip(self.get_omic_views(), components, strict=True)
        return [part / view.rms_norm for view, part in pairs]

    def forward(self, scores: Tensor, present: Tensor, trust: Tensor) -> PooledOutput:
        """Stack the experts' `scores` of the omics in `present`, weighted by `trust`."""
        ratios = combine_experts(scores, self.mixing, self.bias) * present.unsqueeze(-1)
        weights = compute_omic_weights(trust, self.redundancy)
        prior = self.base + (weights.unsqueeze(-1) * ratios).sum(1)

        # Confidence is each omic's fraction of the pooled evidence for this patient.
        strength = ratios.detach().std(-1) + 1e-3
        contribution = (weights + 1e-12 * present) * strength
        confidence = contribution / contribution.sum(1, keepdim=True).clamp_min(1e-30)
        full_weights = compute_omic_weights(torch.ones_like(trust[:1]), self.redundancy)
        full_weights = full_weights * (self.mixing.sum(1) + 1e-6)
        # The minimum evidence whose Dirichlet mean is the omic's prediction.
        logits = self.base + ratios
        evidence = (logits - logits.amin(-1, keepdim=True)).clamp_max(20).expm1()
        return PooledOutput(
            evidence=evidence * trust.unsqueeze(-1),
            confidence=confidence,
            usable=trust > 0.5,
            tokens=[],
            trust=trust,
            ratios=ratios,
            prior=prior,
            mean_trust=(full_weights * trust).sum(1) / full_weights.sum(),
        )

    def fit(
        self, experts: list[OmicExperts], present: np.ndarray, y: np.ndarray, is_fitted: np.ndarray
    ) -> Tensor:
        """Store the experts, and fit their stacking weights.

        Args:
            experts: the experts of each omic.
            present: patients × omics, true where the omic was measured.
            y: the class indices.
            is_fitted: a mask of the patients whose labels are used.

        Returns:
            The out-of-fold scores of all patients: patients × omics × experts × classes.
        """
        scores = np.zeros((*present.shape, *experts[0].scores.shape[1:]), np.float32)
        for omic, (view, fitted) in enumerate(zip(self.get_omic_views(), experts, strict=True)):
            scores[present[:, omic], omic] = fitted.scores
            view.set_buffers(weights=fitted.weights, offsets=fitted.offsets)
        self._fit_stacking(*(torch.from_numpy(array[is_fitted]) for array in (scores, present, y)))
        return torch.from_numpy(scores)

    def _fit_stacking(self, scores: Tensor, present: Tensor, y: Tensor) -> None:
        """Stack the experts, with the class weights and offsets that classification needs."""
        n_classes = self.n_classes
        sample_weight = torch.from_numpy(compute_class_weights(y.numpy(), n_classes))[y]
        sample_weight = sample_weight if self.settings.balanced else torch.ones(len(y))
        base = ((y.bincount(sample_weight, n_classes) + 1e-3) / sample_weight.sum()).log()
        missingness = compute_missingness_offsets(present.numpy(), y.numpy(), n_classes)
        offsets = base + torch.from_numpy(missingness)
        centring = torch.stack(
            [_compute_centring(scores[rows, m], y[rows]) for m, rows in enumerate(present.T)]
        )
        data = (CLASSIFICATION, scores, present, y)
        self.mixing, self.bias, self.redundancy, shift = fit_stacking_weights(
            *data, sample_weight=sample_weight, offsets=offsets, centring=centring
        )
        self.base = base + shift


def _compute_centring(scores: Tensor, y: Tensor) -> Tensor:
    """Return the experts × classes bias that centres `scores` between the classes of `y`."""
    one_hot = nn.functional.one_hot(y, scores.shape[2]).float()
    means = torch.einsum("nk,nec->kec", one_hot / (one_hot.sum(0) + 1), scores)
    return -(means.mean(0) + means.diagonal(dim1=0, dim2=2)) / 2
