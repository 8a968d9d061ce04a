"""Stage 2: fuse the omics under frozen confidence, and pass messages over the patient graph."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from cmgl_utils.graphs.neighbours import compute_receptive_field
from cmgl_utils.models.nn import losses
from cmgl_utils.models.nn.geometric import SAGEConv, add_self_loops
from cmgl_utils.models.nn.layers import Dropout, OmicAttention, make_encoder
from cmgl_utils.models.recipe import Recipe
from cmgl_utils.models.stage1_output import Stage1Output


class Fusion(nn.Module):
    """Omic tokens → one transformer block → two-level gating (equations 7 and 8)."""

    def __init__(self, dims: list[int], recipe: Recipe) -> None:
        super().__init__()
        width, dropout = recipe.width, recipe.dropout
        self.encoders = nn.ModuleList(
            make_encoder(dim, recipe.hidden, width, dropout) for dim in dims
        )
        self.omic_embedding = nn.Parameter(0.02 * torch.randn(len(dims), width))
        self.attention = OmicAttention(width, 4, width // 4, dropout) if recipe.attention else None
        if recipe.attention:
            self.feed_forward = nn.Sequential(
                nn.Linear(width, 4 * width),
                nn.GELU(),
                Dropout(dropout),
                nn.Linear(4 * width, width),
            )
            self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.gate = nn.Linear(width + 1, width)

    def encode_tokens(self, x: list[Tensor]) -> Tensor:
        """Return the tokens of the profiles `x`: patients × omics × width."""
        pairs = zip(self.encoders, x, strict=True)
        tokens = torch.stack([encoder(omic) for encoder, omic in pairs], 1)
        return tokens + self.omic_embedding.to(tokens.dtype)

    def forward(self, output: Stage1Output) -> Tensor:
        """Return one fused vector per patient of the Stage 1 `output`."""
        tokens = self.encode_tokens(output.tokens)
        if self.attention:
            tokens = self.norms[0](tokens + self.attention(tokens, output.usable))
            tokens = self.norms[1](tokens + self.feed_forward(tokens))
        confidence = output.confidence.unsqueeze(-1).to(tokens.dtype)
        gates = torch.sigmoid(self.gate(torch.cat([tokens, confidence], -1)))
        return (confidence * gates * tokens).sum(1).float()


class GraphNetwork(nn.Module):
    """Fusion, two GraphSAGE layers with a residual connection, and a linear head (equation 10).

    It stores the training patients' fused states and edges, from which new patients receive
    messages.
    """

    states: Tensor
    edges: Tensor
    k: Tensor

    def __init__(self, dims: list[int], n_classes: int, recipe: Recipe, n_out: int) -> None:
        super().__init__()
        width, self.self_loops = recipe.width, recipe.self_loops
        self.fuse = Fusion(dims, recipe)
        self.conv1 = SAGEConv(width, width, normalize=True)
        self.post_conv1 = nn.Sequential(nn.LayerNorm(width), nn.GELU(), Dropout(recipe.dropout))
        self.conv2 = SAGEConv(width, n_out, normalize=True)
        self.post_conv2 = nn.Sequential(nn.LayerNorm(n_out), nn.GELU())
        self.residual = nn.Linear(width, n_out)
        self.head = nn.Linear(n_out, n_classes)
        self.register_buffer("states", torch.empty(0))
        self.register_buffer("edges", torch.empty(0, dtype=torch.int64))
        self.register_buffer("k", torch.zeros((), dtype=torch.int64))

    def propagate(self, fused: Tensor, edges: Tensor) -> Tensor:
        """Return the embeddings of the `fused` states after message passing along `edges`."""
        if self.self_loops:
            edges = add_self_loops(edges, num_nodes=len(fused))[0]
        hidden = self.post_conv1(self.conv1(fused, edges)).float()
        return self.post_conv2(self.conv2(hidden, edges)) + self.residual(fused)

    @torch.no_grad()
    def store_graph(self, output: Stage1Output, graph: csr_array, k: int) -> None:
        """Store the fused states of the training `output`, their `graph`, and its `k`."""
        self.states, self.edges = self.fuse(output), to_edge_index(graph, self.k.device)
        self.k.fill_(k)

    def forward(self, output: Stage1Output, links: csr_array) -> Tensor:
        """Embed the new patients of `output`, who receive messages along `links` and send none."""
        sources, targets = self.edges.cpu().numpy()
        graph = csr_array((np.ones(len(sources)), (targets, sources)), (len(self.states),) * 2)
        receptive_field = compute_receptive_field(graph, links)
        rows, edges = (torch.from_numpy(array).to(self.k.device) for array in receptive_field)
        fused = torch.cat([self.states[rows], self.fuse(output)])
        return self.propagate(fused, edges)[len(rows) :]


class Stage2Loss:
    """The loss of Stage 2 (equation 14), for training patients with the class indices `y`."""

    def __init__(self, recipe: Recipe, y: Tensor, n_classes: int) -> None:
        self.recipe, self.y = recipe, y
        weights = losses.compute_class_weights(y.cpu().numpy(), n_classes)
        self.weights = torch.from_numpy(weights).to(y.device)

    def __call__(self, network: GraphNetwork, output: Stage1Output, edges: Tensor) -> Tensor:
        recipe, embedding = self.recipe, network.propagate(network.fuse(output), edges)
        logits = network.head(embedding)
        cross_entropy = losses.compute_smoothed_cross_entropy(
            logits, self.y, self.weights, recipe.smoothing
        )
        total = recipe.class_weight * cross_entropy
        if recipe.contrast_weight:
            contrastive = losses.compute_contrastive_loss(
                embedding, self.y, recipe.contrast_size, n_classes=len(self.weights)
            )
            total = total + recipe.contrast_weight * contrastive
        return total


def to_edge_index(graph: csr_array, device: torch.device) -> Tensor:
    """Return `graph` on `device` as a torch-geometric edge index: sources above targets."""
    edges = graph.tocoo()
    return torch.from_numpy(np.stack([edges.col, edges.row]).astype(np.int64)).to(device)
