"""HTML (Lu et al. 2023): gated features, guidance by one omic, and Dempster–Shafer fusion."""

import math
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from cmgl_utils.baselines.neural import BaselineNetwork, Batch, NeuralBaseline, make_linear_layer
from cmgl_utils.data.preprocess import Preprocessing
from cmgl_utils.models.estimator import InputRequirements
from cmgl_utils.models.nn.layers import Dropout
from cmgl_utils.models.nn.losses import compute_evidential_loss
from cmgl_utils.models.nn.schedule import Schedule
from cmgl_utils.models.nn.training import GENERATOR

_WIDTH = 1000


class Guidance(nn.Module):
    """Feature-by-feature attention from the guiding omic.

    The original sums over all patients in the batch. Here the sum covers only training patients, so
    one new patient cannot change another's result.
    """

    def __init__(self, guide: int, dim: int) -> None:
        super().__init__()
        self.query, self.key_value = nn.Linear(guide, dim), nn.Linear(dim, 2 * dim)
        self.norm = nn.LayerNorm(dim, eps=1e-12)

    def forward(self, guide: Tensor, x: Tensor, n_training: int) -> Tensor:
        keys, values = self.key_value(x).chunk(2, 1)
        scores = self.query(guide[:n_training]).T @ keys[:n_training] / math.sqrt(x.shape[1])
        return torch.sigmoid(values @ self.norm(scores.float().softmax(1)))


class Branch(nn.Module):
    """Computes one omic's hidden state, logits and evidence."""

    def __init__(self, dim: int, guide: int | None, n_classes: int) -> None:
        super().__init__()
        self.guidance = Guidance(guide, dim) if guide else None
        self.gate, self.hidden = make_linear_layer(dim, dim), make_linear_layer(dim, _WIDTH)
        self.head = make_linear_layer(_WIDTH, n_classes)
        self.confidence = make_linear_layer(_WIDTH, 1)
        self.dropout = Dropout(0.5)

    def forward(self, x: Tensor, guide: Tensor, n_training: int) -> tuple[Tensor, Tensor, Tensor]:
        guided = self.guidance(guide, x, n_training) if self.guidance else x
        gated = x * self.dropout(self.gate(x)).sigmoid()
        hidden = self.dropout(self.hidden(self.dropout((gated + guided) / 2)))
        logits = self.dropout(self.head(hidden)).float()
        return hidden, logits, self.confidence(hidden).float().sigmoid() * logits.sigmoid()


def combine_evidence(first: Tensor, second: Tensor) -> Tensor:
    """Return the Dempster–Shafer combination of the evidence `first` and `second`."""
    return first + second + first * second / first.shape[1]


def compute_contrastive_loss(hidden: tuple[Tensor, ...]) -> Tensor:
    """Return the original's contrastive loss of the omics' `hidden` states, on random triplets.

    It attracts each patient to the other two patients of their triplet.
    """
    order = torch.randperm(len(hidden[0]), generator=GENERATOR.get(), device=hidden[0].device)
    states = torch.stack(hidden, 1).index_select(0, order[len(order) % 3 :])
    states = states.view(-1, 3 * len(hidden), _WIDTH)
    # Products of softmaxes, normalised after the product, which has far fewer elements.
    exponentials = (states - states.detach().amax(2, keepdim=True)).exp()
    totals = exponentials.sum(2, keepdim=True).float()
    products = (exponentials @ exponentials.transpose(1, 2)).float() / (
        totals * totals.transpose(1, 2)
    )
    patient_index = torch.arange(3 * len(hidden), device=order.device) // len(hidden)
    is_other_patient = patient_index[:, None] != patient_index
    return -((products + 1e-8).log().mean(0) * is_other_patient).sum() / is_other_patient.sum() / 9


class _L1(torch.autograd.Function):
    """The L1 norm, with one copy of the weights where PyTorch's autograd makes three."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor) -> Tensor:
        ctx.signs = weights.sign()
        return ctx.signs.flatten().dot(weights.flatten())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return ctx.signs.mul_(gradient)


class HtmlNetwork(BaselineNetwork):
    """A branch per omic, guided by the omic at index `guide`, and fused by `combine_evidence`."""

    def __init__(self, dims: list[int], n_classes: int, guide: int) -> None:
        super().__init__()
        self.guide = guide
        self.branches = nn.ModuleList(
            Branch(dim, None if omic == guide else dims[guide], n_classes)
            for omic, dim in enumerate(dims)
        )

    def forward(self, batch: Batch) -> Tensor:
        return self._run_forward(batch)[2].log1p()

    def compute_loss(self, batch: Batch, y: Tensor) -> Tensor:
        hidden, logits, evidence = self._run_forward(batch)
        total = compute_evidential_loss(evidence.unsqueeze(1), y, kl_weight=0)
        total = sum((functional.cross_entropy(part, y) for part in logits), total)
        l1_norm = torch.stack([_L1.apply(parameter) for parameter in self.parameters()]).sum()
        return total + compute_contrastive_loss(hidden) + 1e-4 * l1_norm

    def _run_forward(self, batch: Batch) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...], Tensor]:
        outputs = [
            branch(x, batch.x[self.guide], batch.n_training)
            for branch, x in zip(self.branches, batch.x, strict=True)
        ]
        hidden, logits, evidence = zip(*outputs, strict=True)
        return hidden, logits, reduce(combine_evidence, evidence)


class HTML(NeuralBaseline):
    """Lu et al. 2023. The guiding omic is methylation if present, and otherwise the first omic.

    Like the other baselines, it uses the top 1,000 features of an omic; with `small`, the top 300.
    """

    schedule = Schedule(2001, 1e-4, 1e-4, every=10, decoupled=True, period=150)

    def _get_requirements(self) -> InputRequirements:
        feature_count = 300 if self.small else 1000
        return InputRequirements(
            Preprocessing(top_features=feature_count, clip=5.0, unit_range=True), validates=True
        )

    def _make_network(self, dims: dict[str, int], n_classes: int) -> BaselineNetwork:
        omics = list(dims)
        guide = omics.index("methylation") if "methylation" in omics else 0
        return HtmlNetwork(list(dims.values()), n_classes, guide)
