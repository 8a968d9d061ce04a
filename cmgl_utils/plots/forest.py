"""Forest plots: an estimate and its interval per cohort, above the pooled estimate."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cmgl_utils.plots.glyphs import truncate_names
from cmgl_utils.plots.theme import GREY, add_labels, make_panels, use_theme

_COLOUR, _MARKED_COLOUR, _POOLED_COLOUR = "#333333", "#0072b2", "#d55e00"


@use_theme()
def plot_forest(
    table: pd.DataFrame,
    x_label: str,
    panel: str | None = None,
    null: float | None = 0.0,
    marked_label: str = "the paper's own cohort",
    max_columns: int = 4,
) -> Figure:
    """Plot a square and an interval for each cohort, and a diamond for each pooled estimate.

    Args:
        table: the columns `cohort` (the row's label), `estimate`, `low` and `high`. Optional are
            `is_pooled`, `is_marked`, a pooled row's `i_squared`, and `claimed`, which draws a
            dashed line in its panel.
        x_label: the x-axis label.
        panel: the column that splits the table into panels, which share their rows.
        null: the x coordinate of a solid line; None for no line.
        marked_label: the legend entry of the rows with `is_marked`.
        max_columns: the maximum number of panels in a row.

    Returns:
        The figure.
    """
    flags = {name: name in table and table[name].eq(True) for name in ("is_pooled", "is_marked")}
    table = table.assign(**flags).sort_values("is_pooled", kind="stable")
    labels = list(table["cohort"].unique())
    table["y"] = table["cohort"].map(labels.index)
    figure, panels = make_panels(table, panel, 0.9 + 0.17 * len(labels), max_columns)
    for ax, subset in panels:
        if null is not None:
            ax.axvline(null, color=GREY, linewidth=1)
        for claimed in subset["claimed"].dropna().unique() if "claimed" in subset else ():
            ax.axvline(claimed, color=_POOLED_COLOUR, linestyle="--", linewidth=1)
        rows = subset[~subset["is_pooled"]]
        colours = [_MARKED_COLOUR if is_marked else _COLOUR for is_marked in rows["is_marked"]]
        ax.hlines(rows["y"], rows["low"], rows["high"], colours, linewidth=1)
        ax.scatter(rows["estimate"], rows["y"], 12, colours, marker="s", zorder=2)
        for _, row in subset[subset["is_pooled"]].iterrows():
            _draw_diamond(ax, row)
        if (spec := ax.get_subplotspec()) and spec.is_first_col():
            ax.set_yticks(range(len(labels)), truncate_names(labels))
        else:
            ax.set_yticks([])  # drawing ticks takes most of the time
        ax.set_ylim(len(labels) - 0.4 + 2.2 * table["is_pooled"].any(), -0.7)
        ax.locator_params(axis="x", nbins=4)
    legend = {marked_label: _MARKED_COLOUR} if table["is_marked"].any() else None
    figure = add_labels(figure, x_label if len(panels) == 1 else "", "", legend)
    if len(panels) > 1:
        figure.supxlabel(x_label + "\n\n" * bool(legend), size=9)
    return figure


def _draw_diamond(ax: Axes, row: pd.Series) -> None:
    """Draw the pooled `row` as a diamond, with its values below it."""
    estimate, low, high, y = row[["estimate", "low", "high", "y"]]
    ax.fill([low, estimate, high, estimate], [y, y - 0.4, y, y + 0.4], _POOLED_COLOUR, zorder=3)
    heterogeneity = f", I² = {row['i_squared']:.0%}" if pd.notna(row.get("i_squared")) else ""
    ax.text(
        0.5,
        y + 0.8,
        f"{estimate:z.3f}{heterogeneity}\n({low:z.3f} to {high:z.3f})",
        transform=ax.get_yaxis_transform(),
        ha="center",
        va="top",
        size=7.5,
        backgroundcolor="white",
    )
