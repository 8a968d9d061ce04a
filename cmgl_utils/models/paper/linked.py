"""The base class of models that store their training patients and link new patients to them."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from cmgl_utils.data.inputs import OmicArrays
from cmgl_utils.graphs.measures import Measure
from cmgl_utils.graphs.neighbours import OmicNeighbours
from cmgl_utils.models.network import Network, NetworkOutput
from cmgl_utils.models.paper.stage2 import GraphNetwork
from cmgl_utils.models.recipe import Recipe


class InductiveNetwork(Network):
    """A network whose Stage 2 `members` pass messages from training patients to new patients."""

    recipe: Recipe
    profiles: Tensor  # the training profiles that the neighbour search uses
    profile_dims: Tensor
    usable: Tensor
    gammas: Tensor

    def __init__(self, recipe: Recipe, dims: dict[str, int], n_classes: int) -> None:
        super().__init__(recipe, dims, n_classes)
        self.members = nn.ModuleList()

    def forward(
        self, x: list[Tensor], present: Tensor, links: list[csr_array] | None = None
    ) -> NetworkOutput:
        """Classify `x` with the mask `present`. `links` replaces the neighbour search."""
        raise NotImplementedError

    def recompute_logits(
        self, x: list[Tensor], present: Tensor, output: NetworkOutput, rows: np.ndarray
    ) -> Tensor:
        return self.forward(x, present, [edges[rows] for edges in output.links]).logits

    @property
    def ks(self) -> tuple[int, ...]:
        return tuple(int(member.k) for member in self.get_graph_networks())

    def get_graph_networks(self) -> list[GraphNetwork]:
        """Return the Stage 2 networks."""
        return [member for member in self.members if isinstance(member, GraphNetwork)]

    def set_reference(self, profiles: list[Tensor], usable: Tensor) -> None:
        """Store the training `profiles`, and fit each omic's measure to the `usable` rows."""
        reference = to_omic_arrays(profiles, usable)
        omics = zip(
            self.recipe.list_measures(self.omics), reference.x, reference.present.T, strict=True
        )
        gammas = [Measure.fit(name, x[rows]).gamma for name, x, rows in omics]
        self.gammas = torch.tensor(gammas, dtype=torch.float64)
        self.profiles, self.usable = torch.cat(profiles, 1), usable
        self.profile_dims = torch.tensor([x.shape[1] for x in profiles])

    def get_reference(self) -> OmicArrays:
        """Return the stored training profiles."""
        return to_omic_arrays(list(self.profiles.split(self.profile_dims.tolist(), 1)), self.usable)

    def find_neighbours(
        self, reference: OmicArrays, k: int, queries: OmicArrays | None = None
    ) -> OmicNeighbours:
        """Return the `k` nearest rows of `reference` per omic, for `queries` or for `reference`."""
        pairs = zip(self.recipe.list_measures(self.omics), self.gammas.tolist(), strict=True)
        return OmicNeighbours(reference, k, [Measure(*pair) for pair in pairs], queries)

    def link_patients(self, profiles: list[Tensor], usable: Tensor) -> list[csr_array]:
        """Return each member's new × training graph for the `usable` rows of `profiles`."""
        neighbours = self.find_neighbours(
            self.get_reference(), max(self.ks), to_omic_arrays(profiles, usable)
        )
        return [neighbours.to_graph(k, self.recipe.graph) for k in self.ks]


def to_omic_arrays(profiles: list[Tensor], usable: Tensor) -> OmicArrays:
    """Return `profiles` and the mask `usable` as NumPy arrays, for the neighbour search."""
    return OmicArrays(
        [profile.detach().cpu().numpy() for profile in profiles], usable.cpu().numpy()
    )
