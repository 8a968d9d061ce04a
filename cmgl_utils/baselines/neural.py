"""The base classes of the neural baselines, with their batches and training."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

from cmgl_utils.baselines.adjacency import Adjacency
from cmgl_utils.data.inputs import OmicArrays
from cmgl_utils.data.preprocess import Preprocessing
from cmgl_utils.models.classifier import Classifier, compute_macro_f1
from cmgl_utils.models.estimator import InputRequirements, TrainingData
from cmgl_utils.models.nn.devices import resolve_device
from cmgl_utils.models.nn.schedule import Schedule
from cmgl_utils.models.nn.training import (
    seed_initialisation,
    to_training_dtype,
    train_network,
)


@dataclass
class Batch:
    """The training patients, followed by any new patients, who receive messages and send none."""

    x: list[Tensor]
    graphs: list[Adjacency]
    n_training: int


class BaselineNetwork(nn.Module):
    """A module whose `forward` returns the class logits of each row of a `Batch`."""

    def compute_loss(self, batch: Batch, y: Tensor) -> Tensor:
        """Return the training loss of `batch` for the class indices `y`."""
        raise NotImplementedError

    def compute_pretraining_loss(self, batch: Batch, y: Tensor) -> Tensor:
        """Return the pretraining loss of `batch` for the class indices `y`."""
        raise NotImplementedError

    def get_parameter_groups(self) -> list[dict[str, Any]] | None:
        """Return Adam's parameter groups, or `None` for a single learning rate."""
        return None


class NeuralBaseline(Classifier):
    """The base class of the neural baselines.

    A method with a validation split restores its best epoch. Any other is fitted to all patients,
    and uses its last epoch.

    Args:
        epochs: the maximum epoch count of each training phase; by default, the method's schedule.
        random_state: the seed.
        device: `"auto"`, `"cpu"` or a CUDA device.
        small: use narrower layers or fewer features, for quick trials.
    """

    requirements = InputRequirements(Preprocessing(top_features=1000, clip=5.0), validates=True)
    schedule: ClassVar[Schedule]
    pretraining: ClassVar[Schedule | None] = None

    def __init__(
        self,
        epochs: int | None = None,
        random_state: int | None = 0,
        device: str = "auto",
        small: bool = False,
    ) -> None:
        self.epochs = epochs
        self.small = small
        self.random_state = random_state
        self.device = device

    def _make_network(self, dims: dict[str, int], n_classes: int) -> BaselineNetwork:
        raise NotImplementedError

    def _build_graphs(self, queries: OmicArrays | None) -> list[csr_array]:
        """Return one graph per omic, over the training patients followed by `queries`."""
        return []

    def _score_validation(self, logits: Tensor, y: Tensor) -> float:
        """Return the macro-F1, with ties, frequent on a small split, broken by the loss."""
        loss = float(functional.cross_entropy(logits, y))
        return compute_macro_f1(y, logits.argmax(1)) - 0.05 * loss

    def _fit_data(self, training: TrainingData) -> None:
        device = resolve_device(self.device)
        is_validation = training.validation & self._get_requirements().validates
        self.reference_ = training.data[~is_validation]
        with seed_initialisation(training.seed):
            network = self._make_network(training.dims, training.n_classes).to(device)
        self.network_ = network
        labels = torch.from_numpy(training.y).to(device)
        y, y_valid = labels[~is_validation], labels[is_validation]
        batch, valid_batch = (
            replace(part, x=[to_training_dtype(x, self.schedule) for x in part.x])
            for part in (self._make_batch(None), self._make_batch(training.data[is_validation]))
        )

        def compute_validation_score() -> float:
            return self._score_validation(network(valid_batch)[len(y) :].float(), y_valid)

        train = partial(train_network, network, seed=training.seed)
        if self.pretraining:
            train(
                lambda _: network.compute_pretraining_loss(batch, y),
                self.pretraining.capped(self.epochs),
            )
        self.history_ = train(
            lambda _: network.compute_loss(batch, y),
            self.schedule.capped(self.epochs),
            validate=compute_validation_score if is_validation.any() else None,
            parameter_groups=network.get_parameter_groups(),
        )

    @torch.no_grad()
    def _predict_probabilities(self, data: OmicArrays) -> np.ndarray:
        batch = self._make_batch(data)
        logits: Tensor = self.network_(batch)[batch.n_training :]
        return logits.double().softmax(1).cpu().numpy()

    def _make_batch(self, queries: OmicArrays | None) -> Batch:
        device = next(self.network_.parameters()).device
        parts = [self.reference_.x, queries.x] if queries else [self.reference_.x]
        x = [torch.from_numpy(np.vstack(omic)).to(device) for omic in zip(*parts, strict=True)]
        graphs = [Adjacency(graph, device) for graph in self._build_graphs(queries)]
        return Batch(x, graphs, len(self.reference_.present))


def make_linear_layer(n_in: int, n_out: int, bias: bool = True) -> nn.Linear:
    """Return an `n_in` → `n_out` layer with Xavier-normal weights and, if `bias`, zero biases."""
    layer = nn.Linear(n_in, n_out, bias)
    nn.init.xavier_normal_(layer.weight)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def compute_confidence_loss(logits: Tensor, confidence: Tensor, y: Tensor) -> Tensor:
    """Return the cross-entropy of `logits` for `y`, plus the squared error of `confidence`.

    The target of `confidence` is the probability of the true class.
    """
    losses = functional.cross_entropy(logits.float(), y, reduction="none")
    return (losses + (confidence.flatten() - (-losses).exp()).square()).mean()
