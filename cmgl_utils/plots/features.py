"""Plot the feature attributions of a model's predictions, and a panel's stability."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cmgl_utils.analysis.symbols import label_features
from cmgl_utils.plots.glyphs import truncate_names
from cmgl_utils.plots.theme import GREY, add_labels, assign_colours, make_panels, use_theme

_MAX_PANELS = 12


@use_theme()
def plot_attributions(table: pd.DataFrame) -> Figure:
    """Return bar charts of `table`, from `explain(by="subtype")`, for the first 12 subtypes."""
    table = table[table["subtype"].isin(table["subtype"].unique()[:_MAX_PANELS])]
    labels = table.groupby("omic")["feature"].transform(
        lambda names: names.map(label_features(pd.Index(names.unique())))
    )
    table = table.assign(symbol=labels)
    palette = assign_colours(table["omic"])
    height = 0.6 + 0.21 * table["subtype"].value_counts().max()
    figure, panels = make_panels(table, "subtype", height)
    for ax, subset in panels:
        colours = [palette[omic] for omic in subset["omic"]]
        ax.barh(range(len(subset)), subset["attribution"], color=colours)
        arrows = np.where(subset["z"] > 0, " ↑", " ↓")
        names = np.char.add(truncate_names(subset["symbol"], 22), arrows)
        ax.set_yticks(range(len(subset)), names)
        ax.set_ylim(len(subset) - 0.5, -0.5)
        ax.locator_params(axis="x", nbins=4)
        ax.grid(axis="x")
    return add_labels(figure, "attribution", "feature", palette)


@use_theme()
def plot_frequencies(table: pd.DataFrame, threshold: float) -> Figure:
    """Return a bar per row of `table` (`label`, `omic`, `frequency`), and a line at `threshold`."""
    palette = assign_colours(table["omic"])
    figure, ((ax, _),) = make_panels(table, None, 0.6 + 0.19 * len(table))
    ax.barh(range(len(table)), table["frequency"], color=[palette[omic] for omic in table["omic"]])
    ax.axvline(threshold, color=GREY, linestyle="--", linewidth=1)
    ax.set_yticks(range(len(table)), truncate_names(table["label"]))
    ax.set(xlim=(0, 1), ylim=(len(table) - 0.5, -0.5))
    ax.grid(axis="x")
    return add_labels(figure, "selection frequency", "feature", palette)
