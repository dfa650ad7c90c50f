"""One owner's Chromium, with its proxy and a window for each session."""

import asyncio
from contextlib import AsyncExitStack, suppress

from playwright.async_api import BrowserContext, Error, async_playwright

from perdure.core.settings.tools import BrowserSettings
from perdure.tools.browser import actions, chromium
from perdure.tools.browser.files import BrowserFiles
from perdure.tools.browser.messages import CLOSE_SECONDS, Reply, Request
from perdure.tools.browser.proxy import Proxy
from perdure.tools.browser.window import Window
from perdure.tools.builtin.fetching import Resolver, system_resolver
from perdure.tools.tool import ToolError

MAX_WINDOWS = 12
_BLOCKED = "A request of the page was blocked. "
_UNKNOWN = "If this call was to change something, its outcome is unknown. browser_navigate opens a new page."


class Browser:
    def __init__(self, files: BrowserFiles, resolve: Resolver = system_resolver) -> None:
        self.is_broken = False  # it then serves no further request
        self._files = files
        self._proxy = Proxy(resolve, self._tell_refusal)
        self._context: BrowserContext | None = None
        self._windows: dict[str, Window] = {}  # by session, the last used last
        self._starting = asyncio.Lock()
        self._held = AsyncExitStack()

    async def answer(self, request: Request) -> Reply:
        self._proxy.grant(request.rights)
        try:
            context = await self._started(request.settings)
        except ToolError as error:
            self.is_broken = True
            return Reply(error=str(error))
        window = await self._window_of(request.session, context)
        async with window.lock:
            window.begin(request.action)
            reply = await self._perform(window, request)
            window.action = None
            await self._save_cookies()
            # A refusal that failed the call is not told twice.
            reply.notes = [note for note in window.take_notes() if note.removeprefix(_BLOCKED) not in reply.error]
            return reply

    async def close(self) -> None:
        await self._save_cookies()
        with suppress(Error, TimeoutError):
            await asyncio.wait_for(self._held.aclose(), CLOSE_SECONDS)

    async def _started(self, settings: BrowserSettings) -> BrowserContext:
        async with self._starting:
            if not self._context:
                listener = await self._proxy.listen()
                self._held.callback(listener.close)
                playwright = await self._held.enter_async_context(async_playwright())
                port = listener.sockets[0].getsockname()[1]
                self._context = await chromium.launch(playwright, self._files, settings, port)
                self._held.push_async_callback(self._context.close)
                self._context.on("close", self._on_close)
            return self._context

    def _on_close(self, _: BrowserContext) -> None:
        self.is_broken = True

    async def _window_of(self, session: str, context: BrowserContext) -> Window:
        window = self._windows.pop(session, None) or Window(context, self._proxy, self._files.downloads)
        unused = [name for name, other in self._windows.items() if not other.lock.locked()]
        self._windows[session] = window
        if len(self._windows) > MAX_WINDOWS and unused:
            oldest = self._windows.pop(unused[0])
            await self._close_tabs(oldest)
            await oldest.downloads.clear()
        return window

    async def _perform(self, window: Window, request: Request) -> Reply:
        try:
            async with asyncio.timeout(request.seconds):
                return await actions.perform(window, request.action, request.settings.timeout)
        except actions.HungPageError as error:
            return await self._give_up(window, str(error))
        except TimeoutError:
            return await self._give_up(window, f"The page did not respond for {request.seconds:g} s.")
        except ToolError as error:
            cause = str(error)
        except Error as error:
            cause = actions.explain(error)
        if self.is_broken:
            return Reply(error=f"Chromium crashed or was killed. {_UNKNOWN}")
        return Reply(error=cause)

    async def _give_up(self, window: Window, cause: str) -> Reply:
        await self._close_tabs(window)
        closed = "Chromium hung, and was ended" if self.is_broken else "The page was closed"
        return Reply(error=f"{cause} {closed}. {_UNKNOWN}")

    async def _close_tabs(self, window: Window) -> None:
        try:
            await asyncio.wait_for(window.close_tabs(), CLOSE_SECONDS)
        except (Error, TimeoutError):
            self.is_broken = True

    async def _save_cookies(self) -> None:
        if self._context and not self.is_broken:
            with suppress(Error, OSError, TimeoutError):  # the action's result matters more
                await asyncio.wait_for(chromium.save_cookies(self._context, self._files), CLOSE_SECONDS)

    def _tell_refusal(self, refusal: str) -> None:
        """A connection does not say which page it is for. It is told to those at work, or else to the last used."""
        windows = list(self._windows.values())
        for window in [each for each in windows if each.action] or windows[-1:]:
            window.note(f"{_BLOCKED}{refusal}")
