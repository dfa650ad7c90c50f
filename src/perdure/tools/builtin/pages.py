"""Parses HTML in bounded time. Python's parser can take hours over a broken page, and its thread cannot be stopped.

The underscore keeps this module out of the search for tools, so that a worker starts without importing bs4.
"""

import time
from typing import Any

from bs4 import BeautifulSoup

from perdure.tools.tool import ToolError

_PROCESSOR_SECONDS = 10


class Page(BeautifulSoup):
    def __init__(self, html: bytes, charset: str | None) -> None:
        self._deadline = time.thread_time() + _PROCESSOR_SECONDS
        super().__init__(html, "html.parser", from_encoding=charset)

    def handle_starttag(self, *tag: Any, **more: Any) -> Any:
        self._check_time()
        return super().handle_starttag(*tag, **more)

    def handle_data(self, data: str) -> None:
        self._check_time()
        super().handle_data(data)

    def _check_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise ToolError("The page's HTML is too tangled to read. download_file can save it.")
