"""Gives the model a folder's instructions when it first works there."""

from perdure.agent import project_instructions
from perdure.agent.hooks.base import TurnHooks
from perdure.agent.project_instructions import Document
from perdure.llm.prompt import room_for_instructions
from perdure.store import call_claims, traces, turns
from perdure.tools import registry
from perdure.tools.context import ToolContext
from perdure.tools.tool import Result

_WITH_PATHS = ("files", "code", "documents")


class FolderInstructions(TurnHooks):
    async def note_for_result(self, ctx: ToolContext, result: Result) -> str:
        path = _place_of(ctx, result)
        if not path:
            return ""
        found = await project_instructions.below_workspace(await ctx.files(), str(ctx.runtime.home.path), path)
        fresh = [document for document in found.documents if await _is_new(ctx, document)]
        return project_instructions.rendered(fresh, _heading, room_for_instructions(ctx.turn.settings.model))


def _place_of(ctx: ToolContext, result: Result) -> str:
    """Where the call went, if it named a place and got there."""
    arguments = ctx.call.arguments
    if ctx.call.name == "terminal":
        has_run = result.ok or "exit_code" in result.details
        return str(arguments.get("workdir") or "") if has_run else ""
    tool = registry.built_in().get(ctx.call.name)
    if tool and tool.sandbox and tool.toolset in _WITH_PATHS and result.ok:
        return str(arguments.get("destination") or arguments.get("path") or "")
    return ""


def _heading(document: Document) -> str:
    if document.folder:
        return f"The project's instructions for work in {document.folder}, from {document.path}:"
    return f"The project's instructions, imported from {document.path}:"


async def _is_new(ctx: ToolContext, document: Document) -> bool:
    """What a summary or an undo has taken out of the context is new again."""
    session = ctx.session
    heading = _heading(document)
    if f":\n{document.text}\n\n" in f"{session.system_prompt}\n\n":
        return False
    if await traces.in_context(ctx.runtime.db, session.id, session.compacted_through, heading):
        return False
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
        return await call_claims.take(tx, ctx.call, heading)
