"""A Sphinx extension that indexes hyphenated terms whole. `book/_static/search.js` queries them."""

import re

from sphinx.application import Sphinx
from sphinx.search.en import SearchEnglish
from sphinx.util.typing import ExtensionMetadata

_HYPHENATED_TERM = re.compile(r"\b\w+(?:-\w+)+")


class HyphenatedEnglish(SearchEnglish):
    """English in which `t-SNE` is indexed as itself, and also as `t` and `SNE`."""

    def split(self, input: str) -> list[str]:
        """Return the words of the text `input`, and its hyphenated terms."""
        return [*super().split(input), *_HYPHENATED_TERM.findall(input)]


def setup(app: Sphinx) -> ExtensionMetadata:
    """Register `HyphenatedEnglish` as the English search language of `app`."""
    app.add_search_language(HyphenatedEnglish)
    return {"parallel_read_safe": True}
