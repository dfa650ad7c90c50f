"""The delegation toolset: sub-agents, each a turn of its own in a fresh session."""

from typing import Annotated, Literal

from pydantic import Field

from perdure.core.workflow_names import FANOUT
from perdure.schemas.tasks import Task
from perdure.store import fanouts, turns
from perdure.store.fanouts import Member
from perdure.store.turn_records import TurnRecord
from perdure.tools import subagents as making
from perdure.tools.context import ToolContext
from perdure.tools.tool import Result, Suspended, ToolError, tool
from perdure.workflows.contract import CallOutcome, Child

MAX_TASKS = 5000
PAGE_CHARACTERS = 64 * 1024


def _may_delegate(turn: TurnRecord) -> bool:
    return turn.depth < turn.settings.delegation.max_depth


@tool("delegation", "resume", core=True, parallel=True, slow=True, timeout=None, available=_may_delegate)
async def delegate_task(
    ctx: ToolContext,
    tasks: Annotated[list[Task] | None, Field(max_length=MAX_TASKS), "Several tasks, in place of goal."] = None,
    background: Annotated[bool, "Go on now; the answers come as a later message."] = False,
    goal: Annotated[str, "For a single task."] = "",
    context: Annotated[str, "For a single task: what it must know."] = "",
) -> str | Result:
    """Run sub-agents in parallel, any number. Each sees only its own goal and context, and returns one answer."""
    if not tasks and not goal:
        raise ToolError("Give at least one task, each with a goal.")
    wanted = tasks or [Task(goal=goal[:200_000], context=context[:500_000])]
    if background and (ctx.turn.fanout or ctx.turn.kind == "workflow"):
        raise ToolError("This turn ends with its answer, so it must wait for its sub-agents. Leave out `background`.")
    if "delegated" not in ctx.call.notes:
        await _create(ctx, wanted, background)
    if background:
        return f"Started {len(wanted)} sub-agents as {ctx.call.id}. Their answers will come in a later message."
    if not (await fanouts.get(ctx.runtime.db, ctx.call.id)).finished_at:
        child = Child(FANOUT, ctx.call.id, f"{len(wanted)} sub-agents", ctx.session.id, FANOUT)
        raise Suspended(CallOutcome("child", child=child))
    members = await fanouts.members(ctx.runtime.db, ctx.call.id)
    done = sum(member.status == "completed" for member in members)
    details = {
        "agents": len(members),
        "completed": done,
        "untrusted": await fanouts.read_outside(ctx.runtime.db, ctx.call.id),
    }
    return Result(page_of_answers(ctx.call.id, members, 0, ctx.in_script), done > 0, details, limit=2 * PAGE_CHARACTERS)


@tool("delegation", "resume", available=_may_delegate)
async def subagents(
    ctx: ToolContext,
    action: Annotated[Literal["list", "answers", "stop"], "answers and stop need an id."],
    id: Annotated[str, "From delegate_task or list."] = "",
    offset: Annotated[int, Field(ge=0), "For answers, in characters."] = 0,
) -> str | Result:
    """List this session's sub-agents, read their answers page by page, or stop them."""
    db = ctx.runtime.db
    known = await fanouts.listed(db, ctx.turn.owner, "agent", ctx.session.id)
    if action == "list":
        return "\n".join(f"{row.id}: {row.ended} of {row.total} have ended" for row in known) or "None."
    if id not in {row.id for row in known}:
        raise ToolError(f"This session has no sub-agents {id!r}. The action 'list' shows them.")
    members = await fanouts.members(db, id, unfinished=action == "stop")
    if action == "answers":
        return Result(page_of_answers(id, members, offset, ctx.in_script), limit=2 * PAGE_CHARACTERS)
    async with db.transaction() as tx:
        for member in members:
            await turns.request_stop(tx, member.id)
    return f"Stopped {len(members)} sub-agents."


def page_of_answers(fanout_id: str, members: list[Member], offset: int, whole: bool = False) -> str:
    def section(member: Member) -> str:
        if member.status == "completed":
            return f"## Task {member.number}\n{member.reply}"
        return f"## Task {member.number}: {member.status}\n{member.error or ''}".rstrip()

    text = "\n\n".join(map(section, members))
    end = offset + PAGE_CHARACTERS
    if whole or len(text) <= end:
        return text[offset:]
    if (boundary := text.rfind("\n\n## Task ", offset + 1, end)) > 0:
        end = boundary
    return f'{text[offset:end]}\n\n[More follows: subagents(action="answers", id="{fanout_id}", offset={end})]'


async def _create(ctx: ToolContext, wanted: list[Task], background: bool) -> None:
    parent = ctx.turn
    for backend in sorted({task.backend for task in wanted}):
        if making.leaves_sandbox(parent, backend):
            await ctx.require_approval(f"delegate to {backend}", "gives a sub-agent a backend outside this sandbox")
    settings = {model: making.settings_for(ctx.runtime, parent, model) for model in {task.model for task in wanted}}
    submissions = [await making.submission_for(ctx.runtime, parent, task) for task in wanted]
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
        place = {"id": ctx.call.id, "owner": parent.owner, "session_id": ctx.session.id, "turn_id": parent.id}
        width = parent.settings.delegation.max_concurrent
        if not await fanouts.create(tx, kind="agent", width=width, background=background, **place):
            return
        members = [
            await making.add(tx, parent, ctx.session, task, submission, settings[task.model], ctx.call.id)
            for task, submission in zip(wanted, submissions, strict=True)
        ]
        await fanouts.set_members(tx, ctx.call.id, [member.id for member in members])
    await ctx.remember("delegated", True)
