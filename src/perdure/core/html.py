"""Parses HTML in bounded time. Python's parser can take hours over a broken page, and its thread cannot be stopped.

Beautiful Soup is slow to import, so import this module where it is used.
"""

import time
from typing import Any

from bs4 import BeautifulSoup

from perdure.core.errors import LimitError

PROCESSOR_SECONDS = 10
_LINE_ENDING_TAGS = ("br", "p", "div", "li", "tr")


class Document(BeautifulSoup):
    """Parsed HTML. Parsing raises LimitError once it has used `seconds` of processor time."""

    def __init__(self, html: str | bytes, charset: str | None = None, seconds: float = PROCESSOR_SECONDS) -> None:
        self._deadline = time.thread_time() + seconds
        super().__init__(html, "html.parser", from_encoding=charset)

    def handle_starttag(self, *tag: Any, **more: Any) -> Any:
        self._check_time()
        return super().handle_starttag(*tag, **more)

    def handle_data(self, data: str) -> None:
        self._check_time()
        super().handle_data(data)

    def _check_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise LimitError("its HTML is too tangled to read")


class _Lines(Document):
    """Puts a line end after each block while parsing. Adding them to the finished tree takes quadratic time."""

    def handle_endtag(self, name: str, nsprefix: str | None = None) -> None:
        super().handle_endtag(name, nsprefix)
        if name in _LINE_ENDING_TAGS:
            self.handle_data("\n")


def text_of(html: str) -> str:
    """The text that a fragment or a document shows, without its title, styles and scripts."""
    # Python's parser rejects a marked section that it does not know. Browsers read it as a comment.
    html = html.replace("<![", "<!")
    # Without a tag before it, Beautiful Soup warns of text that looks like a URL or like XML.
    document = _Lines(f"<html>{html}")
    if document.title:
        document.title.extract()
    return document.get_text()
