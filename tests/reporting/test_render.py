"""Build the book, and check its pages in a browser."""

import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from cmgl_utils.reporting.execute import find_chapters
from cmgl_utils.reporting.render import build_html

PHONE, DESKTOP = {"width": 400, "height": 800}, {"width": 1280, "height": 800}
# Returns the text of each formula that has an edge that cannot be scrolled into view.
FIND_CLIPPED_MATH_JS = """() => [...document.querySelectorAll('article mjx-math')].filter(math => {
  const containers = [];
  for (let box = math.parentElement; box !== document.body; box = box.parentElement)
    if (getComputedStyle(box).overflowX !== 'visible') containers.push(box);
  const isScrollable = overflow => ['auto', 'scroll'].includes(overflow);
  const isClipped = (side, sign) => {
    const getEdge = element => element.getBoundingClientRect()[side];
    for (const box of containers)
      if (isScrollable(getComputedStyle(box).overflowX))
        box.scrollBy({left: getEdge(math) - getEdge(box), behavior: 'instant'});
    const limits = [...containers.map(getEdge), sign > 0 ? innerWidth : 0];
    return limits.some(limit => sign * (getEdge(math) - limit) > 1);
  };
  const isCropped = box => {
    const [inner, outer] = [math, box].map(element => element.getBoundingClientRect());
    const excess = Math.max(outer.top - inner.top, inner.bottom - outer.bottom);
    return excess > 1 && !isScrollable(getComputedStyle(box).overflowY);
  };
  if (!math.checkVisibility()) return false;
  return isClipped('right', 1) || isClipped('left', -1) || containers.some(isCropped);
}).map(math => math.parentElement.textContent)"""


def convert_url_to_path(url):
    return Path(url2pathname(urlsplit(url).path))


def check_layout(page):
    """Assert that nothing on `page` overflows or is clipped, in either viewport."""
    page.wait_for_function(
        "[...document.querySelectorAll('.math')].every(m => m.querySelector('mjx-container'))"
    )
    assert page.locator("mjx-merror").count() == 0, page.url
    page.evaluate("document.querySelectorAll('section > details').forEach(d => d.open = true)")
    for viewport in (DESKTOP, PHONE):
        page.set_viewport_size(viewport)
        page.evaluate("document.fonts.ready")
        page.wait_for_function("!document.getAnimations().length")  # the sidebar slides
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url
        clipped = page.evaluate(FIND_CLIPPED_MATH_JS)
        assert clipped == [], (page.url, viewport, clipped)


def check_figures(page):
    """Assert that each image on `page` has loaded, has alternative text, and zooms on a click."""
    images = page.locator("article img")
    is_valid = "i => i.naturalWidth && i.alt.includes(' ') && i.matches('.cmgl-zoomable')"
    assert images.evaluate_all(f"images => images.every({is_valid})"), page.url
    if (visible := page.locator("article img:visible")).count():
        visible.first.click()
        enlarged = page.locator("dialog[open] img")
        assert enlarged.bounding_box()["width"] > 2 * visible.first.bounding_box()["width"], (
            page.url
        )
        page.mouse.click(PHONE["width"] / 2, PHONE["height"] / 2)
        assert enlarged.count() == 0, page.url


def check_source_link(page):
    link = page.locator("article .cmgl-source a")
    assert link.is_visible(), page.url
    path = convert_url_to_path(link.evaluate("link => link.href"))
    assert (path.name, bool(nbformat.read(path, 4).cells)) == (f"{Path(page.url).stem}.ipynb", True)


def check_findings(page):
    """Assert that each row on `page` starts with its verdict, and that each anchor exists."""
    rows = page.locator(".cmgl-findings tbody tr").all()
    assert rows
    for row in rows:
        boxes = [cell.bounding_box() for cell in row.locator("td").all()]
        verdict = row.locator("td[data-column=Verdict]").bounding_box()
        assert verdict["y"] == min(box["y"] for box in boxes)
        assert max(box["x"] + box["width"] for box in boxes) <= PHONE["width"]
    for link in page.locator(".cmgl-findings a").evaluate_all("links => links.map(a => a.href)"):
        assert f'id="{urlsplit(link).fragment}"' in convert_url_to_path(link).read_text("utf-8"), (
            link
        )


def check_clipping_detection(page):
    for style in ("overflow: hidden", "overflow: auto; display: flex; justify-content: center"):
        wide_formula = '<mjx-math style="flex: none; display: block; width: 900px">wide</mjx-math>'
        page.set_content(f'<article style="{style}">{wide_formula}</article>')
        assert page.evaluate(FIND_CLIPPED_MATH_JS)
    page.set_content(f'<article style="overflow: auto">{wide_formula}</article>')
    assert page.evaluate(FIND_CLIPPED_MATH_JS) == []


def check_drawer(page):
    """Assert that a link in the contents drawer of `page` closes it, and scrolls to its section."""
    page.locator("button.secondary-toggle:visible").click()
    link = page.locator("dialog[open] a:visible").last
    fragment = link.get_attribute("href")
    link.click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.locator(f"{fragment} > h2")).to_be_in_viewport()


def search_book(page, root_url, query):
    """Return the snippet of each page that the search for `query` finds, by the page's name."""
    page.goto(f"{root_url}/search.html?q={query}")
    expect(page.locator(".search-summary")).to_contain_text("Search finished")
    results = page.locator("ul.search li:not(:has(> span))")  # API objects have no snippet
    expect(results.locator("p.context")).to_have_count(results.count())
    return {
        Path(urlsplit(item.locator("a").get_attribute("href")).path).stem: item.inner_text()
        for item in results.all()
    }


def check_search(page, directory):
    """Assert that hyphenated terms are found whole, and that snippets quote the visible text."""
    page.route(  # snippets are fetched, which a file URL does not allow
        "http://127.0.0.1/**",
        lambda route: route.fulfill(path=directory / urlsplit(route.request.url).path[1:]),
    )
    for query, name in {"t-SNE": "07_biology", "K-means": "08_transfer"}.items():
        snippets = search_book(page, "http://127.0.0.1", query)
        assert name in snippets
        assert all(query.lower() in text.lower() for text in snippets.values()), snippets
    assert "07_biology" in search_book(page, "http://127.0.0.1", "Kaplan-Meier")
    for query in ("homophily", "numpy"):
        text = str(search_book(page, "http://127.0.0.1", query))
        assert not re.search(r"\.ipynb|import numpy", text)


def test_book_builds_without_warnings(tmp_path):
    build_html([], tmp_path / "html")
    assert "Findings" in (tmp_path / "html" / "book" / "findings.html").read_text("utf-8")


@pytest.mark.slow
def test_book_renders_in_a_browser(tmp_path):
    build_html([], tmp_path / "html")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("the book built, but there is no Chromium to read it in")
    chapters = [path.stem for path in find_chapters([])]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_context(viewport=PHONE, offline=True, reduced_motion="reduce").new_page()
        check_clipping_detection(page)
        failed_urls, visited = [], []
        page.on("requestfailed", lambda request: failed_urls.append(request.url))
        page.goto((tmp_path / "html" / "book" / "welcome.html").as_uri())
        while True:
            visited.append(Path(page.url).stem)
            check_layout(page)
            check_figures(page)
            # Smart punctuation must not convert a --flag to an en dash.
            assert not re.search(r"\s–[a-z]", page.inner_text("article")), page.url
            if visited[-1] in chapters:
                check_source_link(page)
                check_drawer(page)
                assert not page.locator("details.below-input", has_text="Show the code").count()
            if visited[-1] == "findings":
                check_findings(page)
            if not page.locator("a.right-next").count():
                break
            page.goto(page.locator("a.right-next").evaluate("link => link.href"))
        check_search(page, tmp_path / "html")
    assert [name for name in visited if name in chapters] == chapters
    assert "findings" in visited
    assert failed_urls == []
