"""Plot several graphs of the same patients on their first two principal components."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from sklearn.utils.extmath import randomized_svd

from cmgl_utils.data.ordering import sort_groups
from cmgl_utils.plots.model_stages import tabulate_graphs
from cmgl_utils.plots.theme import (
    add_labels,
    assign_colours,
    attach_data,
    make_axes_grid,
    use_theme,
)


@use_theme()
def plot_edge_rules(graphs: Mapping[str, np.ndarray], x: np.ndarray, y: np.ndarray) -> Figure:
    """Plot a panel for each graph, in which an isolated patient is a hollow point.

    Args:
        graphs: symmetric adjacency matrices, keyed by panel title.
        x: patients × features, from which the principal components are computed.
        y: each patient's class, which determines the colour.

    Returns:
        The figure.
    """
    left_vectors, singular_values, _ = randomized_svd(x - x.mean(axis=0), 2, random_state=0)
    # With one feature there is one component, so the second coordinate is 0.
    coordinates = np.pad(left_vectors * singular_values, ((0, 0), (0, 2 - len(singular_values))))
    palette = assign_colours(sort_groups(y))
    point_colours = [palette[label] for label in y]
    figure, axes = make_axes_grid(len(graphs), 3.2)
    nodes = pd.DataFrame(coordinates, columns=["x", "y"]).assign(subtype=y)
    attach_data(figure, tabulate_graphs(nodes, graphs))
    for ax, (title, graph) in zip(axes, graphs.items(), strict=True):
        segments = list(coordinates[np.argwhere(np.triu(graph))])
        ax.add_collection(LineCollection(segments, color="#999999", linewidth=0.3, zorder=0))
        face_colours = np.where(graph.any(axis=1)[:, None], to_rgba_array(point_colours), 1.0)
        ax.scatter(
            coordinates[:, 0],
            coordinates[:, 1],
            s=20,
            facecolors=face_colours,
            edgecolors=point_colours,
        )
        ax.set(title=title, xticks=[], yticks=[])
    return add_labels(figure, "PC 1", "PC 2", palette)
