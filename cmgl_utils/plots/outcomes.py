"""Plots of predicted against observed outcomes."""

import pandas as pd
from matplotlib.figure import Figure

from cmgl_utils.plots.theme import GREY, add_labels, make_panels, use_theme

_COLOUR, _OUTSIDE_COLOUR = "#0072b2", "#d55e00"


@use_theme()
def plot_survival_calibration(table: pd.DataFrame) -> Figure:
    """Return a panel per horizon of `table`, the result of `tabulate_calibration`."""
    figure, panels = make_panels(table, "horizon", 2.5, sharex=True, sharey=True)
    for ax, rows in panels:
        ax.axline((0, 0), (1, 1), color=GREY, linestyle="--", linewidth=1)
        ax.vlines(rows["predicted survival"], rows["low"], rows["high"], _COLOUR, linewidth=1)
        ax.plot(rows["predicted survival"], rows["observed survival"], "o", color=_COLOUR, ms=4)
        ax.set(xlim=(0, 1.03), ylim=(0, 1.03), aspect="equal")
    return add_labels(figure, "predicted survival", "observed survival")


@use_theme()
def plot_predicted_values(table: pd.DataFrame) -> Figure:
    """Plot `table`'s `value` against its `prediction`, marking those outside `lower` to `upper`."""
    figure, [(ax, _)] = make_panels(table, None, 3.2)
    is_covered = table["value"].between(table["lower"], table["upper"])
    colours = is_covered.map({True: _COLOUR, False: _OUTSIDE_COLOUR})
    ax.scatter(table["prediction"], table["value"], s=9, c=colours, alpha=0.7, linewidths=0)
    ax.axline((table["value"].mean(),) * 2, slope=1, color=GREY, linestyle="--", linewidth=1)
    legend = {"inside its interval": _COLOUR, "outside its interval": _OUTSIDE_COLOUR}
    return add_labels(figure, "predicted value", "observed value", legend)
