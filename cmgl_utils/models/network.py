"""The interface between `CMGL` and the network of each recipe."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from torch import Tensor

from cmgl_utils.data.inputs import OmicArrays
from cmgl_utils.models.conformal import compute_cutoff_table, compute_shifted_cutoff_table
from cmgl_utils.models.estimator import InputRequirements, TrainingData
from cmgl_utils.models.nn.buffers import BufferModule
from cmgl_utils.models.nn.lbfgs import minimise_loss
from cmgl_utils.models.stage1_output import Stage1Output

EMBEDDING_SIZE = 64
_INVERSE_TEMPERATURE_BOUNDS = (0.01, 2.0)


@dataclass
class NetworkOutput:
    """The tensors of one forward pass. A check that the model does not support is `None`."""

    stage1: Stage1Output
    embedding: Tensor
    logits: Tensor
    links: list[csr_array] = field(default_factory=list)  # new × training patients, per network
    novel: Tensor | None = None  # patients
    disagree: Tensor | None = None  # patients
    outvoted: Tensor | None = None  # patients × omics: in conflict with all the other omics


class Network(BufferModule):
    """The base class of the networks. A model file stores the state dictionary of one.

    Args:
        recipe: the hyperparameters.
        dims: the feature count of each omic.
        n_classes: the number of classes.
    """

    # The recipe supplies `preprocessing` and `omics`.
    requirements: ClassVar[InputRequirements] = InputRequirements()
    sets_by_class: ClassVar[bool] = False
    # If true, a cohort is rejected by the tissue check, not by its out-of-distribution rate.
    is_portable: ClassVar[bool] = False
    cutoffs: Tensor  # see `compute_cutoff_table`
    external_cutoffs: Tensor  # the same, for patients of another study
    inverse_temperature: Tensor  # multiplies the logits
    covariate_weights: Tensor  # encoded covariates × classes; empty without covariates
    calibration_logits: Tensor | None  # of the calibration patients, during a fit only
    accuracy: float  # on the calibration patients; not saved

    def __init__(self, recipe: Any, dims: dict[str, int], n_classes: int) -> None:
        super().__init__()
        self.recipe, self.omics, self.n_classes = recipe, list(dims), n_classes
        self.dims, self.inverse_temperature = list(dims.values()), torch.ones(())

    def fit(self, training: TrainingData) -> pd.DataFrame:
        """Train both stages on `training`, and return the training curves."""
        raise NotImplementedError

    def forward(self, x: list[Tensor], present: Tensor) -> NetworkOutput:
        """Classify patients from their omics `x` and the patients × omics mask `present`."""
        raise NotImplementedError

    def forward_harmonised(self, x: list[Tensor], present: Tensor) -> NetworkOutput:
        """Classify harmonised patients, whose platform makes them less typical."""
        return self(x, present)

    def recompute_logits(
        self, x: list[Tensor], present: Tensor, output: NetworkOutput, rows: np.ndarray
    ) -> Tensor:
        """Return the logits of `x` and `present`, using the graph and omic weights of `output`.

        `rows` holds the patients' indices in `output`.
        """
        raise NotImplementedError

    def warn_absent_omics(self, present: np.ndarray) -> None:
        """Warn if the model handles the absent omics in the mask `present` poorly."""

    @property
    def is_linear(self) -> bool:
        """Whether `recompute_logits` is linear in `x`."""
        return False

    @property
    def ks(self) -> tuple[int, ...]:
        """The neighbour counts in use."""
        return ()

    @property
    def device(self) -> torch.device:
        return self.inverse_temperature.device

    def to_tensor(self, array: np.ndarray) -> Tensor:
        """Return `array` as a tensor on the network's device."""
        return torch.from_numpy(array).to(self.device)

    def to_tensors(self, data: OmicArrays) -> tuple[list[Tensor], Tensor]:
        """Return the omics and the presence mask of `data` on the network's device."""
        return [self.to_tensor(omic) for omic in data.x], self.to_tensor(data.present)

    def calibrate_sets(self, logits: Tensor, y: np.ndarray) -> None:
        """Set the cutoffs and `accuracy` from held-out `logits` and their class indices `y`."""
        self.calibration_logits = logits
        scaled = (self.inverse_temperature * logits).double().cpu()
        probabilities = scaled.softmax(1).numpy()
        table = compute_cutoff_table(probabilities, y, self.sets_by_class)
        shifted = compute_shifted_cutoff_table(scaled.numpy(), y) if self.sets_by_class else table
        self.cutoffs = self.to_tensor(table)
        self.external_cutoffs = self.to_tensor(np.minimum(table, shifted))
        self.accuracy = float(np.mean(probabilities.argmax(axis=1) == y))

    def calibrate_probabilities(self, logits: Tensor, y: np.ndarray) -> None:
        """Fit the temperature to held-out `logits` and class indices `y`, and then the cutoffs."""

        def compute_loss(scale: Tensor) -> Tensor:
            cross_entropy = torch.nn.functional.cross_entropy(scale * logits, torch.from_numpy(y))
            return cross_entropy + (scale - 1).square() / len(y)

        optimum = minimise_loss(compute_loss, [torch.ones(())], [_INVERSE_TEMPERATURE_BOUNDS])[0]
        self.inverse_temperature = optimum.to(self.device)
        self.calibrate_sets(logits.to(self.device), y)
