"""Render a run's report: one self-contained HTML file, with user-supplied text escaped."""

import base64
import hashlib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from importlib.resources import files

from markdown_it import MarkdownIt

from cmgl_utils.reporting.markup import TEMPLATES
from cmgl_utils.reporting.source import Cell
from cmgl_utils.reporting.terms import define_terms

_MARKDOWN = MarkdownIt("js-default")  # with tables, and without raw HTML
for _rule in ("link_open", "link_close", "image"):  # the recipient has none of the book's pages
    _MARKDOWN.add_render_rule(_rule, lambda *_: "")


def render_report(
    cells: Sequence[Cell],
    blocks: Mapping[int, list[str]],
    takeaways: str,
    data_title: str,
    title: str = "",
) -> str:
    """Render the report of a run.

    Args:
        cells: the notebook's cells, which supply the title and the prose.
        blocks: the HTML outputs of each cell, by cell index.
        takeaways: the HTML summary, which comes first.
        data_title: a description of the cohorts.
        title: replaces the notebook's title.

    Returns:
        The HTML document.
    """
    script = (files(__package__) / "templates" / "report.js").read_text(encoding="utf-8")
    heading = re.match(r"# (.+)", cells[0].source) if cells else None
    body = _render_body(cells, blocks)
    return TEMPLATES.get_template("report.html").render(
        title=title or (heading[1] if heading else "Report"),
        data_title=data_title,
        takeaways=takeaways,
        blocks=body,
        terms=define_terms(" ".join([takeaways, *body])),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=version("cmgl-utils"),
    )


def _render_body(cells: Sequence[Cell], blocks: Mapping[int, list[str]]) -> list[str]:
    """Return the HTML blocks, without the sections that have no output.

    A section with an output keeps all of its prose, except the cells tagged `book-only`.
    The cells are scanned in reverse, so that a section's outputs are seen before its heading.
    """
    parts: list[str] = []
    has_output = dict.fromkeys(range(1, 7), False)  # since the next heading of each level
    pending: list[str] = []  # blocks of the current section, kept only if it has an output
    for index in reversed(range(max(len(cells), max(blocks, default=0) + 1))):
        cell = cells[index] if index < len(cells) else Cell("code", "")
        if cell.cell_type != "markdown":
            if blocks.get(index):
                pending += reversed(blocks[index])
                has_output = dict.fromkeys(has_output, True)
        elif index:  # the first cell is the book's introduction to the chapter
            for section in reversed(re.split(r"^(?=#{2,6} )", cell.source, flags=re.MULTILINE)):
                heading = re.match(r"(#{2,6}) .*", section)
                if "book-only" not in cell.tags:
                    pending.append(_render_markdown(section[heading.end() if heading else 0 :]))
                if heading:
                    level = len(heading[1])
                    parts += [*pending, _render_markdown(heading[0])] if has_output[level] else []
                    pending = []
                    has_output |= dict.fromkeys(range(level, 7), False)
    return [*parts, *pending][::-1]


def _render_markdown(text: str) -> str:
    """Render `text` as HTML. A report has no MathJax, so paragraphs with formulas are omitted."""
    if "$$" not in text:
        text = re.sub(r"\$(\\[a-z]+|[A-Za-z]|[\d.]+)\$", _convert_symbol, text)
    paragraphs = re.split(r"\n\s*\n", text)
    preceding, following = ["", *paragraphs[:-1]], [*paragraphs[1:], ""]
    prose = [
        paragraph
        for before, paragraph, after in zip(preceding, paragraphs, following, strict=True)
        if "$" not in paragraph
        and not after.startswith("$$")
        and not (before.endswith("$$") and paragraph[:1].islower())
    ]
    return _MARKDOWN.render("\n\n".join(prose))


def _convert_symbol(match: re.Match[str]) -> str:
    if not match[1].startswith("\\"):
        return match[1]
    try:
        return unicodedata.lookup(f"GREEK SMALL LETTER {match[1][1:].replace('lambda', 'lamda')}")
    except KeyError:
        return match[0]
