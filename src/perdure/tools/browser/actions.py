"""Carries out one action in a session's window, and reads the page after it."""

import base64
import re
from contextlib import suppress

from playwright.async_api import Error, Locator
from playwright.async_api import TimeoutError as PlaywrightTimeout

from perdure.tools.browser.messages import MAX_TREE_CHARACTERS, Action, Reply
from perdure.tools.browser.window import Window
from perdure.tools.tool import ToolError

_READY_MILLISECONDS = 5000  # for an element to be visible, enabled and uncovered
_SCROLL_PIXELS = 640
_READABLE = ("http:", "https:", "about:blank", "blob:", "chrome-error:")
_OBSTACLE = re.compile(r"element is not \w+|element is outside of the viewport|<.*intercepts pointer events")


class HungPageError(ToolError):
    """The page's scripts do not let go of it."""


async def perform(window: Window, action: Action, seconds: float) -> Reply:
    if action.verb == "download":
        return Reply(file=str(await window.downloads.file(action.text, seconds)))
    if action.verb not in ("snapshot", "screenshot"):
        try:
            await _act(window, action, seconds)
        except Error as error:
            if not window.load_failure:
                raise ToolError(explain(error)) from None
        await window.settle(seconds)
    moves = window.moves
    try:
        reply = await _read_in_time(window, action, seconds)
        if window.moves == moves:
            return reply
    except Error:
        if window.moves == moves:
            raise
    # The page moved on while it was read.
    await window.settle(seconds)
    return await _read_in_time(window, action, seconds)


async def _read_in_time(window: Window, action: Action, seconds: float) -> Reply:
    if window.load_failure:
        raise ToolError(window.load_failure)
    try:
        return await _read(window, action, seconds)
    except PlaywrightTimeout:
        raise HungPageError(f"The page did not respond for {seconds:g} s.") from None


def explain(error: Error) -> str:
    """The cause in Playwright's message, without the name of its method and its log."""
    first_line = error.message.partition("\n")[0]
    return re.sub(r"^\w+\.\w+: (Error: )?", "", first_line)


async def _act(window: Window, action: Action, seconds: float) -> None:
    if action.verb == "navigate":
        await _navigate(window, action.text, seconds)
    elif action.verb == "back":
        await _go_back(window, seconds)
    elif action.verb == "press":
        await window.page.keyboard.press(action.text)
    elif action.verb == "scroll":
        await _scroll(window, action)
    else:
        await _use(await window.refs.locate(window.page, action.ref), action)


async def _navigate(window: Window, url: str, seconds: float) -> None:
    page = await window.open()
    try:
        await page.goto(url, wait_until="commit", timeout=seconds * 1000)
    except PlaywrightTimeout:
        raise HungPageError(f"{url} did not answer within {seconds:g} s.") from None
    except Error as error:
        if "Download is starting" not in error.message:
            raise
    else:
        with suppress(PlaywrightTimeout):  # what has come may be worth reading
            await page.wait_for_load_state("domcontentloaded", timeout=seconds * 1000)


async def _go_back(window: Window, seconds: float) -> None:
    page = window.page
    devtools = await page.context.new_cdp_session(page)
    history = await devtools.send("Page.getNavigationHistory")
    await devtools.detach()
    earlier = history["entries"][: history["currentIndex"]]
    if any(entry["url"] not in ("", "about:blank") for entry in earlier):
        await page.go_back(wait_until="commit", timeout=seconds * 1000)
    elif len(window.tabs) > 1:
        await page.close()
    else:
        raise ToolError("There is no earlier page.")


async def _scroll(window: Window, action: Action) -> None:
    """The wheel moves whatever is under the pointer, since many pages scroll a pane and not themselves."""
    page = window.page
    if action.ref:
        element = await window.refs.locate(page, action.ref)
        await element.hover(timeout=_READY_MILLISECONDS)
    else:
        await page.mouse.move(640, 400)
    await page.mouse.wheel(0, _SCROLL_PIXELS if action.text == "down" else -_SCROLL_PIXELS)


async def _use(element: Locator, action: Action) -> None:
    try:
        if action.verb == "click":
            await element.click(timeout=_READY_MILLISECONDS, no_wait_after=True)
        elif action.verb == "type":
            await element.fill(action.text, timeout=_READY_MILLISECONDS)
        else:
            await element.select_option(action.options, timeout=_READY_MILLISECONDS)
    except PlaywrightTimeout as error:
        if "did not find some options" in error.message:
            raise ToolError(f"{action.ref} has no such option. Give its text as the snapshot shows it.") from None
        obstacles = _OBSTACLE.findall(error.message)
        if not obstacles or error.message.rstrip().endswith("performing click action"):
            raise ToolError(
                "The page is busy, so the outcome is unknown. Look with browser_snapshot before you try again."
            ) from None
        raise ToolError(f"Cannot {action.verb} {action.ref}: {obstacles[-1]}. Nothing was done.") from None


async def _read(window: Window, action: Action, seconds: float) -> Reply:
    page = window.page
    if not page.url.startswith(_READABLE):
        raise ToolError(f"Refused: {page.url} is not a web page. Open one with browser_navigate.")
    if action.verb == "screenshot":
        picture = await page.screenshot(type="jpeg", quality=80, timeout=seconds * 1000)
        return Reply(url=page.url, title=await page.title(), jpeg=base64.b64encode(picture).decode())
    tree = await page.aria_snapshot(mode="ai", timeout=seconds * 1000)
    if len(tree) > MAX_TREE_CHARACTERS:
        window.note(f"Only the first {MAX_TREE_CHARACTERS:,} characters of this page can be read.")
        tree = tree[:MAX_TREE_CHARACTERS].rpartition("\n")[0]
    tree = window.refs.label(tree)
    return Reply(url=page.url, title=await page.title(), tree=tree)
