"""General charts. Each takes a tidy table and the names of its columns, and returns a figure."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cmgl_utils.data.ordering import sort_groups
from cmgl_utils.evaluation.statistics import ALPHA
from cmgl_utils.plots.glyphs import measure_width, truncate_names
from cmgl_utils.plots.theme import (
    GREY,
    add_labels,
    assign_colours,
    attach_data,
    format_label,
    get_fixed_colour,
    make_axes_grid,
    make_panels,
    use_theme,
)


@use_theme()
def plot_categories(
    table: pd.DataFrame,
    value: str,
    category: str,
    panel: str | None = None,
    hue: str | None = None,
    kind: Literal["bar", "box", "violin", "points"] = "bar",
    reference_x: float | None = None,
    max_columns: int = 3,
    share_axes: bool = True,
) -> Figure:
    """Plot the distribution of a value, with a row per category.

    Args:
        table: a row per observation.
        value: the column on the x axis.
        category: the column on the y axis.
        panel: the column that splits the table into panels.
        hue: the column that determines the colour. The default is `category`.
        kind: `bar` shows mean ± SD; the others show the distribution.
        reference_x: the x coordinate of a dashed reference line.
        max_columns: the maximum number of panels in a row.
        share_axes: use the same categories and scale in every panel.

    Returns:
        The figure.
    """
    import seaborn as sns  # slow to import

    palette = assign_colours(table[hue or category])
    table = table.assign(row=table[category].astype(str))
    row_count = (
        table.groupby(panel)["row"].nunique().max()
        if panel and not share_axes
        else table["row"].nunique()
    )
    is_dodged = bool(hue and table.groupby([panel or "row", "row"])[hue].nunique().max() > 1)
    height = 0.6 + row_count * (0.1 + 0.11 * (len(palette) if is_dodged else 1))
    figure, panels = make_panels(
        table, panel, height, max_columns, sharex=share_axes, sharey=share_axes
    )
    for ax, subset in panels:
        order = list((table if share_axes else subset)["row"].unique())
        options = {"data": subset, "x": value, "y": "row", "order": order, "orient": "h", "ax": ax}
        options |= {"hue": hue or category, "palette": palette, "legend": False, "dodge": is_dodged}
        options |= {"hue_order": list(palette)}
        if kind == "bar":
            sns.barplot(**options, errorbar="sd", saturation=1, err_kws={"lw": 1, "color": "#666"})
        elif kind == "box":
            sns.boxplot(**options, fill=False, fliersize=1.5, linewidth=1.1)
        elif kind == "violin":
            sns.violinplot(**options, inner="quart", cut=0, fill=False, linewidth=1.1)
        else:
            sns.stripplot(**options, size=5, alpha=0.7, jitter=False)
        ax.set_yticks(range(len(order)), truncate_names(order))
        ax.grid(axis="x")
        if reference_x is not None:
            ax.axvline(reference_x, color=GREY, linestyle="--", linewidth=1)
    return add_labels(figure, value, category, palette if hue else None)


@use_theme()
def plot_curves(
    table: pd.DataFrame,
    x: str,
    y: str,
    hue: str,
    panel: str | None = None,
    show_diagonal: bool = False,
    share_axes: bool = True,
    log_x: bool = False,
    max_columns: int = 3,
    x_label: str | None = None,
    interval: tuple[str, str] | None = None,
) -> Figure:
    """Plot the mean of `y` at each `x`, with a line per value of `hue`.

    Args:
        table: a row per observation.
        x: the column on the x axis.
        y: the column to average.
        hue: the column that identifies a line.
        panel: the column that splits the table into panels.
        show_diagonal: draw the identity line.
        share_axes: use the same y scale in every panel.
        log_x: use a logarithmic x axis.
        max_columns: the maximum number of panels in a row.
        x_label: the x-axis label. The default is `x`.
        interval: the columns that hold the lower and upper limits of a band around each line.

    Returns:
        The figure.
    """
    palette = assign_colours(table[hue])
    figure, panels = make_panels(table, panel, 2.3, max_columns, sharey=share_axes)
    for ax, subset in panels:
        for level, rows in subset.groupby(hue, sort=False):
            means = rows.groupby(x)[y].mean().dropna()
            ax.plot(means, color=palette[level], marker="o" * (len(means) < 20), ms=3.5, lw=1.4)
            if interval:
                low, high = (rows.groupby(x)[column].mean() for column in interval)
                ax.fill_between(low.index, low, high, color=palette[level], alpha=0.15, lw=0)
                if len(low) == 1:  # a band of one point has no width
                    ax.vlines(low.index, low, high, palette[level], linewidth=1.2)
        if show_diagonal:
            ax.axline((0, 0), (1, 1), color=GREY, linestyle="--", linewidth=1)
        if log_x:
            ax.set_xscale("log")
            ax.minorticks_off()
        if len(ticks := sorted(subset[x].unique())) <= 6:
            ax.set_xticks(ticks, [f"{tick:.2g}" for tick in ticks])
        ax.grid()
    return add_labels(figure, x_label or x, y, palette)


@use_theme()
def plot_scatter(
    table: pd.DataFrame, hue: str, panel: str | None = None, projection_name: str = "t-SNE"
) -> Figure:
    """Plot patients on the first two dimensions of a projection.

    Args:
        table: a row per patient, with the columns `x` and `y`.
        hue: the column that determines the colour.
        panel: the column that splits the table into panels.
        projection_name: the projection's name, for the axis labels.

    Returns:
        The figure.
    """
    palette = assign_colours(sort_groups(table[hue]))
    figure, panels = make_panels(table, panel, 2.7 if panel else 3.8)
    for ax, subset in panels:
        size = float(np.clip(5000 / len(subset), 3, 30))
        colours = [palette[name] for name in subset[hue]]
        ax.scatter(subset["x"], subset["y"], size, colours, alpha=0.85, linewidths=0)
        ax.set(xticks=[], yticks=[])
    return add_labels(figure, f"{projection_name} 1", f"{projection_name} 2", palette)


@use_theme()
def plot_differences(table: pd.DataFrame, x_label: str, panel: str = "cohort") -> Figure:
    """Plot each method's difference and its interval, with a filled marker if it is significant.

    Args:
        table: the columns `method`, `difference`, `low`, `high` and `p`.
        x_label: the x-axis label.
        panel: the column that splits the table into panels.

    Returns:
        The figure.
    """
    order = list(table["method"].unique())
    colours = {method: get_fixed_colour(method) or "#333333" for method in order}
    figure, panels = make_panels(table, panel, 0.7 + 0.19 * len(order), 4, sharey=True)
    for ax, subset in panels:
        ax.axvline(0, color=GREY, linewidth=1)
        for row in subset.itertuples():
            y, colour = order.index(row.method), colours[row.method]
            ax.plot([row.low, row.high], [y, y], color=colour, linewidth=1.3)
            fill = colour if row.p < ALPHA else "white"
            ax.plot(row.difference, y, "o", color=colour, markerfacecolor=fill, markersize=5)
        ax.set_yticks(range(len(order)), order)
        ax.set_ylim(len(order) - 0.5, -0.5)
        ax.locator_params(axis="x", nbins=3)
    figure = add_labels(figure, "", "method")
    figure.supxlabel(x_label, size=9)
    return figure


@use_theme()
def plot_heatmaps(
    matrices: Mapping[str, pd.DataFrame],
    colourbar_label: str,
    format_spec: str = ".2f",
    diverging: bool = False,
) -> Figure:
    """Plot matrices as heatmaps on one colour scale.

    Args:
        matrices: the tables by panel title. The names of their axes label the plot's axes.
        colourbar_label: the colour bar's label.
        format_spec: the format of the cell values, which are shown for up to 12 rows and columns.
        diverging: use a diverging scale, centred on 0.

    Returns:
        The figure.
    """
    first = next(iter(matrices.values()))
    values = np.concatenate([matrix.to_numpy(float).ravel() for matrix in matrices.values()])
    low, high = np.nanmin(values), np.nanmax(values)
    low, high = (-max(high, -low), max(high, -low)) if diverging else (low, high)
    label_width = max(map(measure_width, truncate_names(first.columns, 24)))
    n_columns = min(len(matrices), 1 if label_width > 20 else 2)
    is_rotated = label_width * first.shape[1] * n_columns > 70
    height = 0.8 + 0.5 * is_rotated + len(first) * (0.3 if len(first) <= 12 else 0.16)
    norm, colourmap = Normalize(low, high), "RdBu_r" if diverging else "Blues"
    figure, axes = make_axes_grid(len(matrices), height, n_columns)
    for ax, title, matrix in zip(axes, truncate_names(matrices), matrices.values(), strict=True):
        hides_rows = ax is not axes[0] and matrix.index.equals(first.index)
        hides_rows &= not (spec := ax.get_subplotspec()) or not spec.is_first_col()
        is_metric = matrix.columns.name == "metric"
        x_labels = map(format_label, matrix.columns) if is_metric else matrix.columns
        mesh = ax.pcolormesh(matrix.to_numpy(float), cmap=colourmap, norm=norm)
        if max(matrix.shape) <= 12:
            _annotate_cells(ax, mesh, matrix.to_numpy(float), format_spec)
        y_labels = [] if hides_rows else truncate_names(matrix.index, 28)
        ax.set_xticks(np.arange(matrix.shape[1]) + 0.5, truncate_names(x_labels, 24))
        ax.set_yticks(np.arange(len(y_labels)) + 0.5, y_labels)
        ax.invert_yaxis()
        ax.spines[:].set_visible(False)
        ax.set(title=title, xlabel=format_label(matrix.columns.name or ""))
        ax.set_ylabel("" if hides_rows else format_label(matrix.index.name or ""))
        ax.tick_params(axis="y", rotation=0, length=0)
        ax.tick_params(axis="x", length=0)
        for tick in ax.get_xticklabels():
            tick.set(rotation=35 * is_rotated, ha="right" if is_rotated else "center")
    figure.colorbar(axes[0].collections[0], ax=axes, label=colourbar_label, shrink=0.8, aspect=25)
    cells = {
        title: matrix.rename_axis(index="row", columns="column").stack(future_stack=True)
        for title, matrix in matrices.items()
    }
    return attach_data(figure, pd.concat(cells, names=["panel"]).to_frame(colourbar_label))


def _annotate_cells(ax: Axes, mesh: QuadMesh, values: np.ndarray, format_spec: str) -> None:
    """Write each of `values` in its cell of `mesh`, in white where the cell is dark."""
    brightness = mesh.to_rgba(values)[..., :3] @ [0.299, 0.587, 0.114]
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            colour = "white" if brightness[row, column] < 0.6 else "#222222"
            text = ax.text(column + 0.5, row + 0.5, format(value, format_spec), size=8, c=colour)
            text.set(ha="center", va="center", in_layout=False)


@use_theme()
def plot_radar(scores: pd.DataFrame, metrics: list[str]) -> Figure:
    """Return a radar chart per cohort in `scores`, of each method's mean on each of `metrics`."""
    palette = assign_colours(scores["method"])
    figure, panels = make_panels(scores, "cohort", 3.4, 2, subplot_kw={"projection": "polar"})
    angles = np.linspace(0, 2 * np.pi, len(metrics) + 1) + np.pi / 2 + np.pi / len(metrics)
    for ax, subset in panels:
        table = subset.groupby("method")[metrics].mean()
        for method, means in table.iterrows():
            ax.plot(angles, [*means, means.iloc[0]], color=palette[method], linewidth=1.3)
        ax.set_xticks(angles[:-1] % (2 * np.pi), [format_label(metric) for metric in metrics])
        ax.tick_params(axis="x", pad=12)
        ax.tick_params(axis="y", labelsize=7, labelcolor="#666666")
        low, high = table.min(axis=None) - 0.05, table.max(axis=None) + 0.01
        ax.set(yticks=MaxNLocator(4).tick_values(low, high), ylim=(low, high))
    return add_labels(figure, "", "", palette)


@use_theme()
def plot_call_probabilities(calls: pd.DataFrame) -> Figure:
    """Return a strip plot of the classified patients in `calls`, hollow if `in_doubt`."""
    calls = calls.dropna(subset="subtype")
    palette = assign_colours(sort_groups(calls["subtype"]))
    figure, (ax,) = make_axes_grid(1, 0.6 + 0.3 * len(palette))
    attach_data(figure, calls[["subtype", "probability", "in_doubt"]])
    size, rng = float(np.clip(5000 / len(calls), 4, 28)), np.random.default_rng(0)
    for row, (subtype, colour) in enumerate(palette.items()):
        subset = calls[calls["subtype"] == subtype]
        fills = ["none" if in_doubt else colour for in_doubt in subset["in_doubt"]]
        y = row + rng.uniform(-0.28, 0.28, len(subset))
        ax.scatter(subset["probability"], y, size, fills, edgecolors=colour, linewidths=0.8)
    ax.set_yticks(range(len(palette)), truncate_names(palette, 36))
    ax.set(xlim=(0, 1.02), ylim=(len(palette) - 0.5, -0.5))
    ax.grid(axis="x")
    return add_labels(figure, "probability of the call", "subtype")
