"""Figures that illustrate the two stages of CMGL."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch
from scipy import sparse
from scipy.special import expit

from cmgl_utils.data.ordering import sort_groups
from cmgl_utils.plots.glyphs import truncate_name
from cmgl_utils.plots.theme import (
    GREY,
    add_labels,
    assign_colours,
    attach_data,
    make_axes_grid,
    make_panels,
    use_theme,
)

_STAGE_1_FILL, _STAGE_2_FILL, _DATA_FILL = "#d9ecf7", "#fbe3d3", "#eeeeee"
# The centre (x, y), text and fill colour of each node of the architecture diagram.
_NODES = {
    "omics": (0, 1.5, "Omics x\nof a patient", _DATA_FILL),
    "encoder": (2, 3, "Encoder\nper omic", _STAGE_1_FILL),
    "evidence": (4, 3, "Evidence e\nDirichlet α", _STAGE_1_FILL),
    "quality": (6, 3, "Quality\nscore q", _STAGE_1_FILL),
    "confidence": (8, 3, "Confidence r\n(frozen)", _STAGE_1_FILL),
    "tokens": (2, 1.5, "Encoder +\nomic identity", _STAGE_2_FILL),
    "attention": (4, 1.5, "Attention\nacross omics", _STAGE_2_FILL),
    "gate": (6, 1.5, "Two gates,\none vector", _STAGE_2_FILL),
    "sage": (8, 1.5, "GraphSAGE\n+ residual", _STAGE_2_FILL),
    "subtype": (10, 1.5, "Embedding,\nsubtype", _DATA_FILL),
    "neighbours": (2, 0, "Neighbours\nin each omic", _STAGE_2_FILL),
    "graph": (6, 0, "Intersection\ngraph", _STAGE_2_FILL),
}
_PATHS = [
    ("omics", "encoder", "evidence", "quality", "confidence", "gate"),
    ("omics", "tokens", "attention", "gate", "sage", "subtype"),
    ("omics", "neighbours", "graph", "sage"),
]


@use_theme()
def plot_architecture() -> Figure:
    """Draw the data flow of the paper's model.

    Returns:
        A diagram with Stage 1 in the top row and Stage 2 below it.
    """
    figure, (ax,) = make_axes_grid(1, 3.3)
    for x, y, text, fill in _NODES.values():
        corner = (x - 0.72, y - 0.33)
        ax.add_patch(FancyBboxPatch(corner, 1.44, 0.66, "round,pad=0.06", fc=fill, ec=GREY))
        ax.text(x, y, text, ha="center", va="center", size=8.5)
    for start, end in (edge for path in _PATHS for edge in pairwise(path)):
        tail, tip = np.array(_NODES[start][:2], float), np.array(_NODES[end][:2], float)
        inset = np.sign(tip - tail) * ([0.8, 0] if tail[1] == tip[1] else [0.35, 0.42])
        style = {"arrowstyle": "-|>", "color": "#444", "ls": "--" if start == "confidence" else "-"}
        ax.annotate("", tuple(tip - inset), tuple(tail + inset), arrowprops=style)
    ax.text(5, 3.6, "Stage 1: how far to trust each omic", ha="center", color="#0072b2")
    ax.text(5, -0.75, "Stage 2: fuse the omics, consult similar patients", ha="center", c="#b34d00")
    ax.text(7.35, 2.15, "Stage 2 cannot change it", size=8, color="#666666")
    ax.set(xlim=(-0.9, 10.9), ylim=(-0.9, 3.9))
    ax.axis("off")
    return figure


@use_theme()
def plot_dirichlet(alphas: pd.DataFrame) -> Figure:
    """Draw three-class Dirichlet densities on the simplex, shaded by their fourth root.

    Args:
        alphas: concentration parameters, indexed by patient and omic, with a column per class.

    Returns:
        A grid of panels, with a row per patient and a column per omic.
    """
    table = pd.DataFrame({"title": alphas.index.map("\n".join)})
    omic_count = alphas.index.get_level_values(1).nunique()
    figure, panels = make_panels(table, "title", 2.0, omic_count)
    attach_data(figure, alphas.rename_axis(["patient", "omic"]))
    steps = np.linspace(0, 1, 61)
    points = np.array([(a, b, 1 - a - b) for a in steps for b in steps if a + b < 1 + 1e-9])
    x, y = points[:, 1] + points[:, 2] / 2, points[:, 2].clip(0) * 0.866
    label_coordinates = [(0.1, -0.26), (0.9, -0.26), (0.5, 0.9)]
    for (ax, subset), alpha in zip(panels, alphas.to_numpy(float), strict=True):
        log_density = np.log(points.clip(0.004)) @ (alpha - 1)
        intensity = np.exp((log_density - log_density.max()) / 4)
        ax.tripcolor(x, y, intensity, cmap="Blues", vmin=0, vmax=1.15)
        ax.plot([0, 1, 0.5, 0], [0, 0, 0.866, 0], color=GREY, linewidth=1)
        for subtype, value, xy in zip(alphas, alpha, label_coordinates, strict=True):
            text = f"{truncate_name(subtype, 14)}\nα = {value:.1f}"
            ax.text(*xy, text, ha="center", va="bottom", size=7)
        ax.set_title(subset["title"].iloc[0], size=8.5)
        ax.set(xlim=(-0.2, 1.2), ylim=(-0.3, 1.15), aspect="equal")
        ax.axis("off")
    return figure


@use_theme()
def plot_trust(profiles: pd.DataFrame, midpoint: float, width: float, omic: str) -> Figure:
    """Draw profiles on the sigmoid that maps typicality to trust.

    Args:
        profiles: columns `typicality`, `trust` and `kind`, which has two values.
        midpoint: the typicality at which trust is 0.5.
        width: the scale of the sigmoid.
        omic: the omic's name, for the x axis.

    Returns:
        A scatter plot coloured by `kind`, with the sigmoid as a line.
    """
    palette = dict(zip(profiles["kind"].unique(), ["#0072b2", "#d55e00"], strict=True))
    typicality = np.append(profiles["typicality"], midpoint)
    grid = np.linspace(typicality.min() - 0.3, typicality.max() + 0.3, 400)
    figure, (ax,) = make_axes_grid(1, 2.0)
    attach_data(figure, profiles)
    ax.plot(grid, expit((grid - midpoint) / width), color=GREY, lw=1)
    for kind, rows in profiles.groupby("kind", sort=False):
        ax.scatter(rows["typicality"], rows["trust"], 22, palette[kind], alpha=0.5, lw=0, zorder=2)
    return add_labels(figure, f"typicality κ of {omic}", "trust t", palette)


@use_theme()
def plot_confidence(confidence: pd.DataFrame) -> Figure:
    """Draw each held-out patient's confidences as a stacked bar.

    Args:
        confidence: columns `method`, `patient`, `omic` and `confidence`.

    Returns:
        A panel per method, with patients sorted by the omic of highest mean confidence.
    """
    palette = assign_colours(confidence["omic"])
    figure, panels = make_panels(confidence, "method", 1.7, max_columns=1)
    for ax, subset in panels:
        wide = subset.pivot_table("confidence", "patient", "omic", fill_value=0, sort=False)
        wide = wide.sort_values(wide.mean().idxmax())
        wide = pd.concat([wide, wide[-1:]])  # `step="post"` gives the last row no width
        colours = [palette[omic] for omic in wide]
        ax.stackplot(np.arange(len(wide)), wide.to_numpy().T, colors=colours, step="post", lw=0)
        ax.margins(0)
    return add_labels(figure, "held-out patients, in order of confidence", "confidence", palette)


@use_theme()
def plot_graphs(layout: pd.DataFrame, graphs: Mapping[str, sparse.csr_array]) -> Figure:
    """Draw several graphs of the same patients on one t-SNE layout.

    Args:
        layout: columns `x`, `y` and `subtype`, with a row per node.
        graphs: symmetric adjacency matrices by name, in the row order of `layout`.

    Returns:
        A panel per graph, titled with its name and edge count.
    """
    coordinates = layout[["x", "y"]].to_numpy()
    palette = assign_colours(sort_groups(layout["subtype"]))
    colours = [palette[subtype] for subtype in layout["subtype"]]
    figure, axes = make_axes_grid(len(graphs), 2.9, max_columns=2 if len(graphs) <= 4 else 3)
    attach_data(figure, tabulate_graphs(layout, graphs))
    for ax, (name, graph) in zip(axes, graphs.items(), strict=True):
        edges = np.column_stack(sparse.triu(graph).nonzero())
        opacity = np.clip(300 / (len(edges) + 1), 0.03, 0.8)
        ax.add_collection(LineCollection(coordinates[edges], color="#333", lw=0.5, alpha=opacity))
        ax.scatter(layout["x"], layout["y"], s=7, c=colours, lw=0, zorder=2)
        ax.set(xticks=[], yticks=[], title=f"{name}: {len(edges):,} edges")
    return add_labels(figure, "t-SNE 1", "t-SNE 2", palette)


def tabulate_graphs(nodes: pd.DataFrame, graphs: Mapping[str, Any]) -> pd.DataFrame:
    """Return `nodes`, numbered from 0, with a column of neighbours for each of `graphs`."""
    table = nodes.reset_index(drop=True).rename_axis("node")
    for name, graph in graphs.items():
        rows = sparse.lil_array(graph).rows
        table[f"neighbours in {name}"] = [" ".join(map(str, row)) for row in rows]
    return table
