"""Select fonts for user-supplied names in figures, and truncate the names to distinct labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

FONT = "DejaVu Sans"  # bundled with matplotlib, so figures are the same on every machine
_CODE_POINT = r"U\+[0-9A-F]{4,5}"


def truncate_name(name: object, width: int = 60) -> str:
    """Truncate `name` to `width` columns, with a code point for a character that no font has."""
    text = escape_missing_glyphs(str(name))
    if measure_width(text) <= width:
        return text
    tokens = re.findall(f"{_CODE_POINT}|.", text, re.DOTALL)[:width]
    while tokens and measure_width("".join(tokens)) >= width:
        tokens.pop()
    return "".join(tokens) + "…"


def truncate_names(names: Iterable[object], width: int = 60) -> list[str]:
    """Truncate each of `names` to `width` columns, keeping the part that distinguishes them.

    >>> truncate_names([f"Invasive ductal carcinoma, grade {grade}" for grade in (1, 2)], 18)
    ['Invasi…grade 1', 'Invasi…grade 2']
    """
    texts = [str(name) for name in names]
    labels = {text: truncate_name(text, width) for text in texts}
    for group in _find_collisions(labels):
        for text in group:
            prefix_length = max(_count_common_prefix(text, name) for name in group if name != text)
            word_starts = [match.start() for match in re.finditer(r"(?<![^\W_])[^\W_]", text)]
            nearby = (i for i in word_starts if 0 <= prefix_length - i <= width // 3)
            start = min(min(nearby, default=prefix_length), len(text) - 1)
            head = truncate_name(text, width // 3 + 1)
            labels[text] = head + truncate_name(text[start:], width - measure_width(head))
    for group in _find_collisions(labels):
        for number, text in enumerate(sorted(group), 1):
            labels[text] += f" ({number})"
    return [labels[text] for text in texts]


def measure_width(text: str) -> int:
    """Return the width of `text` in columns: 2 for an East Asian wide character, otherwise 1."""
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


def escape_missing_glyphs(text: str) -> str:
    """Return `text` with `U+XXXX` for each character that no installed font has."""
    if text.isascii():
        return text
    escaped = "".join(c if _find_font(c) else f"\0U+{ord(c):04X}\0" for c in text)
    return re.sub(r"[ ]?\0+[ ]?", " ", escaped).strip(" ")


def set_fonts(figure: Figure) -> None:
    """Add fallback fonts to the text of `figure`, and escape the characters that no font has."""
    for axis in (axis for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)):
        axis.get_ticklabels()  # creates the lazy tick labels
    texts = figure.findobj(Text)
    for text in texts:
        text.set_text(escape_missing_glyphs(text.get_text()))
    content = " ".join(text.get_text() for text in texts)
    if fallbacks := sorted({_find_font(char) or FONT for char in set(content)} - {FONT}):
        for text in texts:
            text.set_fontfamily([FONT, *fallbacks])


def find_escaped_glyphs(figure: Figure) -> dict[str, str]:
    """Return the `U+XXXX` escapes in `figure`, each mapped to its character."""
    content = " ".join(text.get_text() for text in figure.findobj(Text))
    return {code: chr(int(code[2:], 16)) for code in re.findall(_CODE_POINT, content)}


def _count_common_prefix(first: str, second: str) -> int:
    """Return the length of the common prefix of `first` and `second`."""
    mismatches = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(mismatches, min(len(first), len(second)))


def _find_collisions(labels: dict[str, str]) -> list[list[str]]:
    groups = defaultdict(list)
    for text, label in labels.items():
        groups[label].append(text)
    return [group for group in groups.values() if len(group) > 1]


@cache
def _find_font(char: str) -> str | None:
    """Return the family of an installed font that has a glyph for `char`, or None."""
    if char.isascii() or FT2Font(font_manager.findfont(FONT)).get_char_index(ord(char)):
        return FONT
    for path in _list_fonts():
        try:
            font = FT2Font(path)
            if font.scalable and font.get_char_index(ord(char)) and "Last" not in font.family_name:
                font_manager.fontManager.addfont(path)  # the font cache may predate the font
                return font.family_name
        except OSError, RuntimeError:
            continue
    return None


@cache
def _list_fonts() -> list[str]:
    """List system fonts, regular sans-serif first, without colour fonts, which cannot be drawn."""
    paths = (path for path in font_manager.findSystemFonts() if "color" not in path.lower())
    return sorted(paths, key=lambda path: ("Regular" not in path, "Sans" not in path, path))
