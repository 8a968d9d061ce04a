"""One graph over all omics, in which a patient needs only some of them."""

from collections.abc import Sequence

from scipy.sparse import csr_array

from cmgl_utils.data.inputs import OmicArrays
from cmgl_utils.graphs.measures import Measure
from cmgl_utils.graphs.neighbours import OmicNeighbours, Rule

COMPONENTS = 20  # of each omic; later components add more noise than signal


def build_fused_graph(
    components: OmicArrays, ks: Sequence[int], measures: Sequence[str], rule: Rule = "union"
) -> csr_array:
    """Sum the omics' nearest-neighbour graphs on the edges that `rule` selects.

    Args:
        components: each omic's principal components, of which the first `COMPONENTS` are used.
        ks: the neighbour counts, whose graphs are summed.
        measures: the name of each omic's similarity measure.
        rule: how the omics' edge sets are combined.

    Returns:
        The adjacency matrix. An edge's weight is the sum of its omics' measures.
    """
    points = OmicArrays([x[:, :COMPONENTS] for x in components.x], components.present)
    omics = zip(measures, points.x, points.present.T, strict=True)
    fitted = [Measure.fit(name, x[is_present]) for name, x, is_present in omics]
    search, n = OmicNeighbours(points, max(ks), fitted), len(points.present)
    graph = csr_array((n, n))
    for k in ks:
        edge_mask = search.to_graph(k, rule)
        for neighbours, measure in zip(search.by_omic, fitted, strict=True):
            weights = measure.convert_similarity(neighbours.similarity).clip(0)
            graph += edge_mask * neighbours.to_graph(k, weights)
    return graph
