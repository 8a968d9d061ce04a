"""CMGL+: stacked experts, with a Stage 2 of self-training and a neural network."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cmgl_utils.data.inputs import OmicArrays
from cmgl_utils.data.outcomes import CLASSIFICATION
from cmgl_utils.models.estimator import TrainingData
from cmgl_utils.models.network import NetworkOutput
from cmgl_utils.models.plus.components import PCABasis
from cmgl_utils.models.plus.mlp import MLPEnsemble, count_hidden_units
from cmgl_utils.models.plus.pool import PooledOutput
from cmgl_utils.models.plus.self_training import SelfTrainingClassifier
from cmgl_utils.models.plus.stacked_network import STAGE1_BOUNDS, StackedNetwork
from cmgl_utils.models.plus.stacking import fit_blend_weights
from cmgl_utils.models.recipe import PlusRecipe

MIN_UNLABELLED_RATIO = 0.5  # per labelled patient; self-training gains nothing from fewer
MIN_LOSS_REDUCTION = 0.02  # the fraction of the out-of-fold loss that the MLP must remove
# The prior mean and the bounds of the weights of Stage 1, self-training and the MLP.
BLEND_PRIOR_MEAN, BLEND_BOUNDS = (1.0, 0.0, 0.0), (STAGE1_BOUNDS, (0.0, 20.0), (0.0, 4.0))
SELF_TRAINING_PRIOR_MEAN = (0.2, 1.0, 0.0)
# Few labels determine the temperature, but not which part is better. The ratio of the first two
# weights is therefore also penalised, with the strength of this many patients.
RATIO_PENALTY = 20


class PlusNetwork(StackedNetwork):
    """CMGL+. Each part of Stage 2 is trained only if the cohort meets its size threshold."""

    requirements = replace(StackedNetwork.requirements, unlabelled=True)
    recipe: PlusRecipe

    def __init__(self, recipe: PlusRecipe, dims: dict[str, int], n_classes: int) -> None:
        super().__init__(recipe, dims, n_classes)
        self.self_training, self.mlp = SelfTrainingClassifier(), MLPEnsemble()

    @property
    def is_linear(self) -> bool:
        return not self.blend[2]

    @property
    def ks(self) -> tuple[int, ...]:
        return self.recipe.ks if self.self_training.weights.numel() else ()

    def forward_harmonised(self, x: list[Tensor], present: Tensor) -> NetworkOutput:
        return self._classify_profiles(x, present, is_harmonised=True)

    def fit_blend(self, parts: Tensor, y: np.ndarray) -> tuple[Tensor, float]:
        is_used = [self.recipe.prior, bool(parts[1].any()), bool(parts[2].any())]
        prior_mean = torch.tensor(SELF_TRAINING_PRIOR_MEAN if is_used[1] else BLEND_PRIOR_MEAN)
        bounds = [
            pair if used else (0.0, 0.0) for pair, used in zip(BLEND_BOUNDS, is_used, strict=True)
        ]
        ratio_penalty = RATIO_PENALTY if is_used[0] and is_used[1] else 0
        return fit_blend_weights(CLASSIFICATION, parts, y, prior_mean, bounds, ratio_penalty)

    def _compute_logits(self, x: list[Tensor], pooled: PooledOutput) -> Tensor:
        """Blend the parts. The MLP's logits are scaled by the observed fraction of the evidence."""
        logits, trust = super()._compute_logits(x, pooled), pooled.trust
        if self.blend[1]:
            logits = logits + self.blend[1] * self.self_training(x, trust)
        if self.blend[2]:
            logits = logits + self.blend[2] * pooled.mean_trust[:, None] * self.mlp(x, trust)
        return logits

    def _fit_stage2(
        self,
        training: TrainingData,
        bases: list[PCABasis],
        folds: list[np.ndarray],
        pooled: PooledOutput,
        device: torch.device,
    ) -> tuple[Tensor, pd.DataFrame]:
        stage1_logits, history = super()._fit_stage2(training, bases, folds, pooled, device)
        parts = torch.cat([stage1_logits, torch.zeros(2, *pooled.prior.shape)])
        recipe, y, unlabelled = self.recipe, training.y, training.unlabelled
        if not recipe.correction:
            return parts, history
        if unlabelled and len(unlabelled.present) >= MIN_UNLABELLED_RATIO * len(y):
            data = _concatenate_arrays(training.data, unlabelled)
            parts[1] = self.self_training.fit(data, y, folds, recipe, self.omics)

        def is_improvement(logits: Tensor, fold: np.ndarray) -> bool:
            candidates = (parts[:, fold], torch.cat([parts[:2, fold], logits.unsqueeze(0)]))
            before, after = (self.fit_blend(candidate, y[fold])[1] for candidate in candidates)
            return after < (1 - MIN_LOSS_REDUCTION) * before

        if not count_hidden_units(len(y), recipe):
            return parts, history
        if result := self.mlp.fit(training, bases, folds, recipe, device, is_improvement):
            parts[2], history = pooled.mean_trust[:, None] * result[0], result[1]
        return parts, history


def _concatenate_arrays(first: OmicArrays, second: OmicArrays) -> OmicArrays:
    x = [np.vstack(pair) for pair in zip(first.x, second.x, strict=True)]
    return OmicArrays(x, np.vstack([first.present, second.present]))
