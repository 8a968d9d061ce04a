"""The authors' model, and its training (Algorithm S1 of the paper)."""

import copy
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from cmgl_utils.exceptions import MeanImputationWarning
from cmgl_utils.graphs.neighbours import compute_receptive_field
from cmgl_utils.models.classifier import compute_macro_f1
from cmgl_utils.models.estimator import InputRequirements, TrainingData
from cmgl_utils.models.network import EMBEDDING_SIZE, NetworkOutput
from cmgl_utils.models.nn.training import seed_initialisation, to_training_dtype, train_network
from cmgl_utils.models.paper.linked import InductiveNetwork, to_omic_arrays
from cmgl_utils.models.paper.stage1 import ConfidenceNetwork, compute_stage1_loss
from cmgl_utils.models.paper.stage2 import GraphNetwork, Stage2Loss, to_edge_index
from cmgl_utils.models.recipe import Recipe
from cmgl_utils.models.shared_results import get_or_compute, precompute_results
from cmgl_utils.models.stage1_output import Stage1Output


@dataclass
class GraphPartition:
    """The training or validation split: Stage 1 output, labels and incoming edges."""

    stage1: Stage1Output
    y: Tensor
    graph: csr_array


@dataclass
class CandidateFit:
    """Both stages, trained at one k."""

    stage1: ConfidenceNetwork
    stage2: GraphNetwork
    history: pd.DataFrame


class PaperNetwork(InductiveNetwork):
    """Trains a Stage 2 for each k, and selects the one with the best validation macro-F1."""

    requirements = InputRequirements(validates=True)

    def __init__(self, recipe: Recipe, dims: dict[str, int], n_classes: int) -> None:
        super().__init__(recipe, dims, n_classes)
        self.stage1 = ConfidenceNetwork(self.dims, n_classes)
        self.members.append(self.make_member())

    def make_member(self) -> GraphNetwork:
        """Return an untrained Stage 2 network."""
        return GraphNetwork(self.dims, self.n_classes, self.recipe, EMBEDDING_SIZE)

    def run_stage1(self, x: list[Tensor]) -> Stage1Output:
        """Return the Stage 1 output for the profiles `x`, with the confidence detached."""
        output: Stage1Output = self.stage1(x)
        return output.detach_confidence(uniform=self.recipe.confidence == "uniform")

    def forward(
        self, x: list[Tensor], present: Tensor, links: list[csr_array] | None = None
    ) -> NetworkOutput:
        """Classify `x`. The paper has no absent omics: one is imputed with the training mean."""
        output, (stage2,) = self.run_stage1(x), self.get_graph_networks()
        links = links or self.link_patients(x, output.usable)
        embedding = stage2(output, links[0])
        return NetworkOutput(output, embedding, stage2.head(embedding), links)

    def warn_absent_omics(self, present: np.ndarray) -> None:
        _warn_if_incomplete(present)

    def fit(self, training: TrainingData) -> pd.DataFrame:
        _warn_if_incomplete(training.data.present)
        recipe, histories = self.recipe, []
        (x, present), y = self.to_tensors(training.data), self.to_tensor(training.y)
        is_validation = self.to_tensor(training.validation)
        is_train = ~is_validation

        def fit_stage1() -> tuple[ConfidenceNetwork, pd.DataFrame]:
            omics = [omic[is_train] for omic in x]
            return self.stage1, self.stage1.fit(omics, y[is_train], recipe.stage1, training.seed)

        if recipe.confidence != "joint":
            self.stage1, history = training.get_or_compute((recipe.stage1, self.device), fit_stage1)
            histories.append(history.assign(stage=1))
        with torch.no_grad():
            output = self.eval().run_stage1(x)
        train_output, valid_output = output[is_train], output[is_validation]
        self.set_reference(train_output.tokens, train_output.usable)
        search = partial(self.find_neighbours, self.get_reference(), max(recipe.ks))
        neighbours = training.get_or_compute(
            ("neighbours", recipe.measure, max(recipe.ks)),
            lambda: (search(), search(to_omic_arrays(valid_output.tokens, valid_output.usable))),
        )

        def fit_stage2(k: int) -> CandidateFit:
            train_graph, valid_graph = (part.to_graph(k, recipe.graph) for part in neighbours)
            train_part = GraphPartition(train_output, y[is_train], train_graph)
            valid_part = GraphPartition(valid_output, y[is_validation], valid_graph)
            return self._fit_stage2(k, train_part, valid_part, training.seed)

        keys = {k: (training.shared_key, replace(recipe, ks=(k,)), self.device) for k in recipe.ks}
        tasks: dict[Hashable, Callable[[], CandidateFit]] = {
            key: partial(fit_stage2, k) for k, key in keys.items()
        }
        precompute_results(training.shared, tasks)
        candidates = {
            k: get_or_compute(training.shared, key, tasks[key]) for k, key in keys.items()
        }
        histories += [candidate.history for candidate in candidates.values()]
        # The authors refit the best k from the seed. Here every k starts from it, so no refit.
        best_k = max(candidates, key=lambda k: (candidates[k].history["validation"].max(), k))
        self.stage1, self.members[0] = candidates[best_k].stage1, candidates[best_k].stage2
        with torch.no_grad():
            logits = self([omic[is_validation] for omic in x], present[is_validation]).logits
        self.calibrate_sets(logits, training.y[training.validation])
        return pd.concat(histories, ignore_index=True)

    def _fit_stage2(
        self, k: int, train_part: GraphPartition, valid_part: GraphPartition, seed: int
    ) -> CandidateFit:
        recipe, is_joint = self.recipe, self.recipe.confidence == "joint"
        with seed_initialisation(seed):
            stage2 = self.make_member().to(self.device)
        stage1 = copy.deepcopy(self.stage1) if is_joint else self.stage1
        train_output, valid_output = (
            replace(part, tokens=[to_training_dtype(x, recipe.schedule) for x in part.tokens])
            for part in (train_part.stage1, valid_part.stage1)
        )
        edges = to_edge_index(train_part.graph, self.device)
        criterion = Stage2Loss(recipe, train_part.y, self.n_classes)
        # Only training patients within two hops of a validation patient can affect it.
        receptive_field = compute_receptive_field(train_part.graph, valid_part.graph)
        rows, field_edges = map(self.to_tensor, receptive_field)
        field_output = train_output[rows].append_rows(valid_output)

        def refresh_stage1(output: Stage1Output) -> Stage1Output:
            return stage1(output.tokens) if is_joint else output

        def compute_loss(epoch: int) -> Tensor:
            output = refresh_stage1(train_output)
            total = criterion(stage2, output, edges)
            if is_joint:
                total = total + compute_stage1_loss(output, train_part.y, recipe.stage1, epoch)
            return total

        def compute_score() -> float:
            fused = stage2.fuse(refresh_stage1(field_output))
            embedding = stage2.propagate(fused, field_edges)[len(rows) :]
            return compute_macro_f1(valid_part.y, stage2.head(embedding).argmax(1))

        trainable = nn.ModuleList([stage2, stage1] if is_joint else [stage2])
        history = train_network(trainable, compute_loss, recipe.schedule, seed, compute_score)
        with torch.no_grad():
            stage2.store_graph(refresh_stage1(train_part.stage1), train_part.graph, k)
        return CandidateFit(stage1, stage2, history.assign(stage=2, k=k))


def _warn_if_incomplete(present: np.ndarray) -> None:
    if count := (~present).any(axis=1).sum():
        warnings.warn(
            f"The paper recipe needs every omic, and {count} patients lack one. It reads an "
            "absent omic as the training mean, and may still trust it. recipe='plus' does not.",
            MeanImputationWarning,
            stacklevel=5,
        )
