"""Plot the features that distinguish groups: a patient heatmap, volcano plots and GSEA scores."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cmgl_utils.data.ordering import sort_groups
from cmgl_utils.evaluation.statistics import ALPHA
from cmgl_utils.plots.glyphs import truncate_name, truncate_names
from cmgl_utils.plots.theme import (
    GREY,
    add_labels,
    assign_colours,
    attach_data,
    make_axes_grid,
    make_panels,
    use_theme,
)

_UP_COLOUR, _DOWN_COLOUR = "#d55e00", "#0072b2"
_MAX_Z_SCORE, _MAX_PANELS, _LABEL_COUNT = 2.5, 12, 3
_TRACK_COLOURMAPS = ("Greys", "Purples", "Greens", "Oranges", "Blues")
_LEVEL_COLOURMAPS = ("Set2", "Set1", "Set3", "Accent")
_MAX_LEGEND_LEVELS = 20


@use_theme()
def plot_patient_heatmap(z: pd.DataFrame, annotations: pd.DataFrame) -> Figure:
    """Plot a heatmap with a column per patient, below a coloured track for each annotation.

    Args:
        z: patients × features, as z-scores.
        annotations: patients × tracks. Patients are ordered by the first, which has no missing
            value. A missing value is white.

    Returns:
        The figure.
    """
    groups = annotations.iloc[:, 0]
    codes = pd.Index(sort_groups(groups)).get_indexer(groups)
    annotations = annotations.iloc[np.argsort(codes, kind="stable")]
    z, track_count = z.loc[annotations.index], annotations.shape[1]
    tracks = [_map_track_colours(column, i) for i, (_, column) in enumerate(annotations.items())]
    legend = {label: colour for _, entries in tracks for label, colour in entries.items()}

    row_count = z.shape[1] + track_count
    figure, (ax,) = make_axes_grid(1, 0.135 * row_count + 0.15 * np.ceil(len(legend) / 4) + 0.2)
    options: dict = {"aspect": "auto", "interpolation": "none"}
    image = ax.imshow(z.T, cmap="RdBu_r", vmin=-_MAX_Z_SCORE, vmax=_MAX_Z_SCORE, **options)
    extent = (-0.5, len(z) - 0.5, -1, -1 - track_count)
    ax.imshow(np.stack([colours for colours, _ in tracks]), extent=extent, **options)
    ax.vlines(np.cumsum(np.bincount(codes))[:-1] - 0.5, -1 - track_count, row_count, "white", lw=1)
    ticks = [*(np.arange(track_count) - track_count - 0.5), *range(z.shape[1])]
    ax.set_yticks(ticks, [*truncate_names(annotations, 24), *truncate_names(z, 24)], size=7.5)
    ax.set(xticks=[], xlabel=f"{len(z):,} samples", ylim=(z.shape[1] - 0.5, -1 - track_count))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    figure.colorbar(image, ax=ax, label="z-score", shrink=0.5, extend="both")
    handles = [Patch(color=colour) for colour in legend.values()]
    labels = truncate_names(legend, 28)
    figure.legend(handles, labels, loc="outside lower center", ncols=4, fontsize=7.5)
    return attach_data(figure, pd.concat([annotations, z], axis=1).rename_axis("patient"))


def _map_track_colours(column: pd.Series, index: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Return each patient's RGBA colour in the track numbered `index`, and its legend entries."""
    colourmap = colormaps[_TRACK_COLOURMAPS[(index - 1) % len(_TRACK_COLOURMAPS)]]
    levels = sort_groups(column.dropna())
    if index and pd.api.types.is_float_dtype(column):
        levels = sorted(levels)
        shades = 0.25 + 0.7 * (np.array(levels) - levels[0]) / ((levels[-1] - levels[0]) or 1)
        palette = dict(zip(levels, map(tuple, colourmap(shades)), strict=True))
        shown = levels if len(levels) <= 5 else [levels[0], levels[-1]]
        legend = {f"{column.name} {level:.4g}": palette[level] for level in shown}
    else:
        palette = assign_colours(levels)
        if index:  # colours that differ from those of the first track
            colourmap = colormaps[_LEVEL_COLOURMAPS[(index - 1) % len(_LEVEL_COLOURMAPS)]]
            colours = colourmap if len(levels) <= colourmap.N else colormaps["tab20"]
            palette = {level: colours(i % colours.N) for i, level in enumerate(levels)}
        prefix = f"{column.name}: " if index else ""
        shown = levels if len(levels) <= _MAX_LEGEND_LEVELS or not index else []
        legend = {f"{prefix}{level}": palette[level] for level in shown}
    return to_rgba_array([palette.get(value, "white") for value in column]), legend


@use_theme()
def plot_volcano(tests: pd.DataFrame) -> Figure:
    """Draw a volcano plot of `tests`, from `compare_features`, for each of the first 12 groups."""
    tests = tests[tests["group"].isin(sort_groups(tests["group"])[:_MAX_PANELS])]
    figure, panels = make_panels(tests, "group", 2.1, 4, sharex=True, sharey=True)
    for ax, subset in panels:
        x, y = subset["effect"], -np.log10(subset["FDR-adjusted p"].clip(1e-300))
        sign = np.sign(x) * (subset["FDR-adjusted p"] < ALPHA)
        for value, colour in ((0, "#bbbbbb"), (-1, _DOWN_COLOUR), (1, _UP_COLOUR)):
            ax.plot(x[sign == value], y[sign == value], ".", ms=2.5, color=colour, rasterized=True)
        ax.axhline(-np.log10(ALPHA), color=GREY, linestyle="--", linewidth=0.8)
        for rank, row in enumerate(x[sign > 0].nlargest(_LABEL_COUNT).index):
            ax.annotate(
                truncate_name(subset.get("symbol", subset["feature"])[row], 14),
                (x[row], y[row]),
                (0.98, 0.94 - 0.09 * rank),
                textcoords="axes fraction",
                arrowprops={"arrowstyle": "-", "color": GREY, "lw": 0.4, "patchA": None},
                ha="right",
                size=7,
            ).set_in_layout(False)
        ax.margins(y=0.3)
        ax.locator_params(nbins=4)
    figure.axes[0].set_ylim(bottom=0)
    return add_labels(figure, "Cohen's d", "−log₁₀ FDR-adjusted p")


@use_theme()
def plot_running_scores(scores: pd.DataFrame) -> Figure:
    """Plot each group's rows of `scores`, from `compute_running_scores`, with a tick per gene."""
    figure, panels = make_panels(scores, "group", 2.1, sharex=True, sharey=True)
    bottom = min(0, scores["running score"].min()) - 0.08
    for ax, subset in panels:
        first, hits = subset.iloc[0], subset.dropna(subset="feature")
        term = textwrap.fill(truncate_name(first["term"].partition(" (GO:")[0], 64), 34)
        ax.set_title(f"{ax.get_title()}\n{term}", size=8)
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.plot(subset["rank"], subset["running score"], color="#009e73", linewidth=1.4)
        ax.plot(hits["rank"], np.full(len(hits), bottom), "|", color="#333333", ms=8, mew=0.5)
        text = f"NES {first['NES']:.2f}\np = {first['p']:.2g}"
        ax.text(0.98, 0.98, text, transform=ax.transAxes, ha="right", va="top", size=7.5)
        ax.locator_params(nbins=4)
    return add_labels(figure, "rank of the gene", "running score")
