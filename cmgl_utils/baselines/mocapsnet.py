"""An approximation of MOCapsNet (Zhang et al. 2025), inferred from its abstract alone."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cmgl_utils.baselines.neural import (
    BaselineNetwork,
    Batch,
    NeuralBaseline,
    compute_confidence_loss,
)
from cmgl_utils.models.nn.layers import Dropout, OmicAttention
from cmgl_utils.models.nn.schedule import Schedule


def apply_squash(vectors: Tensor) -> Tensor:
    """Return `vectors` rescaled by the capsule squash function to norms below 1."""
    length = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)
    return vectors * (length / (1 + length.square()))


class CapsuleNetwork(BaselineNetwork):
    """Gated encoders, self-attention, confidence, and class capsules found by routing."""

    def __init__(self, dims: list[int], n_classes: int) -> None:
        super().__init__()
        self.gates = nn.ModuleList(nn.Linear(dim, dim) for dim in dims)
        self.encoders = nn.ModuleList(
            nn.Sequential(nn.Linear(dim, 128), nn.ReLU(), Dropout(0.5)) for dim in dims
        )
        self.attention, self.norm = OmicAttention(128, 4, 32, 0.0), nn.LayerNorm(128)
        self.omic_heads = nn.ModuleList(nn.Linear(128, n_classes + 1) for _ in dims)
        self.votes = nn.Parameter(0.1 * torch.randn(16 * len(dims), 8, n_classes * 16))

    def forward(self, batch: Batch) -> Tensor:
        queries = [x[batch.n_training :] for x in batch.x]
        return self._run_forward(queries, batch.n_training)[0].log()

    def compute_loss(self, batch: Batch, y: Tensor) -> Tensor:
        lengths, omic_outputs = self._run_forward(batch.x)
        is_true_class = functional.one_hot(y, lengths.shape[1]).bool()
        margin = torch.where(
            is_true_class, (0.9 - lengths).relu() ** 2, 0.5 * (lengths - 0.1).relu() ** 2
        )
        omics = (compute_confidence_loss(v[:, :-1], v[:, -1].sigmoid(), y) for v in omic_outputs)
        return sum(omics, margin.sum(1).mean())

    def _run_forward(self, x: list[Tensor], padding_rows: int = 0) -> tuple[Tensor, list[Tensor]]:
        """Return capsule lengths, after `padding_rows` rows, and per-omic logits and confidence."""
        parts = zip(self.encoders, self.gates, x, strict=True)
        tokens = torch.stack([net(omic * gate(omic).sigmoid()) for net, gate, omic in parts], 1)
        tokens = self.norm(tokens + self.attention(tokens))
        pairs = zip(self.omic_heads, tokens.unbind(1), strict=True)
        omic_outputs = [head(token) for head, token in pairs]
        tokens = tokens * torch.stack(omic_outputs, 1)[..., -1:].sigmoid()
        capsules = apply_squash(tokens.reshape(len(tokens), -1, 8))
        votes = (capsules.transpose(0, 1) @ self.votes).unflatten(2, (-1, 16))
        agreement = torch.zeros_like(votes[..., :1])  # capsules × patients × classes × 1
        with torch.no_grad():  # routing chooses the couplings; gradients flow through the votes
            for _ in range(2):
                outputs = apply_squash((agreement.softmax(2) * votes).sum(0))
                agreement += (votes * outputs).sum(-1, keepdim=True)
        outputs = apply_squash((agreement.softmax(2) * votes).sum(0).float())
        lengths = torch.linalg.vector_norm(outputs, dim=-1).clamp_min(1e-9)
        return functional.pad(lengths, (0, 0, padding_rows, 0), value=1.0), omic_outputs


class MOCapsNet(NeuralBaseline):
    """Neither its code nor its full text is public: this is not the authors' model."""

    schedule = Schedule(500, 1e-3, patience=50, every=5)

    def _make_network(self, dims: dict[str, int], n_classes: int) -> BaselineNetwork:
        return CapsuleNetwork(list(dims.values()), n_classes)
