"""MOSGAT (Wu et al. 2024): graph attention per omic, then confidence-weighted self-attention."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from cmgl_utils.baselines.adjacency import Adjacency
from cmgl_utils.baselines.gcn import (
    Convolution,
    GraphEnsemble,
    Preset,
    PresetBaseline,
    compute_frequency_weighted_loss,
)
from cmgl_utils.baselines.neural import (
    BaselineNetwork,
    Batch,
    compute_confidence_loss,
    make_linear_layer,
)
from cmgl_utils.models.nn.geometric import softmax
from cmgl_utils.models.nn.layers import Dropout, OmicAttention
from cmgl_utils.models.nn.schedule import Schedule


class GraphAttention(Convolution):
    """Single-head attention over a patient's neighbours and the patient; ignores edge weights."""

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__(n_in, n_out)
        self.score = make_linear_layer(n_out, 2, bias=False)
        for weight in (self.weight.weight, *self.score.weight.split(1)):
            nn.init.xavier_uniform_(weight.detach())

    def forward(self, states: Tensor, graph: Adjacency) -> Tensor:
        states = self.weight(states)
        as_target, as_source = self.score(states).float().unbind(1)
        scores = functional.leaky_relu(as_target[graph.targets] + as_source[graph.sources], 0.2)
        weights = softmax(scores, graph.targets, num_nodes=len(states))
        return graph(states, weights) + self.bias.to(states.dtype)


class MosgatNetwork(GraphEnsemble):
    """A graph attention network per omic, fused by confidence-weighted self-attention."""

    def __init__(self, dims: list[int], widths: Sequence[int], n_classes: int) -> None:
        super().__init__(dims, widths, n_classes, GraphAttention)
        width = widths[-1]
        self.dropout = Dropout(0.5)
        self.confidence_heads = nn.ModuleList(make_linear_layer(width, n_classes + 1) for _ in dims)
        self.attention = OmicAttention(width, 6, width, 0.5)
        self.head = make_linear_layer(len(dims) * width, n_classes)
        # Layers that are concatenated for speed are initialised as separate layers.
        weights = [*self.attention.projection.weight.chunk(3), self.attention.output.weight]
        for head in self.confidence_heads:
            weights += head.get_parameter("weight").split(n_classes)
        for weight in weights:
            nn.init.xavier_normal_(weight.detach())

    def compute_states(self, batch: Batch) -> list[Tensor]:
        return [self.dropout(states) for states in super().compute_states(batch)]

    def forward(self, batch: Batch) -> Tensor:
        return self._fuse_omics(self.compute_states(batch))[0]

    def compute_loss(self, batch: Batch, y: Tensor) -> Tensor:
        states = self.compute_states(batch)
        logits, outputs = self._fuse_omics([part.detach() for part in states])
        total = compute_frequency_weighted_loss(self.compute_omic_logits(states), y)
        total = total + functional.cross_entropy(logits.float(), y)
        return sum((compute_confidence_loss(v[:, :-1], v[:, -1], y) for v in outputs), total)

    def _fuse_omics(self, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Return the fused logits, and for each omic its logits followed by its confidence."""
        gated = [self.dropout(part.relu()) for part in states]
        outputs = [head(part) for head, part in zip(self.confidence_heads, gated, strict=True)]
        tokens = torch.stack([v[:, -1:] * g for v, g in zip(outputs, gated, strict=True)], 1)
        attended = self.dropout(functional.leaky_relu(self.attention(tokens), 0.25))
        return self.head(attended.flatten(1)), outputs


class MOSGAT(PresetBaseline):
    """Wu et al. 2024."""

    rosmap, brca = Preset(3, (100, 64, 64)), Preset(10, (400, 300, 200))
    pretraining = Schedule(500, 1e-3)
    schedule = Schedule(1001, 5e-4)

    def _make_network(self, dims: dict[str, int], n_classes: int) -> BaselineNetwork:
        return MosgatNetwork(list(dims.values()), self.settings_.widths, n_classes)
