"""CMGL+ of format version 1: stacked evidence, and an ensemble of five small graph networks."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from cmgl_utils.models.network import EMBEDDING_SIZE, NetworkOutput
from cmgl_utils.models.paper.linked import InductiveNetwork
from cmgl_utils.models.paper.stage2 import GraphNetwork
from cmgl_utils.models.plus.pool import PooledEvidence
from cmgl_utils.models.recipe import Version1Recipe


class Version1Network(InductiveNetwork):
    """A network that supports inference only."""

    recipe: Version1Recipe
    blend: Tensor  # the weights of the stacked evidence and of Stage 2

    def __init__(self, recipe: Version1Recipe, dims: dict[str, int], n_classes: int) -> None:
        super().__init__(recipe, dims, n_classes)
        self.stage1 = PooledEvidence(len(dims), n_classes, recipe.stage1)
        tokens = [(recipe.components or dim) + n_classes for dim in self.dims]
        for columns in np.array_split(np.arange(EMBEDDING_SIZE), recipe.members):
            self.members.append(GraphNetwork(tokens, n_classes, recipe, len(columns)))

    def forward(
        self, x: list[Tensor], present: Tensor, links: list[csr_array] | None = None
    ) -> NetworkOutput:
        scores, components, trust = self.stage1.compute_scores_and_trust(x, present)
        stage1 = self.stage1(scores, present, trust).detach_confidence(
            self.recipe.confidence == "uniform"
        )
        profiles = x
        if count := self.recipe.components:
            scaled = self.stage1.scale_components(components)
            profiles = [nn.functional.pad(part, (0, count - part.shape[1])) for part in scaled]
        pairs = zip(profiles, stage1.ratios.unbind(1), strict=True)
        stage1.tokens = [torch.cat([profile, ratios / 2], 1) for profile, ratios in pairs]

        members = self.get_graph_networks()
        links = links or self.link_patients(profiles, stage1.usable)
        embeddings = [member(stage1, edges) for member, edges in zip(members, links, strict=True)]
        head_logits = [member.head(part) for member, part in zip(members, embeddings, strict=True)]
        stage2 = stage1.mean_trust.unsqueeze(1) * torch.stack(head_logits).mean(0)
        logits = self.blend[0] * stage1.prior + self.blend[1] * stage2
        return NetworkOutput(stage1, torch.cat(embeddings, 1), logits, links)
