"""Stage 2 for large cohorts: an MLP on all omics' components, whose width grows with the cohort."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from cmgl_utils.data.missingness import balance_missingness
from cmgl_utils.models.estimator import TrainingData
from cmgl_utils.models.nn.buffers import BufferModule
from cmgl_utils.models.nn.layers import Dropout
from cmgl_utils.models.nn.losses import compute_class_weights, compute_smoothed_cross_entropy
from cmgl_utils.models.nn.training import seed_initialisation, to_training_dtype, train_network
from cmgl_utils.models.plus.components import PCABasis
from cmgl_utils.models.recipe import PlusRecipe

MLP_MIN_PATIENTS = 1000  # with fewer, no MLP improved on Stage 1 in the development cohorts
PATIENTS_PER_UNIT = 14
MLP_COMPONENTS = 512  # of each omic
MLP_BATCH_SIZE = 1000  # patients; each epoch of the schedule uses the next batch


def count_hidden_units(patient_count: int, recipe: PlusRecipe) -> int:
    """Return the hidden width for `patient_count` labelled patients and `recipe`; 0 for no MLP."""
    if patient_count < MLP_MIN_PATIENTS and recipe.prior:
        return 0
    return min(recipe.hidden, 16 * max(1, patient_count // (16 * PATIENTS_PER_UNIT)))


class MLPEnsemble(BufferModule):
    """One MLP per inner fold, stored as a single MLP with their hidden units concatenated."""

    hidden_weights: Tensor  # the features of all omics × hidden units
    hidden_bias: Tensor
    output_weights: Tensor  # hidden units × classes
    output_bias: Tensor

    def forward(self, x: list[Tensor], trust: Tensor) -> Tensor:
        """Return the logits of the profiles `x`, each scaled by its `trust`."""
        scaled = torch.cat([omic * trust[:, [m]] for m, omic in enumerate(x)], 1)
        hidden = (scaled @ self.hidden_weights + self.hidden_bias).relu()
        return hidden @ self.output_weights + self.output_bias

    def fit(
        self,
        training: TrainingData,
        bases: list[PCABasis],
        folds: list[np.ndarray],
        recipe: PlusRecipe,
        device: torch.device,
        is_improvement: Callable[[Tensor, np.ndarray], bool],
    ) -> tuple[Tensor, pd.DataFrame] | None:
        """Train one MLP without each fold, and store their average.

        Args:
            training: the labelled patients.
            bases: the PCA basis of each omic.
            folds: the holdout mask of each inner fold.
            recipe: the width, dropout, label smoothing and schedule.
            device: the device to train on.
            is_improvement: takes the first fold's logits and mask, and returns whether to continue.

        Returns:
            The out-of-fold logits and the history, or `None` if `is_improvement` returned false.
        """
        projections = [compute_projection(basis) for basis in bases]
        # An MLP can learn the missingness pattern, so it is balanced between the classes.
        all_rows = np.ones(len(training.y), bool)
        rows = balance_missingness(training.data.present, training.y, all_rows, training.seed)
        data = training.data.select_rows(rows)
        inputs = np.hstack([x @ axes for x, axes in zip(data.x, projections, strict=True)])
        x, y = torch.from_numpy(inputs).to(device), torch.from_numpy(training.y).to(device)

        logits, layers, histories = torch.zeros(len(y), training.n_classes), [], []
        for index, fold in enumerate(folds):
            network = _make_network(x.shape[1], training, recipe, index).to(device)
            history = _train_network(network, x[~fold], y[~fold], training, recipe, index)
            with torch.no_grad():
                logits[fold] = network(x[fold]).cpu()
            if not index and not is_improvement(logits[fold], fold):
                return None
            layers.append([weights.detach().cpu().numpy() for weights in network.parameters()])
            histories.append(history.assign(stage=2, fold=index))

        hidden_weights, hidden_bias, output_weights, output_bias = zip(*layers, strict=True)
        boundaries = np.cumsum([axes.shape[1] for axes in projections])[:-1]
        by_omic = zip(projections, np.split(np.vstack(hidden_weights).T, boundaries), strict=True)
        self.set_buffers(
            hidden_weights=np.vstack([axes @ weights for axes, weights in by_omic]),
            hidden_bias=np.concatenate(hidden_bias),
            output_weights=np.hstack(output_weights).T / len(folds),
            output_bias=np.mean(output_bias, axis=0),
        )
        return logits, pd.concat(histories, ignore_index=True)


def compute_projection(basis: PCABasis) -> np.ndarray:
    """Return the half-whitened axes of `basis`, so that minor components converge in time."""
    scales = np.sqrt(basis.coordinates[:, :MLP_COMPONENTS].std(axis=0)).clip(1e-3)
    return basis.axes[:, :MLP_COMPONENTS] / (scales * np.sqrt(np.square(scales).mean()))


def _make_network(n_in: int, training: TrainingData, recipe: PlusRecipe, index: int) -> nn.Module:
    units = count_hidden_units(len(training.y), recipe)
    with seed_initialisation(training.seed + index):
        hidden, output = nn.Linear(n_in, units), nn.Linear(units, training.n_classes)
    return nn.Sequential(hidden, nn.ReLU(), Dropout(recipe.dropout), output)


def _train_network(
    network: nn.Module, x: Tensor, y: Tensor, training: TrainingData, recipe: PlusRecipe, index: int
) -> pd.DataFrame:
    x = to_training_dtype(x, recipe.schedule)
    weights = torch.from_numpy(compute_class_weights(training.y, training.n_classes)).to(y.device)
    order = torch.from_numpy(np.random.default_rng(training.seed).permutation(len(y))).to(y.device)
    batches = [(x[rows], y[rows]) for rows in order.chunk(max(1, len(y) // MLP_BATCH_SIZE))]

    def compute_loss(step: int) -> Tensor:
        inputs, labels = batches[step % len(batches)]
        return compute_smoothed_cross_entropy(network(inputs), labels, weights, recipe.smoothing)

    return train_network(network, compute_loss, recipe.schedule, training.seed + index)
