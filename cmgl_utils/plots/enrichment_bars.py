"""A bar chart of each group's enriched gene sets."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cmgl_utils.evaluation.statistics import ALPHA
from cmgl_utils.plots.glyphs import truncate_name
from cmgl_utils.plots.theme import (
    GREY,
    add_labels,
    assign_colours,
    attach_data,
    make_axes_grid,
    use_theme,
)


@use_theme()
def plot_enrichment(terms: pd.DataFrame, term_count: int = 5) -> Figure:
    """Plot −log₁₀ of the FDR-adjusted p of each group's first terms, on one axis.

    Args:
        terms: a non-empty result of `find_enriched_sets`, with the columns `group`, `term` and
            `FDR-adjusted p`, and each group's rows together.
        term_count: the maximum number of bars for a group. Terms of the same name count once.

    Returns:
        The figure, with a dashed line at the significance level `ALPHA`.
    """
    bars = terms.assign(term=terms["term"].str.replace(r" \(GO:\d+\)", "", regex=True))
    bars = bars.drop_duplicates(["group", "term"]).groupby("group").head(term_count)
    palette = assign_colours(bars["group"])
    y = np.arange(len(bars)) + 0.7 * pd.factorize(bars["group"])[0]
    figure, (ax,) = make_axes_grid(1, 0.6 + 0.19 * y[-1])
    attach_data(figure, bars)
    lengths = -np.log10(bars["FDR-adjusted p"].clip(1e-300))
    ax.barh(y, lengths, color=[palette[group] for group in bars["group"]])
    ax.axvline(-np.log10(ALPHA), color=GREY, linestyle="--", linewidth=1)
    ax.set_yticks(y, [truncate_name(name) for name in bars["term"]])
    ax.set_ylim(y[-1] + 0.8, -0.8)
    ax.grid(axis="x")
    return add_labels(figure, "−log₁₀ FDR-adjusted p", "", palette)
