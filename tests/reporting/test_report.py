"""A report's HTML, and its behaviour in a browser."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from cmgl_utils.reporting.markup import render_report_table
from cmgl_utils.reporting.report import render_report
from cmgl_utils.reporting.source import Cell


def test_report_omits_sections_without_output():
    texts = [
        "# Title\n\nOpening.",
        "## Shown\n\nSee [$\\kappa$](../book/formats.md).\n\nWith $x^2$.",
        None,
        "Lead-in to a check.",
        None,
        "## Parent\n\n### Empty\n\nNothing.",
        None,
        "### Child\n\nPlain.\n\nIt is\n\n$$\na = b\n$$\n\nHere $a$ is.",
        None,
        "Afterword.\n\n## Things to try\n\nExercise.",
        None,
    ]
    cells = [Cell("markdown", text) if text else Cell("code", "pass") for text in texts]
    page = render_report(cells, {2: ["ONE"], 8: ["TWO"]}, "TOP", "<data>")
    body = page[page.index("<h1>") : page.index("<dl")]
    assert " ".join(body.split()) == (
        '<h1>Title</h1> <p class="cmgl-subject">&lt;data&gt;</p> '
        "TOP <h2>Shown</h2> <p>See κ.</p> ONE <p>Lead-in to a check.</p> <h2>Parent</h2> "
        "<h3>Child</h3> <p>Plain.</p> TWO <p>Afterword.</p> <h2>Terms</h2>"
    )


def test_report_defines_only_the_terms_that_it_uses():
    table = render_report_table(pd.DataFrame({"PH p": ["a patient named DSS"]}))
    page = render_report([Cell("markdown", "# T")], {1: [table]}, "OS differs.", "data")
    assert re.findall("<dt>(.*?)</dt>", page) == ["OS", "PH p"]


@pytest.mark.slow
def test_large_table_is_searchable_and_sortable_offline(tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no Chromium")
    names = ["<b>bold</b>", *(f"P{number}" for number in range(1, 7000))]
    values = np.r_[np.nan, 2e-5, 1500, -3, np.linspace(0.1, 9, 6996)]
    table = pd.DataFrame({"value": values, "why": "words " * 20}, pd.Index(names, name="patient"))
    cells = [Cell("markdown", "# T"), Cell("markdown", f"|a|b|\n|-|-|\n|c|{'word ' * 40}|")]
    html = render_report(cells, {2: [render_report_table(table)]}, "", "data")
    (path := tmp_path / "report.html").write_text(html, "utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_context(viewport={"width": 400, "height": 800}, offline=True).new_page()
        errors = []
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto(path.as_uri(), timeout=120_000)

        def get_visible_ids():
            selector = ".cmgl-table tbody tr:not([hidden]) td:first-child"
            return page.evaluate(
                "s => [...document.querySelectorAll(s)].map(c => c.textContent)", selector
            )

        assert get_visible_ids() == names[:500]
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        for expected in (["P3", "P1"], ["P2", "P6999"], names[:2]):
            page.click("th:nth-child(2) button")
            assert get_visible_ids()[:2] == expected
        page.fill("input", "p6998")
        assert get_visible_ids() == ["P6998"]
        page.fill("input", "")
        page.click(".cmgl-tools button")
        assert get_visible_ids() == names
    assert errors == []
