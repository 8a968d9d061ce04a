"""Truncation and fonts of user-supplied names in figures."""

import warnings

import pandas as pd
import pytest

from cmgl_utils import plots
from cmgl_utils.plots import glyphs
from cmgl_utils.plots.theme import render_png


@pytest.mark.parametrize("width", [8, 18, 30])
def test_truncate_names_keeps_long_names_distinct(width):
    stem = "Invasive ductal carcinoma of no special type"
    names = [stem, f"{stem} 1", f"{stem} 10", f"{stem}, ER+ {stem} A", f"{stem}, ER+ {stem} B"]
    labels = glyphs.truncate_names([*names, names[0]], width)
    assert len(set(labels)) == len(names)
    assert max(map(len, labels)) <= width + 4


@pytest.mark.parametrize("has_system_fonts", [True, False])
def test_non_latin_names_are_drawn_or_escaped(has_system_fonts, monkeypatch, request):
    if not has_system_fonts:
        monkeypatch.setattr(glyphs, "_list_fonts", list)
    glyphs._find_font.cache_clear()
    request.addfinalizer(glyphs._find_font.cache_clear)
    names = ["管腔型", "基底型"]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # as for a missing glyph
        figure = plots.plot_heatmaps({"": pd.DataFrame([[1, 2], [3, 4]], names, names)}, "Patients")
        render_png(figure, "队列")
    labels = [text.get_text() for text in figure.axes[0].get_yticklabels()]
    if glyphs._find_font("型"):
        assert (labels, glyphs.find_escaped_glyphs(figure)) == (names, {})
    else:
        assert labels == ["U+7BA1 U+8154 U+578B", "U+57FA U+5E95 U+578B"]
        assert glyphs.find_escaped_glyphs(figure)["U+578B"] == "型"
