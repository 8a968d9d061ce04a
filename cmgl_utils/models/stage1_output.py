"""The per-patient output of Stage 1, which is the input of Stage 2."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor


@dataclass
class Stage1Output:
    """One row per patient in every field."""

    evidence: Tensor  # patients × omics × classes
    confidence: Tensor  # patients × omics
    usable: Tensor  # patients × omics: the mask for attention and the graph
    tokens: list[Tensor]  # the input of each omic's Stage 2 encoder

    def __getitem__(self, rows: Tensor) -> Self:
        fields: dict[str, Any] = {
            name: [part[rows] for part in value] if isinstance(value, list) else value[rows]
            for name, value in vars(self).items()
        }
        return replace(self, **fields)

    def append_rows(self, other: Self) -> Self:
        """Return a copy with the rows of `other` appended."""
        fields: dict[str, Any] = {
            name: [torch.cat(pair) for pair in zip(value, vars(other)[name], strict=True)]
            if isinstance(value, list)
            else torch.cat([value, vars(other)[name]])
            for name, value in vars(self).items()
        }
        return replace(self, **fields)

    def detach_confidence(self, uniform: bool) -> Self:
        """Return a copy whose confidence is detached, and equal across used omics if `uniform`."""
        confidence = self.confidence.detach()
        if uniform:
            confidence = (confidence > 0) / (confidence > 0).sum(1, keepdim=True).clamp_min(1)
        return replace(self, confidence=confidence)
