"""Plot the benchmark's methods in order of mean macro-F1, beside their CPU time."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cmgl_utils.plots.theme import add_labels, attach_data, make_axes_grid, use_theme

# The legend entry and colour of each method family. CMGL+ has an entry of its own.
_STYLES = {
    "cmgl-plus": ("CMGL+, ours", "#d55e00"),
    "cmgl": ("the paper's CMGL", "#0072b2"),
    "deep": ("other deep models", "#56b4e9"),
    "simple": ("simple models", "#666666"),
}


@use_theme()
def plot_method_ranking(
    scores: pd.DataFrame, families: Mapping[str, str], show_cost: bool
) -> Figure:
    """Plot each method's mean macro-F1, in descending order.

    Args:
        scores: a row per fit, with `cohort`, `method`, `macro_f1` and `seconds`.
        families: each method's family: `cmgl`, `deep` or `simple`.
        show_cost: add a panel with the mean `seconds`.

    Returns:
        The figure.
    """
    means = scores.groupby("method")[["macro_f1", "seconds"]].mean().sort_values("macro_f1")
    cohorts = scores["cohort"].unique()
    title = f"{len(cohorts)} tasks" if len(cohorts) > 1 else cohorts[0]
    colours = [_STYLES[name if name in _STYLES else families[name]][1] for name in means.index]

    figure, axes = make_axes_grid(1 + show_cost, 3.0, sharey=True)
    _draw_points(axes[0], title, means["macro_f1"], colours, ".3f")
    add_labels(figure, "macro_f1", "", dict(_STYLES.values()))
    if show_cost:
        _draw_points(axes[-1], "Cost", means["seconds"], colours, ".2g")
        axes[-1].set(xscale="log", xlabel="CPU seconds per fit")
        axes[-1].xaxis.set_major_formatter("{x:g}")
    return attach_data(figure, means if show_cost else means[["macro_f1"]])


def _draw_points(
    ax: Axes, title: str, values: pd.Series, colours: list[str], format_spec: str
) -> None:
    """Draw a point for each method in `values`, annotated with its value."""
    ax.scatter(values, values.index, 60, colours, zorder=2)
    for method, value in values.items():
        text = format(value, format_spec)
        ax.annotate(text, (value, method), (8, 0), textcoords="offset points", va="center")
    ax.grid(axis="y")
    ax.margins(x=0.2)
    ax.set_title(title)
