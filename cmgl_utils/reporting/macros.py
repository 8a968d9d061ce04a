"""Run a report section: a Jinja macro that turns a chapter's results into sentences and displays.

The macros are in `templates/sections/`, in a file for each chapter and one for each shared topic.
A macro computes no result. It calls the functions of `_wrap_outputs`, whose text is the body of a
call block, and formats values with the functions of `formatting` as filters, without `format_`:

    {% macro accuracy(calls) %}
      {{ table("calls", calls) }}
      {% call takeaway("accuracy") %}Accuracy is {{ calls.correct.mean()|percent }}.{% endcall %}
    {% endmacro %}
"""

import inspect
from collections.abc import Callable, Iterable
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import pass_context
from jinja2.filters import do_map
from jinja2.runtime import Context

from cmgl_utils import plots
from cmgl_utils.evaluation.statistics import ALPHA
from cmgl_utils.reporting import formatting
from cmgl_utils.reporting.markup import TEMPLATES


@pass_context
def _map_values(context: Context, values: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
    """Apply Jinja's `map`, which tests its input's truth value, to an array or an index too."""
    return do_map(context, list(values), *args, **kwargs)


TEMPLATES.filters |= {
    name.removeprefix("format_"): function
    for name, function in inspect.getmembers(formatting, inspect.isfunction)
    if function.__module__ == formatting.__name__
}
TEMPLATES.filters["format"] = format  # Python's, as in `value|format(".2f")`, not Jinja's printf
TEMPLATES.filters["map"] = _map_values
TEMPLATES.globals |= {"ALPHA": ALPHA, "np": np, "pd": pd, "plots": plots, "version": version}
TEMPLATES.globals["HAZARD_CAPTION"] = formatting.HAZARD_CAPTION


def run_section(run: Any, name: str, *args: Any, **kwargs: Any) -> None:
    """Call the macro `name` of the chapter's own file, or `topic.macro` of a shared one.

    Args:
        run: the `Chapter` that shows and saves the section's outputs.
        name: the macro.
        *args: passed to the macro, as are `kwargs`.
    """
    topic, _, macro = name.rpartition(".")
    template = TEMPLATES.get_template(f"sections/{topic or run.name}.jinja")
    text = getattr(template.make_module(_wrap_outputs(run)), macro)(*args, **kwargs)
    if text.strip():
        raise RuntimeError(f"Section {name!r} has text outside a call block: {text.strip()!r}")


def _wrap_outputs(run: Any) -> dict[str, Any]:
    def add_takeaway(topic: str, text: str, *, is_caution: bool = False) -> None:
        (run.add_caution if is_caution else run.add_takeaway)(topic, text)

    outputs = {
        "paragraph": (run.show_text, "text"),
        "note": (run.show_note, "text"),
        "methods": (run.show_methods, "text"),
        "takeaway": (add_takeaway, "text"),
        "caution": (run.add_caution, "text"),
        "claim": (run.record_claim, "result"),
        "table": (run.add_table, "caption"),
        "figure": (run.add_figure, "caption"),
    }
    return {name: _wrap_call_block(*output) for name, output in outputs.items()} | {"run": run}


def _wrap_call_block(function: Callable[..., None], parameter: str) -> Callable[..., str]:
    """Wrap `function` so that it takes the body of a call block, on one line, as `parameter`."""

    def call_function(*args: Any, caller: Any = None, **kwargs: Any) -> str:
        if caller:
            kwargs[parameter] = " ".join(caller().split())
        function(*args, **kwargs)
        return ""

    return call_function
