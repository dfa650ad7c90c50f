"""One session's tabs, and what has happened in them that the model has yet to hear."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from playwright.async_api import BrowserContext, Dialog, Download, Error, Page, Request, Response

from perdure.tools.browser.downloads import Downloads
from perdure.tools.browser.messages import Action
from perdure.tools.browser.proxy import Proxy
from perdure.tools.browser.refs import Refs
from perdure.tools.tool import ToolError

MAX_TABS = 8
MAX_NOTES = 20
_QUIET_SECONDS = 0.3
_SETTLE_SECONDS = 3
_PORTS = {"http": 80, "https": 443}


class Window:
    def __init__(self, context: BrowserContext, proxy: Proxy, downloads: Path) -> None:
        self.lock = asyncio.Lock()
        self.refs = Refs()
        self.downloads = Downloads(downloads)
        self.action: Action | None = None  # the one under way
        self.load_failure = ""  # why its navigation failed
        self.tabs: list[Page] = []  # the last is the one in use
        self.moves = 0  # rises when another tab or document is on its way
        self._expects_tab = False
        self._context = context
        self._proxy = proxy
        self._notes: list[str] = []
        self._requests: set[Request] = set()
        self._last_traffic = 0.0

    @property
    def page(self) -> Page:
        if not self.tabs:
            raise ToolError(
                "No page is open: none was opened, or it has been closed since. Nothing was done. "
                "Open one with browser_navigate."
            )
        return self.tabs[-1]

    async def open(self) -> Page:
        if not self.tabs:
            await self._adopt(await self._context.new_page())
        return self.page

    async def close_tabs(self) -> None:
        tabs = self.tabs
        self.tabs = []
        for tab in tabs:
            await tab.close()

    def begin(self, action: Action) -> None:
        self.action = action
        self.load_failure = ""
        self._expects_tab = False
        self._requests.clear()  # a long poll from before is not waited for

    async def settle(self, seconds: float) -> None:
        """Wait for a page that is loading, and for a moment for the requests of its scripts."""
        started = time.monotonic()
        self._last_traffic = started
        while self._requests or self._expects_tab or time.monotonic() - self._last_traffic < _QUIET_SECONDS:
            is_loading = self._expects_tab or any(map(_is_main, self._requests))
            if time.monotonic() - started > (seconds if is_loading else _SETTLE_SECONDS):
                self.note("The page is still loading. browser_snapshot shows what has come since.")
                return
            await asyncio.sleep(0.05)

    def note(self, text: str) -> None:
        if text in self._notes or len(self._notes) > MAX_NOTES:
            return
        if len(self._notes) == MAX_NOTES:
            text = "More happened than is listed here."
        self._notes.append(text)

    def take_notes(self) -> list[str]:
        notes = self._notes
        self._notes = []
        return notes

    async def _adopt(self, page: Page) -> None:
        self.tabs.append(page)
        self.moves += 1
        self.refs.forget()
        page.on("popup", self._on_popup)
        page.on("close", self._on_close)
        page.on("crash", self._on_crash)
        page.on("domcontentloaded", self._on_new_document)
        page.on("dialog", self._on_dialog)
        page.on("download", self._on_download)
        page.on("filechooser", lambda _: self.note("The page asked for a file. This browser cannot upload files."))
        page.on("request", self._on_request)
        page.on("response", self._on_response)
        page.on("requestfinished", self._on_request_end)
        page.on("requestfailed", self._on_request_failure)
        # Playwright tells of a new tab only once its server has answered.
        with suppress(Error):
            devtools = await self._context.new_cdp_session(page)
            devtools.on("Page.windowOpen", self._on_window_open)
            await devtools.send("Page.enable")

    def _on_window_open(self, _: object) -> None:
        self._expects_tab = True
        self.moves += 1

    async def _on_popup(self, page: Page) -> None:
        self._expects_tab = False
        if len(self.tabs) >= MAX_TABS:
            self.note(f"The page opened a new tab, which was closed: a session may have {MAX_TABS}.")
            await page.close()
            return
        self._last_traffic = time.monotonic()
        self.note("A new tab opened, and you are now in it. browser_back on its first page closes it.")
        await self._adopt(page)

    def _on_close(self, page: Page) -> None:
        if self.tabs[-1:] == [page]:
            self.moves += 1
            self.refs.forget()
            self.note("The tab closed. You are in the one before it." if self.tabs[:-1] else "The tab closed.")
        if page in self.tabs:
            self.tabs.remove(page)

    async def _on_crash(self, page: Page) -> None:
        self.note("The page crashed, perhaps for lack of memory.")
        self._on_close(page)
        with suppress(Error):
            await page.close()

    def _on_new_document(self, page: Page) -> None:
        if self.tabs[-1:] == [page]:
            self.moves += 1
            self.refs.forget()

    async def _on_dialog(self, dialog: Dialog) -> None:
        action = self.action or Action(verb="snapshot")
        with suppress(Error):
            if dialog.type == "beforeunload":
                self.note("The page warned of unsaved changes, and was left all the same.")
                await dialog.accept()
            elif dialog.type == "alert":
                self.note(f'An alert said "{dialog.message}".')
                await dialog.accept()
            elif action.confirm or action.answer:
                self.note(f'A dialog asked "{dialog.message}" and got OK.')
                await dialog.accept(action.answer or dialog.default_value)
            else:
                argument = 'answer="your text"' if dialog.type == "prompt" else "confirm=true"
                self.note(f'A dialog asked "{dialog.message}" and got Cancel. For OK, do it again with {argument}.')
                await dialog.dismiss()

    async def _on_download(self, download: Download) -> None:
        self._expects_tab = False
        self.note(f'The browser is downloading "{download.suggested_filename}". browser_download saves it to a path.')
        await self.downloads.keep(download)

    def _on_request(self, request: Request) -> None:
        if request.resource_type in ("document", "script", "fetch", "xhr") and self.action:
            self._requests.add(request)
        if _is_main(request):
            self.moves += 1

    def _on_response(self, response: Response) -> None:
        if response.status >= 400 and _is_main(response.request):
            self.note(f"{response.url} answered HTTP {response.status}.")

    def _on_request_end(self, request: Request) -> None:
        if request in self._requests:
            self._requests.remove(request)
            self._last_traffic = time.monotonic()

    def _on_request_failure(self, request: Request) -> None:
        self._on_request_end(request)
        # A download, or a navigation that another overtakes, counts as aborted.
        if _is_main(request) and request.failure != "net::ERR_ABORTED":
            url = urlsplit(request.url)
            cause = self._proxy.failures.get((url.hostname or "", url.port or _PORTS.get(url.scheme, 0)))
            if request.failure == "net::ERR_CACHE_MISS":
                cause = "It was the answer to a form, which was not sent again."
            self.load_failure = f"{request.url} did not load. {cause or request.failure}"


def _is_main(request: Request) -> bool:
    """Whether it loads a tab's own document."""
    return request.is_navigation_request() and request.frame.parent_frame is None
