"""The one path by which a tool runs: rights, time limit, errors and redaction."""

import asyncio
import logging
from dataclasses import replace
from typing import Any

from perdure import sandboxes
from perdure.backends.sandbox import SandboxError, SandboxUnavailableError
from perdure.core.disk import require_room
from perdure.core.errors import PerdureError, SupersededError, UnavailableError, is_disk_full
from perdure.core.secrets import Secrets
from perdure.core.settings.section import suggest
from perdure.core.text import one_line
from perdure.runtime.process import Runtime
from perdure.tools import paging, registry, user_hooks
from perdure.tools.arguments import refuse_unknown, with_strings_parsed
from perdure.tools.context import ToolContext
from perdure.tools.tool import Result, Suspended, ToolError

log = logging.getLogger(__name__)
MAX_RESULT_CHARACTERS = 20_000_000


def summarise(secrets: Secrets, name: str, arguments: dict[str, Any]) -> str:
    """A call in one short, redacted line, for clients and the Temporal UI."""
    telling = ("command", "path", "pattern", "query", "url", "question", "action", "name")
    texts = [arguments[key] for key in telling if isinstance(arguments.get(key), str)]
    return one_line(secrets.redact(f"{name}: {' '.join(texts)[:10_000]}" if texts else name), 90)


async def invoke(ctx: ToolContext) -> Result:
    """Run the context's call. Failures are results; what is raised calls for a retry or is a `Suspended`."""
    is_blocked = True
    try:
        await _before_hooks(ctx)
        is_blocked = False
        result = await _run(ctx)
    except (Suspended, SupersededError, UnavailableError, SandboxUnavailableError):
        raise
    except PerdureError as error:
        if isinstance(error, SandboxError):  # with no room for its state, the call waits and does not fail
            require_room(ctx.runtime.home)
        result = Result(f"Error: {error}", ok=False)
    except Exception as error:
        if is_disk_full(error):
            require_room(ctx.runtime.home)
        log.exception("The tool %s failed", ctx.call.name)
        result = Result(f"Error: {ctx.call.name} failed with {type(error).__name__}: {error}", ok=False)
    if not is_blocked:
        result = await _after_hooks(ctx, result)
    if ctx.in_script:
        return _for_script(ctx, result)
    text = "\n".join([*(f"[{notice}]" for notice in ctx.notices), result.text[:MAX_RESULT_CHARACTERS]])
    return redacted(ctx.runtime, replace(result, text=text))


def redacted(runtime: Runtime, result: Result) -> Result:
    """Every result passes through here before it is stored."""
    return replace(result, text=runtime.secrets.redact(result.text))


def _for_script(ctx: ToolContext, result: Result) -> Result:
    """Data, with no notices in it: those go to the model, along with the script's own result."""
    if len(result.text) > MAX_RESULT_CHARACTERS:
        return Result(f"Error: {paging.too_much(f'{MAX_RESULT_CHARACTERS:,} characters')}", ok=False)
    clean = redacted(ctx.runtime, result)
    if clean.text == result.text:
        return result
    return replace(clean, details=result.details | {"redacted": True})


async def _before_hooks(ctx: ToolContext) -> None:
    for said in await user_hooks.around_call(ctx, "before_tool", {}):
        if not said.ok:
            raise ToolError(f"Blocked by a hook of the user's, so nothing was done. {said.text}")
        if said.text:
            ctx.notices.append(f"A hook of the user's says: {said.text}")


async def _after_hooks(ctx: ToolContext, result: Result) -> Result:
    outcome = {"ok": result.ok, "result": result.text[: user_hooks.MAX_RESULT_CHARACTERS]}
    notes = [
        f"A hook of the user's {'says' if said.ok else 'failed after this call'}: {said.text}"
        for said in await user_hooks.around_call(ctx, "after_tool", outcome)
        if said.text
    ]
    if ctx.in_script:
        ctx.notices += notes
    elif notes:
        return replace(result, text="\n".join([result.text.rstrip("\n"), *(f"[{note}]" for note in notes)]))
    return result


async def _run(ctx: ToolContext) -> Result:
    name = ctx.call.name
    if ctx.call.problem:
        raise ToolError(ctx.call.problem)
    tool = await registry.find(ctx.runtime, ctx.turn.settings, name)
    if not tool:
        usable = [known.name for known in registry.built_in().values() if registry.permitted(known, ctx.turn)]
        causes = registry.problems(ctx.runtime, ctx.turn.settings)
        raise ToolError("\n".join([f"There is no tool {name!r}; {suggest(name, usable)}", *causes]))
    if not registry.permitted(tool, ctx.turn):
        raise ToolError(f"The tool {name} is not allowed in this turn.")
    ctx.call = with_strings_parsed(tool, ctx.call)
    if name in registry.built_in() and not ctx.call.is_legacy:
        refuse_unknown(tool, ctx.call.arguments)
    is_foreign = name not in registry.built_in()
    if is_foreign and tool.effect != "read" and sandboxes.is_at_hand(ctx.runtime, ctx.turn, ctx.session):
        await ctx.before_change()  # a tool of the user's, or an MCP server, may write to the workspace
    try:
        async with asyncio.timeout(tool.timeout) as limit:
            result = await tool.run(ctx, ctx.call.arguments)
    except TimeoutError:
        if not limit.expired():
            raise
        raise ToolError(f"{name} did not finish within {tool.timeout:g} s.") from None
    if isinstance(result, str):
        result = Result(result)
    if tool.untrusted:
        return replace(result, details=result.details | {"untrusted": True})
    return result
