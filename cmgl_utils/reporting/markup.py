"""Render text, tables and figures as HTML, with user-supplied text escaped."""

from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup

from cmgl_utils.reporting.formatting import format_number

# Only the HTML templates escape. The section templates produce plain text, which they receive.
TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
)


def render_element(name: str, *args: Any) -> str:
    """Render the macro `name` of `elements.html` with `args`; MathJax skips any `$x$` in it."""
    html = render_report_element(name, *args).replace("$", "<span>$</span>")
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def render_report_element(name: str, *args: Any) -> str:
    """Render the macro `name` of `elements.html` with `args`, for a page without MathJax."""
    return str(getattr(TEMPLATES.get_template("elements.html").module, name)(*args))


def render_table(table: pd.DataFrame) -> str:
    """Render `table` as HTML for a notebook, with its index if that has a name."""
    table = table.apply(lambda column: column.map(_format_cell) if column.dtype == bool else column)
    with pd.option_context("display.max_colwidth", None):
        html = table.to_html(
            index=any(table.index.names),
            float_format=format_number,
            na_rep="–",
            border=0,
            justify="left",
        )
    return render_element("scrollable", Markup(html))  # pandas has escaped the cells


def render_report_table(table: pd.DataFrame) -> str:
    """Render `table` as HTML with the index values on every row, so that a report can sort it."""
    if any(table.index.names):
        table = table.reset_index(allow_duplicates=True)
    header = [" ".join(map(str, n)).strip() if isinstance(n, tuple) else n for n in table]
    columns = [map(_format_cell, column.tolist()) for _, column in table.items()]
    return render_report_element("grid", header, zip(*columns, strict=True))


def _format_cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return "–" if value != value else format_number(float(value))
    return "–" if value is None or value is pd.NA else str(value)
