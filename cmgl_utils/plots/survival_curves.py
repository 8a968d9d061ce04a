"""Kaplan–Meier curves and hazard ratios."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from cmgl_utils.data.ordering import sort_groups
from cmgl_utils.plots.forest import plot_forest
from cmgl_utils.plots.glyphs import truncate_names
from cmgl_utils.plots.theme import add_labels, assign_colours, attach_data, make_panels, use_theme

_MAX_BANDED_GROUPS = 8  # with more groups, the bands would hide the curves


@use_theme()
def plot_kaplan_meier(curves: pd.DataFrame, panel: str | None = None) -> Figure:
    """Plot each group's curve above its numbers at risk, with 95% bands for up to 8 groups.

    A tick on a curve marks a censored patient, and each panel states its log-rank p-value.

    Args:
        curves: the result of `SurvivalAnalysis.estimate_curves`.
        panel: the column that splits the table into panels.

    Returns:
        The figure.
    """
    palette = assign_colours(sort_groups(curves["group"]))
    names = dict(zip(palette, truncate_names(palette, 18), strict=True))
    figure, panels = make_panels(curves, panel, 2.3 + 0.16 * len(palette))
    bottom, top = -0.15 - 0.085 * len(palette), 1.03
    for ax, subset in panels:
        max_time = max(subset["years"].max(), 1e-3)
        locator = MaxNLocator(5, steps=[1, 2, 5, 10])
        ticks = [tick for tick in locator.tick_values(0, max_time) if tick <= max_time]
        for row, group in enumerate(sort_groups(subset["group"])):
            steps, colour = subset[subset["group"] == group], palette[group]
            censored = steps[steps["censored"] > 0]
            ax.plot(censored["years"], censored["survival"], "|", color=colour, ms=4.5, mew=0.7)
            ax.step(steps["years"], steps["survival"], where="post", color=colour, linewidth=1.4)
            if len(palette) <= _MAX_BANDED_GROUPS:
                band = (steps["years"], steps["low"], steps["high"])
                ax.fill_between(*band, step="post", color=colour, alpha=0.13, linewidth=0)
            y = -0.19 - 0.085 * row
            ax.annotate(
                names[group],
                (0, y),
                (-3, 0),
                xycoords=ax.get_yaxis_transform(),
                textcoords="offset points",
                color=colour,
                ha="right",
                size=7.5,
            )
            for tick in ticks:
                count = max(steps.loc[steps["years"] >= tick, "at risk"], default=0)
                ax.text(tick, y, f"{count:.0f}", color=colour, ha="center", size=7.5)
        if pd.notna(p_value := subset["log-rank p"].iloc[0]):
            relation = "< 0.0001" if p_value < 1e-4 else f"= {p_value:.2g}"
            ax.text(0, 0.04, f"Log-rank p {relation}", size=8)
        ax.text(0, -0.09, "Number at risk", size=7.5, color="#555555")
        ax.axhline(0, color="#cccccc", linewidth=0.8)
        ax.set(xticks=ticks, yticks=[0, 0.25, 0.5, 0.75, 1])
        ax.set(xlim=(-0.07 * max_time, 1.05 * max_time), ylim=(bottom, top))
    add_labels(figure, "years", "survival probability", palette)
    for ax in figure.axes:
        ax.yaxis.label.set_y((0.5 - bottom) / (top - bottom))  # above the at-risk table
    return figure


@use_theme()
def plot_hazard_ratios(summary: pd.DataFrame) -> Figure:
    """Draw a forest plot of hazard ratios on a logarithmic axis, with and without adjustment.

    Args:
        summary: `SurvivalAnalysis.summarise_groups` by endpoint and group, with at least one ratio.

    Returns:
        A panel for each endpoint. The reference group has no interval.
    """
    parts = []
    for prefix in ("", "covariate-adjusted "):
        part = summary[[f"{prefix}{name}" for name in ("HR", "low", "high")]].astype(float)
        part = part.set_axis(["estimate", "low", "high"], axis=1).reset_index()
        parts.append(part.assign(adjusted=bool(prefix)))
    table = pd.concat(parts).sort_index(kind="stable").dropna(subset="estimate")
    table = table[table["low"].notna() | ~table["adjusted"]].reset_index(drop=True)
    suffixes = np.select(
        [table["adjusted"], table["low"].isna()], [", adjusted", ", reference"], ""
    )
    names = pd.Series(truncate_names(table["group"], 24))
    rows = table.assign(cohort=names + suffixes, is_marked=table["adjusted"])
    figure = plot_forest(rows, "Hazard ratio (95% interval)", "endpoint", 1, "covariate-adjusted")
    low, high = (
        table[["low", "estimate"]].min(axis=None),
        table[["high", "estimate"]].max(axis=None),
    )
    for ax in figure.axes:
        ax.set(xscale="log", xlim=(max(low / 1.2, 1e-3), min(high * 1.2, 1e3)))
        ax.xaxis.set_major_locator(LogLocator(2 if high / low < 100 else 10))
        ax.xaxis.set_major_formatter("{x:.3g}")
        ax.minorticks_off()
    return attach_data(figure, table)
