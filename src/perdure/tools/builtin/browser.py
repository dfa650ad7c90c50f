"""The browser toolset: pages that need scripts, a login or a click. The browser itself is in `tools/browser`."""

import asyncio
import re
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from perdure.core.text import one_line
from perdure.llm.transcript import result_limit
from perdure.messaging.roster import is_guest
from perdure.store import edits
from perdure.store.turn_records import TurnRecord
from perdure.tools.browser import client
from perdure.tools.browser.files import BrowserFiles
from perdure.tools.browser.messages import Action, Reply, Request, Rights
from perdure.tools.builtin.fetching import allowed_for
from perdure.tools.builtin.files import replace_content, writable
from perdure.tools.context import ToolContext
from perdure.tools.tool import Result, ToolError, tool

PART_CHARACTERS = 12_000
_LINE_CHARACTERS = 500
_HARMLESS = ("snapshot", "screenshot", "download")
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*):(?!\d+(?:[/?#]|$))", re.I)  # and not a host with its port
_REF = Field(pattern=r"^@?e\d{1,9}$")

Ref = Annotated[str, _REF, "An element's ref in the latest snapshot, such as e5."]
Confirm = Annotated[bool, "Press OK if the page asks in a dialog. Otherwise it gets Cancel, and you are told."]
Answer = Annotated[str, Field(max_length=10_000), "The text to enter if the page asks for one in a dialog."]

# `sandbox` keeps a session's calls on one machine, and so in one browser. The client has its own time limits.
browser_tool = partial(tool, "browser", sandbox=True, slow=True, untrusted=True, timeout=None)


@browser_tool("once")
async def browser_navigate(
    ctx: ToolContext, url: Annotated[str, Field(min_length=1, max_length=8000), "An http:// or https:// address."]
) -> Result:
    """Open a web page in a real browser, for a site that needs JavaScript, a login or a form. Returns a snapshot of
    the page as text, with a ref for each element. Logins are kept. Go on with browser_click(ref),
    browser_type(ref, text), browser_select(ref, options), browser_press(key), browser_scroll(direction),
    browser_back(), browser_snapshot(), browser_screenshot() and browser_download(path)."""
    return await _show(ctx, Action(verb="navigate", text=_web_address(url)))


@browser_tool("read")
async def browser_snapshot(
    ctx: ToolContext,
    offset: Annotated[int, Field(ge=0), "Where to go on in a snapshot that was cut, in characters."] = 0,
    full: Annotated[bool, "Get as much as one result can hold."] = False,
) -> Result:
    """Read the browser's page as it is now, as an accessibility tree with a ref for each element."""
    reply = await _ask(ctx, Action(verb="snapshot"))
    return _result(ctx, reply, _part(ctx, reply.tree, offset, full))


@browser_tool("once")
async def browser_click(ctx: ToolContext, ref: Ref, confirm: Confirm = False, answer: Answer = "") -> Result:
    """Click a link, button, checkbox or other element of the browser's page. Returns the new snapshot."""
    return await _show(ctx, Action(verb="click", ref=ref, confirm=confirm, answer=answer))


@browser_tool("once")
async def browser_type(
    ctx: ToolContext, ref: Ref, text: Annotated[str, Field(max_length=100_000), "What the field is to hold."]
) -> Result:
    """Type into a form field of the browser's page, in place of its content. This does not submit the form."""
    reply = await _ask(ctx, Action(verb="type", ref=ref, text=text))
    return _result(ctx, reply, f"Typed into {ref}.")


@browser_tool("once")
async def browser_select(
    ctx: ToolContext,
    ref: Ref,
    options: Annotated[list[str], Field(min_length=1, max_length=100), "The text of each option to choose."],
) -> Result:
    """Choose in a form's drop-down list (a combobox with options) in the browser. Returns the new snapshot."""
    return await _show(ctx, Action(verb="select", ref=ref, options=options))


@browser_tool("once")
async def browser_press(
    ctx: ToolContext,
    key: Annotated[str, Field(min_length=1, max_length=50), "Such as Enter, Tab, Escape, ArrowDown or Control+a."],
    confirm: Confirm = False,
    answer: Answer = "",
) -> Result:
    """Press a key in the browser, in the element that has the focus. Returns the new snapshot."""
    return await _show(ctx, Action(verb="press", text=key, confirm=confirm, answer=answer))


@browser_tool("once")
async def browser_scroll(
    ctx: ToolContext,
    direction: Annotated[Literal["down", "up"], "Which way."] = "down",
    ref: Annotated[str | None, _REF, "An element in the pane to scroll, if that is not the page."] = None,
) -> Result:
    """Scroll the browser by most of a screen, for a screenshot or to make a page load more. A snapshot covers the
    whole page without it. Returns the new snapshot."""
    return await _show(ctx, Action(verb="scroll", text=direction, ref=ref or ""))


@browser_tool("once")
async def browser_back(ctx: ToolContext) -> Result:
    """Go back a page in the browser, or close a tab that has no earlier page. Returns the new snapshot."""
    return await _show(ctx, Action(verb="back"))


@browser_tool("read")
async def browser_screenshot(ctx: ToolContext) -> Result:
    """Look at the visible part of the browser's page as an image. The model must have vision."""
    reply = await _ask(ctx, Action(verb="screenshot"))
    shown = _result(ctx, reply, "The screenshot follows.")
    if not shown.ok:
        return shown
    return Result(shown.text, details=shown.details, images=[{"media_type": "image/jpeg", "data": reply.jpeg}])


def _may_write(turn: TurnRecord) -> bool:
    """A guest has files only with a backend of their own."""
    return not is_guest(turn.owner) or "files" in (turn.profile.tools or [])


@browser_tool("resume", available=_may_write)
async def browser_download(
    ctx: ToolContext,
    path: Annotated[str, Field(min_length=1, max_length=4096), "The file to write in the sandbox."],
    name: Annotated[str, Field(max_length=1000), "Which download, if not the latest."] = "",
) -> Result:
    """Save a file that the browser has downloaded. First click its link, or navigate to its URL."""
    content = b""  # a retry writes what was recorded
    notes = []
    if not await edits.planned(ctx.runtime.db, ctx.call.id, await writable(ctx, path)):
        reply = await _ask(ctx, Action(verb="download", text=name))
        if reply.error:
            return _result(ctx, reply, "")
        notes = reply.notes
        content = await asyncio.to_thread(Path(reply.file).read_bytes)
    written = await replace_content(ctx, path, content)
    return _result(ctx, Reply(notes=notes), written.text)


def _web_address(given: str) -> str:
    url = given.strip()
    scheme = _SCHEME.match(url)
    if not scheme:
        return f"https://{url}"
    if scheme[1].lower() not in ("http", "https"):
        raise ToolError(f"Refused: the browser opens only http:// and https:// addresses, not {scheme[1]}: ones.")
    return url


async def _ask(ctx: ToolContext, action: Action) -> Reply:
    turn = ctx.turn
    action.ref = action.ref.removeprefix("@")
    rights = Rights(allow=allowed_for(turn), is_guest=is_guest(turn.owner))
    request = Request(session=ctx.session.id, action=action, rights=rights, settings=turn.settings.tools.browser)
    before_sending = None if action.verb in _HARMLESS else ctx.begin_once
    return await client.ask(BrowserFiles.of(ctx.runtime.home, turn.owner), request, before_sending)


async def _show(ctx: ToolContext, action: Action) -> Result:
    reply = await _ask(ctx, action)
    return _result(ctx, reply, _part(ctx, reply.tree))


def _result(ctx: ToolContext, reply: Reply, body: str) -> Result:
    """A failure is a result and no exception, since it too may quote the page and must be marked as untrusted."""

    def short(text: str) -> str:
        return one_line(ctx.runtime.secrets.redact(text), _LINE_CHARACTERS)

    lines = [f"[{short(note)}]" for note in reply.notes]
    if reply.error:
        return Result("\n".join([f"Error: {short(reply.error)}", *lines]), ok=False)
    if not reply.url:
        return Result("\n".join([*lines, body]))
    lines += [f"URL: {short(reply.url)}", f"Title: {short(reply.title)}", body]
    return Result("\n".join(lines), details={"url": short(reply.url)})


def _part(ctx: ToolContext, tree: str, offset: int = 0, full: bool = False) -> str:
    """As much of a snapshot as is shown at a time. A script gets all of it."""
    if ctx.in_script:
        return tree[offset:]
    tree = ctx.runtime.secrets.redact(tree)
    if not tree:
        return "[The page is empty.]"
    if offset >= len(tree):
        return f"[The snapshot has only {len(tree)} characters.]"
    room = result_limit(ctx.turn.settings.model) * 3 // 4
    end = offset + (room if full else min(room, PART_CHARACTERS))
    if end >= len(tree):
        return tree[offset:]
    end = tree.rfind("\n", (offset + end) // 2, end) + 1 or end
    footer = f"[Characters {offset} to {end} of {len(tree)}. browser_snapshot with offset={end} has the next part.]"
    return f"{tree[offset:end].rstrip()}\n{footer}"
