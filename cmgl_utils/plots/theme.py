"""The style, colours and panel layout that all figures use."""

import io
import math
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cmgl_utils.data.ordering import sort_groups
from cmgl_utils.plots.glyphs import measure_width, set_fonts, truncate_names

_WIDTH_INCHES, _PNG_DPI = 8.0, 125
GREY = "#8c8c8c"
_COLOUR_CYCLE = [
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#6a3d9a",
    "#7f5a2e",
]
_FIXED_COLOURS = {
    "Luminal A": "#0072b2",
    "Luminal B": "#56b4e9",
    "HER2-enriched": "#cc79a7",
    "Basal-like": "#d55e00",
    "Normal-like": "#009e73",
    "cluster 1": "#7b3fa0",
    "cluster 2": "#c99700",
    "cluster 3": "#333333",
    "cluster 4": "#9e1b32",
    "mrna": "#332288",
    "mirna": "#44aa99",
    "methylation": "#ddaa33",
    "cnv": "#aa4499",
    "protein": "#999933",
    "cmgl-plus": "#d55e00",
    "cmgl-paper": "#0072b2",
    "mogonet": "#009e73",
    "mosgat": "#cc79a7",
    "html": "#e69f00",
    "logistic": "#222222",
    "stacked": "#6a3d9a",
    "svm": "#7f5a2e",
    "random-forest": "#8a9a5b",
    "xgboost": "#a6324f",
    "cosine-similarity": "#1f78b4",
    "cosine-distance": "#8fc1e0",
    "rbf-similarity": "#e66101",
    "rbf-distance": "#fdb863",
    "hybrid-similarity": "#33a02c",
    "hybrid-distance": "#a6d785",
    "cosine": "#1f78b4",
    "rbf": "#e66101",
    "hybrid": "#33a02c",
    **dict.fromkeys(["intersection", "no edges"], "#222222"),
    **dict.fromkeys(["majority", "unlabelled", "random edges", "noise"], GREY),
    "labelled only": "#e69f00",
    **{
        name: colour
        for names in (
            ["C1A", "C1B"],
            ["Alzheimer's", "Control"],
            ["IDHmut-codel", "IDHmut-non-codel", "IDHwt"],
            ["Classical", "G-CIMP", "Mesenchymal", "Neural", "Proneural"],
            ["0", "1", "2", "3", "4"],
        )
        for name, colour in zip(names, _COLOUR_CYCLE, strict=False)
    },
}
_AXIS_LABELS = {
    "macro_f1": "Macro-F1",
    "weighted_f1": "Weighted F1",
    "macro_recall": "Macro-recall",
    "macro_auc": "Macro-AUC",
    "macro_auprc": "Macro-AUPRC",
    "fraction": "Share of the training labels",
    "uncalled": "Share of patients left uncalled",
    "certainty": "Top probability",
    "seconds": "CPU seconds per fit",
    "k": "Neighbours, k",
}
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # $x$ in a user-supplied name is literal
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "figure.facecolor": "white",
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "cmgl",  # reproducible element IDs
}
_FIGURE_DATA: WeakKeyDictionary[Figure, pd.DataFrame] = WeakKeyDictionary()


def use_theme() -> Any:
    """Return a context manager, also usable as a decorator, that applies the style."""
    return matplotlib.rc_context(_STYLE)


def format_label(column: str) -> str:
    """Return the axis label for the column name `column`."""
    is_word = column[:2].isalpha() and column[:2].isascii()  # not t-SNE, or a Greek letter
    return _AXIS_LABELS.get(column, column[0].upper() + column[1:] if is_word else column)


def get_fixed_colour(name: object) -> str | None:
    """Return the colour that `name` has in every figure, or None."""
    return _FIXED_COLOURS.get(str(name))


def assign_colours(names: Iterable[Any]) -> dict[Any, Any]:
    """Return a colour for each of `names`: its fixed one, or else one in natural order."""
    names = list(dict.fromkeys(names))
    fixed = {name: get_fixed_colour(name) for name in names}
    others = sort_groups(name for name in names if not fixed[name])
    available: list[Any] = [colour for colour in _COLOUR_CYCLE if colour not in fixed.values()]
    if len(others) > len(available):
        from seaborn import color_palette  # slow to import

        available = color_palette("husl", len(others))
    return fixed | dict(zip(others, available, strict=False))


def attach_data(figure: Figure, table: pd.DataFrame) -> Figure:
    """Return `figure`, with `table` recorded as the data that it plots."""
    _FIGURE_DATA[figure] = table
    return figure


def get_data(figure: Figure) -> pd.DataFrame | None:
    """Return the table that `attach_data` or `make_panels` recorded for `figure`, or None."""
    return _FIGURE_DATA.get(figure)


def make_axes_grid(
    n_axes: int, height: float, max_columns: int = 3, **options: Any
) -> tuple[Figure, list[Axes]]:
    """Create a figure with axes distributed evenly over its rows.

    Args:
        n_axes: the number of axes.
        height: the height of each row, in inches.
        max_columns: the maximum number of axes in a row.
        **options: passed to `Figure.subplots`.

    Returns:
        The figure and its axes.
    """
    n_rows = math.ceil(n_axes / max_columns)
    figure = Figure((_WIDTH_INCHES, n_rows * height + 0.6), layout="constrained")
    axes = list(figure.subplots(n_rows, math.ceil(n_axes / n_rows), squeeze=False, **options).flat)
    for unused in axes[n_axes:]:
        unused.remove()
    return figure, axes[:n_axes]


def make_panels(
    table: pd.DataFrame, by: str | None, height: float, max_columns: int = 3, **options: Any
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Create a figure with a titled panel for each value of a column.

    Args:
        table: the data, which is attached to the figure.
        by: the column, or None for a single panel.
        height: the height of each row of panels, in inches.
        max_columns: the maximum number of panels in a row.
        **options: passed to `Figure.subplots`.

    Returns:
        The figure, and each panel's axes with its rows of `table`.
    """
    groups = list(table.groupby(by, sort=False)) if by else [("", table)]
    figure, axes = make_axes_grid(len(groups), height, max_columns, **options)
    attach_data(figure, table)
    n_columns = math.ceil(len(groups) / math.ceil(len(groups) / max_columns))
    for ax, title in zip(axes, truncate_names((title for title, _ in groups), 80), strict=True):
        ax.set_title(textwrap.fill(title, 72 // n_columns, break_on_hyphens=False))
    return figure, [(ax, rows) for ax, (_, rows) in zip(axes, groups, strict=True)]


def add_labels(
    figure: Figure, xlabel: str, ylabel: str, palette: Mapping[Any, Any] | None = None
) -> Figure:
    """Return `figure` with `xlabel` and `ylabel` on its outer axes, and a legend of `palette`."""
    for index, ax in enumerate(figure.axes):
        spec = ax.get_subplotspec()
        assert spec is not None
        is_bottom = index + spec.get_gridspec().ncols >= len(figure.axes)
        ax.set_xlabel(format_label(xlabel) if is_bottom else "")
        ax.set_ylabel(format_label(ylabel) if spec.is_first_col() else "")
        ax.tick_params(labelbottom=True)
    if palette:
        handles = [Patch(color=colour) for colour in palette.values()]
        names = truncate_names(palette, 30)
        n_columns = max(1, min(len(names), 100 // (max(map(measure_width, names)) + 7)))
        figure.legend(handles, names, loc="outside lower center", ncols=n_columns)
        figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(names) / n_columns))
    return figure


def render_png(figure: Figure, source: str) -> bytes:
    """Return `figure` as PNG bytes, with the data `source` printed in its top right corner.

    The layout is computed once and then fixed, so that `savefig` draws the figure only once.
    """
    image = io.BytesIO()
    with use_theme():
        stamp = textwrap.fill(source, 130)
        title = figure.suptitle(stamp, x=0.995, ha="right", size=7, color="#666666", visible=True)
        set_fonts(figure)
        figure.set_dpi(_PNG_DPI)
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(image, format="png", dpi=_PNG_DPI, metadata={"Software": None})
        title.set_visible(False)
    return image.getvalue()


def render_svg(figure: Figure) -> bytes:
    """Return `figure`, after `render_png`, as SVG bytes with editable text and no data source."""
    image = io.BytesIO()
    with use_theme():
        figure.savefig(image, format="svg", dpi=300, metadata={"Creator": None, "Date": None})
    return image.getvalue()
