"""The base class of modules that are fitted in closed form and saved as named arrays."""

from typing import Any, Self, get_type_hints

import numpy as np
import torch
from torch import Tensor, nn


class BufferModule(nn.Module):
    """A module that registers each attribute annotated as `Tensor` as an empty buffer."""

    def __init__(self) -> None:
        super().__init__()
        for name, annotation in get_type_hints(type(self)).items():
            if annotation is Tensor:
                self.register_buffer(name, torch.empty(0))

    def set_buffers(self, **arrays: Any) -> Self:
        """Store each of `arrays` as a float32 buffer under its keyword, and return `self`."""
        for name, array in arrays.items():
            setattr(self, name, torch.tensor(np.array(array, np.float32, order="C")))
        return self
