"""A graph convolutional network per omic, fused by a VCDN: MOGONET, and the similarity study."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

from cmgl_utils.baselines.adjacency import Adjacency
from cmgl_utils.baselines.neural import BaselineNetwork, Batch, NeuralBaseline, make_linear_layer
from cmgl_utils.data.inputs import OmicArrays
from cmgl_utils.data.preprocess import Preprocessing
from cmgl_utils.graphs.measures import Measure
from cmgl_utils.graphs.weighted import Edges, OmicGraph
from cmgl_utils.models.estimator import InputRequirements
from cmgl_utils.models.nn.layers import Dropout
from cmgl_utils.models.nn.schedule import Schedule

_MAX_TENSOR_SIZE = 1024  # a cross-omics tensor with more elements is factorised


class Convolution(nn.Module):
    """A graph convolution: ÂHW + b."""

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.weight = make_linear_layer(n_in, n_out, bias=False)
        self.bias = nn.Parameter(torch.zeros(n_out))

    def forward(self, states: Tensor, graph: Adjacency) -> Tensor:
        states = self.weight(states)
        return graph(states) + self.bias.to(states.dtype)


class OmicNetwork(nn.Module):
    """Graph layers with LeakyReLU and dropout between them, and a linear head."""

    def __init__(
        self, widths: Sequence[int], n_classes: int, layer: Callable[[int, int], nn.Module]
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layer(*pair) for pair in pairwise(widths))
        self.dropout = Dropout(0.5)
        self.head = make_linear_layer(widths[-1], n_classes)

    def forward(self, states: Tensor, graph: Adjacency) -> Tensor:
        for depth, layer in enumerate(self.layers):
            states = layer(self.dropout(states) if depth else states, graph)
            states = functional.leaky_relu(states, 0.25)
        return states


class VCDN(nn.Module):
    """A view correlation discovery network: dense layers on the outer product of class scores.

    If the product exceeds `_MAX_TENSOR_SIZE` (32 classes, four omics), the first layer is
    factorised: each of its units is a product of one affine function per omic.
    """

    def __init__(self, n_omics: int, n_classes: int, widths: Sequence[int] | None) -> None:
        super().__init__()
        size = n_classes**n_omics
        self.factors = nn.ModuleList()
        if size > _MAX_TENSOR_SIZE:
            size = 256
            self.factors.extend(make_linear_layer(n_classes, size) for _ in range(n_omics))
        sizes = [size, *(widths or [size])]
        hidden = [
            m for pair in pairwise(sizes) for m in (make_linear_layer(*pair), nn.LeakyReLU(0.25))
        ]
        self.layers = nn.Sequential(*hidden, make_linear_layer(sizes[-1], n_classes))

    def forward(self, scores: list[Tensor]) -> Tensor:
        if self.factors:
            terms = [1 + factor(s) for factor, s in zip(self.factors, scores, strict=True)]
            return self.layers(reduce(torch.mul, terms))
        return self.layers(reduce(lambda a, b: (a[:, :, None] * b[:, None]).flatten(1), scores))


class GraphEnsemble(BaselineNetwork):
    """One graph network per omic, each pretrained on a separate loss."""

    def __init__(
        self,
        dims: list[int],
        widths: Sequence[int],
        n_classes: int,
        layer: Callable[[int, int], nn.Module] = Convolution,
    ) -> None:
        super().__init__()
        self.omics = [OmicNetwork([dim, *widths], n_classes, layer) for dim in dims]
        self.omic_modules = nn.ModuleList(self.omics)

    def compute_states(self, batch: Batch) -> list[Tensor]:
        """Return each omic's last hidden states for `batch`."""
        return [net(*pair) for net, *pair in zip(self.omics, batch.x, batch.graphs, strict=True)]

    def compute_omic_logits(self, states: list[Tensor]) -> list[Tensor]:
        """Return each omic's logits, from its hidden `states`."""
        return [net.head(h).float() for net, h in zip(self.omics, states, strict=True)]

    def compute_pretraining_loss(self, batch: Batch, y: Tensor) -> Tensor:
        logits = self.compute_omic_logits(self.compute_states(batch))
        return compute_frequency_weighted_loss(logits, y)


def compute_frequency_weighted_loss(logits: list[Tensor], y: Tensor) -> Tensor:
    """Return the summed cross-entropy of each of `logits` for `y`, weighted as in MOGONET.

    MOGONET weights a patient by the frequency of their class, not by its inverse.
    """
    weights = functional.one_hot(y, logits[0].shape[1]).sum(0)[y] / len(y)
    losses = [functional.cross_entropy(part, y, reduction="none") for part in logits]
    return (torch.stack(losses) * weights).sum() / len(y)


class MogonetNetwork(GraphEnsemble):
    """A GCN per omic, fused by a VCDN."""

    def __init__(self, dims: list[int], widths: Sequence[int], n_classes: int) -> None:
        super().__init__(dims, widths, n_classes)
        self.vcdn = VCDN(len(dims), n_classes, None)

    def forward(self, batch: Batch) -> Tensor:
        return self._fuse_omics(self.compute_omic_logits(self.compute_states(batch)))

    def compute_loss(self, batch: Batch, y: Tensor) -> Tensor:
        """Return the per-omic and VCDN losses from one forward pass, with no shared gradient."""
        logits = self.compute_omic_logits(self.compute_states(batch))
        fused = self._fuse_omics([part.detach() for part in logits])
        return compute_frequency_weighted_loss([*logits, fused.float()], y)

    def get_parameter_groups(self) -> list[dict[str, Any]]:
        omics = {"params": self.omic_modules.parameters()}
        return [omics, {"params": self.vcdn.parameters(), "lr": 1e-3}]

    def _fuse_omics(self, logits: list[Tensor]) -> Tensor:
        return self.vcdn([part.sigmoid() for part in logits]) if len(logits) > 1 else logits[0]


class GraphBaseline(NeuralBaseline):
    """A baseline that builds one graph per omic."""

    requirements = InputRequirements(
        Preprocessing(top_features=1000, clip=5.0, unit_range="unless already")
    )
    symmetric = False

    def _build_graph(self, x: np.ndarray) -> OmicGraph:
        raise NotImplementedError

    def _build_graphs(self, queries: OmicArrays | None) -> list[csr_array]:
        if queries is None:
            self.graphs_ = [self._build_graph(x) for x in _mask_absent_omics(self.reference_)]
        profiles = _mask_absent_omics(queries) if queries else [None] * len(self.graphs_)
        return [
            graph.build_adjacency(x, self.symmetric)
            for graph, x in zip(self.graphs_, profiles, strict=True)
        ]


def _mask_absent_omics(data: OmicArrays) -> list[np.ndarray]:
    """Return `data.x` with absent omics zeroed. Mean-imputed profiles would take all the edges."""
    return [x * is_observed[:, None] for x, is_observed in zip(data.x, data.present.T, strict=True)]


class Preset(NamedTuple):
    """The neighbour count and layer widths that a method's authors give for one cohort."""

    k: int
    widths: tuple[int, ...]


class PresetBaseline(GraphBaseline):
    """A baseline with published settings for ROSMAP (two classes) and BRCA (five classes).

    A model with two classes, or with `small`, uses `rosmap`. Any other uses `brca`.
    """

    rosmap: ClassVar[Preset]
    brca: ClassVar[Preset]

    @property
    def settings_(self) -> Preset:
        return self.rosmap if self.small or len(self.classes_) == 2 else self.brca

    def _build_graph(self, x: np.ndarray) -> OmicGraph:
        return OmicGraph(x, self.settings_.k, Measure(), "threshold")


class MOGONET(PresetBaseline):
    """Wang et al. 2021."""

    rosmap, brca = Preset(2, (200, 200, 100)), Preset(10, (400, 400, 200))
    pretraining = Schedule(500, 1e-3)
    schedule = Schedule(2501, 5e-4)

    def _make_network(self, dims: dict[str, int], n_classes: int) -> BaselineNetwork:
        return MogonetNetwork(list(dims.values()), self.settings_.widths, n_classes)


class StudyNetwork(GraphEnsemble):
    """The network of `SimilarityGCN`, trained end to end on the fused and per-omic losses."""

    def __init__(self, dims: list[int], n_classes: int, vcdn: bool) -> None:
        super().__init__(dims, (64, 64), n_classes)
        self.vcdn = VCDN(len(dims), n_classes, (128, 64)) if vcdn else None

    def forward(self, batch: Batch) -> Tensor:
        return self._fuse_omics(self.compute_omic_logits(self.compute_states(batch)))

    def compute_loss(self, batch: Batch, y: Tensor) -> Tensor:
        logits = self.compute_omic_logits(self.compute_states(batch))
        parts = [*logits, self._fuse_omics(logits)] if self.vcdn else logits
        return len(parts) * functional.cross_entropy(torch.cat(parts), y.repeat(len(parts)))

    def _fuse_omics(self, logits: list[Tensor]) -> Tensor:
        probabilities = [part.softmax(1) for part in logits]
        if self.vcdn:
            return self.vcdn(probabilities).float()
        return torch.stack(probabilities).mean(0).clamp_min(1e-12).log()


class SimilarityGCN(GraphBaseline):
    """The model of Siam et al. 2026: two 64-unit graph convolutions per omic, then a VCDN.

    Args:
        measure: the name of one of the six similarity measures.
        k: the number of neighbours.
        gamma_scale: γ as a multiple of each omic's median heuristic.
        weight: the weight of the cosine in a hybrid measure.
        edges: the paper's `"nearest"` k, its repository's global `"threshold"`, or the
            controls `"random"` and `"none"` (dense layers only).
        unit_range: scale features to the range 0 to 1, and not to z-scores.
        vcdn: fuse the omics by a VCDN; if false, average their probabilities.
        epochs: the maximum epoch count.
        random_state: the seed.
        device: `"auto"`, `"cpu"` or a CUDA device.
    """

    schedule = Schedule(2500, 1e-3, 1e-4, patience=20)
    symmetric = True

    def __init__(
        self,
        measure: str = "cosine-similarity",
        k: int = 10,
        gamma_scale: float = 1.0,
        weight: float = 0.5,
        edges: Edges = "nearest",
        unit_range: bool = True,
        vcdn: bool = True,
        epochs: int | None = None,
        random_state: int | None = 0,
        device: str = "auto",
    ) -> None:
        super().__init__(epochs, random_state, device)
        self.measure = measure
        self.k = k
        self.gamma_scale = gamma_scale
        self.weight = weight
        self.edges = edges
        self.unit_range = unit_range
        self.vcdn = vcdn

    def _get_requirements(self) -> InputRequirements:
        settings = Preprocessing(top_variance=5000, impute="knn", top_features=1000, clip=5.0)
        return InputRequirements(replace(settings, unit_range=self.unit_range), validates=True)

    def _build_graph(self, x: np.ndarray) -> OmicGraph:
        measure = Measure.fit(self.measure, x, self.gamma_scale, self.weight)
        return OmicGraph(x, self.k, measure, self.edges, self.random_state or 0)

    def _make_network(self, dims: dict[str, int], n_classes: int) -> BaselineNetwork:
        return StudyNetwork(list(dims.values()), n_classes, self.vcdn)

    def _score_validation(self, logits: Tensor, y: Tensor) -> float:
        return -float(functional.cross_entropy(logits, y))
