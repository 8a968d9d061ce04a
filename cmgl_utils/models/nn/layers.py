"""Layers shared by CMGL and the baselines."""

import math

import torch
from torch import Tensor, nn

from cmgl_utils.models.nn.training import GENERATOR


class Dropout(nn.Module):
    """Dropout that draws one random byte per value, so `p` is rounded to a multiple of 1/256.

    On a CPU this is several times faster than `nn.Dropout`, which dominates an epoch.
    """

    def __init__(self, p: float) -> None:
        super().__init__()
        self.threshold = round(256 * p)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.threshold:
            return x
        random_words = torch.empty(math.ceil(x.numel() / 8), dtype=torch.int64, device=x.device)
        random_words.random_(-(2**63), None, generator=GENERATOR.get())
        random_bytes = random_words.view(torch.uint8)[: x.numel()]
        keep_mask = random_bytes.view(x.shape).ge_(self.threshold).to(x.dtype)
        return x * keep_mask.mul_(256 / (256 - self.threshold))


def make_encoder(n_features: int, hidden_width: int, width: int, dropout: float) -> nn.Sequential:
    """Return an encoder of one omic: `n_features` → `hidden_width` → `dropout` → `width`."""
    return nn.Sequential(
        nn.Linear(n_features, hidden_width),
        nn.LayerNorm(hidden_width),
        nn.GELU(),
        Dropout(dropout),
        nn.Linear(hidden_width, width),
        nn.LayerNorm(width),
    )


class OmicAttention(nn.Module):
    """Multi-head self-attention among the omic tokens of each patient."""

    def __init__(self, width: int, n_heads: int, head_width: int, dropout: float) -> None:
        super().__init__()
        self.n_heads = n_heads
        self.projection = nn.Linear(width, 3 * n_heads * head_width)
        self.dropout = Dropout(dropout)
        self.output = nn.Linear(n_heads * head_width, width)
        nn.init.xavier_uniform_(self.projection.weight)
        nn.init.zeros_(self.projection.bias)
        nn.init.zeros_(self.output.bias)

    def forward(self, tokens: Tensor, present: Tensor | None = None) -> Tensor:
        """Return the attention output for `tokens`, with the shape of `tokens`."""
        weights, values = self.compute_attention(tokens, present)
        attended = self.dropout(weights).permute(3, 2, 0, 1) @ values
        return self.output(attended.transpose(1, 2).flatten(2))

    def compute_attention(
        self, tokens: Tensor, present: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Compute the attention weights and the value vectors.

        Args:
            tokens: patients × omics × width.
            present: patients × omics; an omic that is false is not attended to.

        Returns:
            The weights (query omic × key omic × head × patient) and the values.
        """
        projected = self.projection(tokens).unflatten(2, (3, self.n_heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4).contiguous()
        scores = queries @ keys.transpose(2, 3) / math.sqrt(keys.shape[3])
        # With patients on the last axis, the softmax over a few omics is vectorised.
        scores = scores.permute(2, 3, 1, 0).contiguous()
        if present is not None:
            scores = scores.masked_fill(~present.t()[None, :, None], -1e4)
        return scores.softmax(1), values
