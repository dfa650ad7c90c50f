"""Turns a web page into Markdown. Its libraries are slow to import, so import this module where it is used."""

import re
from contextlib import suppress
from urllib.parse import urljoin

from markdownify import MarkdownConverter

from perdure.core import html
from perdure.core.errors import LimitError
from perdure.tools.tool import ToolError

_PROCESSOR_SECONDS = html.PROCESSOR_SECONDS
_CLUTTER = "title, script, style, noscript, template, svg, nav, footer, iframe, img, [hidden]"


class Page:
    """A parsed web page, for a model to read."""

    def __init__(self, content: bytes, charset: str | None) -> None:
        try:
            self._document = html.Document(content, charset, _PROCESSOR_SECONDS)
        except LimitError:
            raise ToolError("The page's HTML is too tangled to read. download_file can save it.") from None

    def markdown(self, url: str) -> str:
        """The title and the main content. Links are made absolute, starting from `url`."""
        document = self._document
        title = ""
        if document.title:
            title = document.title.get_text(strip=True)
        for clutter in document.select(_CLUTTER):
            clutter.extract()
        for link in document.select("a[href]"):
            with suppress(ValueError):
                link["href"] = urljoin(url, str(link["href"]))
        main = document.select_one("main") or document
        try:
            text = MarkdownConverter(heading_style="ATX", escape_underscores=False).convert_soup(main)
        except RecursionError:
            text = main.get_text("\n")
        return re.sub(r"\n{3,}", "\n\n", f"{title}\n\n{text}").strip()
