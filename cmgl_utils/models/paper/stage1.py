"""The paper's Stage 1: evidence from a network per omic, and confidence from that evidence."""

import math

import pandas as pd
import torch
from torch import Tensor, nn

from cmgl_utils.models.nn import losses
from cmgl_utils.models.nn.layers import Dropout, make_encoder
from cmgl_utils.models.nn.training import to_training_dtype, train_network
from cmgl_utils.models.recipe import Learned
from cmgl_utils.models.stage1_output import Stage1Output


class ConfidenceNetwork(nn.Module):
    """Encoders, evidence heads and the quality estimator (equations 1–5)."""

    def __init__(self, dims: list[int], n_classes: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(
            nn.Sequential(
                make_encoder(dim, 256, 128, 0.7),
                nn.Linear(128, 64),
                nn.ReLU(),
                Dropout(0.35),
                nn.Linear(64, n_classes),
            )
            for dim in dims
        )
        self.quality = nn.ModuleList(
            nn.Sequential(nn.Linear(4, 32), nn.ReLU(), Dropout(0.1), nn.Linear(32, 1)) for _ in dims
        )
        self.temperature = nn.Parameter(torch.ones(()))

    def forward(self, x: list[Tensor]) -> Stage1Output:
        """Return the evidence and confidence of each omic in `x`."""
        scores = torch.stack([head(omic) for head, omic in zip(self.heads, x, strict=True)], 1)
        evidence = nn.functional.softplus(scores.float())
        signals = compute_quality_signals(evidence).unbind(1)
        quality = torch.cat([mlp(s) for mlp, s in zip(self.quality, signals, strict=True)], 1)
        confidence = (quality.float() / self.temperature.abs().clamp_min(0.5)).softmax(1)
        return Stage1Output(evidence, confidence, torch.ones_like(confidence, dtype=torch.bool), x)

    def fit(self, x: list[Tensor], y: Tensor, settings: Learned, seed: int) -> pd.DataFrame:
        """Train on `x` and class indices `y` with `settings` and `seed`, and return the history."""
        x = [to_training_dtype(omic, settings.schedule) for omic in x]

        def compute_loss(epoch: int) -> Tensor:
            return compute_stage1_loss(self(x), y, settings, epoch)

        return train_network(self, compute_loss, settings.schedule, seed)


def compute_quality_signals(evidence: Tensor) -> Tensor:
    """Return the log total, uncertainty, normalised entropy and top probability of `evidence`."""
    mean, uncertainty = losses.compute_dirichlet_opinion(evidence)
    entropy = losses.compute_entropy(mean) / math.log(evidence.shape[-1])
    return torch.stack([evidence.sum(-1).log1p(), uncertainty, entropy, mean.amax(-1)], -1)


def compute_stage1_loss(output: Stage1Output, y: Tensor, settings: Learned, epoch: int) -> Tensor:
    """Return the loss of Stage 1 (equation 6).

    Args:
        output: the evidence and confidence.
        y: the class indices.
        settings: the weights of the three terms, and the annealing period of the KL term.
        epoch: the epoch number, which sets the weight of the KL term.
    """
    evidence, confidence = output.evidence, output.confidence
    return (
        settings.edl_weight
        * losses.compute_evidential_loss(evidence, y, min(1, epoch / settings.anneal))
        + settings.class_weight * losses.compute_mixture_loss(evidence, confidence, y)
        + settings.diversity_weight * losses.compute_diversity_loss(confidence)
    )
