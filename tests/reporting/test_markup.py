"""Escaping of user-supplied text."""

import csv

import pandas as pd

from cmgl_utils import plots
from cmgl_utils.files import write_table
from cmgl_utils.plots.theme import render_png
from cmgl_utils.reporting.markup import render_element, render_table


def test_user_text_is_escaped_in_csv_html_and_figures(tmp_path):
    names = ["=1+1", "@x", "<b>", r"$\oops{$", "_hidden"]
    table = pd.DataFrame({"+head": [-1.5] * 5, "name": names}, pd.Index(names, name="id"))
    write_table(table, tmp_path / "t.csv")
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert rows[:2] == [["id", "'+head", "name"], ["'=1+1", "-1.5", "'=1+1"]]
    assert rows[3][0] == "<b>"
    for html in (
        render_table(table),
        render_element("takeaways", names, names, names[2]),
        render_element("paragraph", " ".join(names), "x"),
        render_element("bullets", names, "x"),
    ):
        assert "&lt;b&gt;" in html
        assert "<b>" not in html
        assert "$\\" not in html
    figure = plots.plot_categories(table, "+head", "name", hue="name")
    assert render_png(figure, names[3]).startswith(b"\x89PNG")
    assert [text.get_text() for text in figure.legends[0].texts] == names
