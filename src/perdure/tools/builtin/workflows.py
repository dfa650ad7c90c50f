"""The workflows toolset: scripts that outlast the turn that wrote them."""

import json
from typing import Annotated, Any, Literal

from pydantic import Field

from perdure.core.text import clip
from perdure.core.usage import dollars
from perdure.learning.skills import library
from perdure.learning.skills import workflows as carried
from perdure.messaging.roster import is_guest
from perdure.runtime import intake
from perdure.schemas.submission import Extra
from perdure.schemas.workflows import NewSignal, Source, Workflow
from perdure.scripts import events, reading, starting
from perdure.scripts.starting import Attempt
from perdure.scripts.values import to_json
from perdure.store import scripts, sessions, skills, turns
from perdure.store.turn_records import TurnRecord
from perdure.tools.builtin.skills import places_of
from perdure.tools.context import ToolContext
from perdure.tools.tool import Result, ToolError, tool, validated_as

Action = Literal["start", "list", "show", "signal", "stop", "retry"]

_MOST_LISTED = 30
_SHOWN_CALLS = 10
_RISKY = {"ask": "asks before a risky action", "allow": "takes risky actions unasked", "deny": "takes no risky action"}
_LANGUAGE = """Python with top-level await. Its last expression is its result, and `inputs` its input.
await agent(goal, context="", tools=, model=, answer_schema=, worktree="new-branch"): a fresh sub-agent's answer, as text, or parsed if it has a JSON schema. It sees only goal and context.
await tool(name, **arguments): the text that one of your tools returns. tool("terminal", command=..., check=True) raises on a failing command; without check its output ends in "[Exit code N.]".
await sleep(seconds or "3 days")
await wait_for(name, timeout=None): the JSON value of an event, such as `perdure workflow signal NAME JSON`, a webhook's name, "file:PATH" or "job:NAME".
await ask(question, choices=None, timeout=None): the user's answer, as text.
await notify(text): tells the user.
A failed call raises RuntimeError, and a timeout TimeoutError. For parallel work use asyncio.gather over any number of calls: they are queued for you. It has no return_exceptions, so catch errors in an async def.
Imports: asyncio, json, re, datetime, time, math, random, csv, collections, itertools, dataclasses, and shlex.quote. No files, network, yield or exception classes of your own."""  # noqa: E501


def _available(turn: TurnRecord) -> bool:
    return turn.kind == "chat" and not is_guest(turn.owner)


@tool("workflows", "resume", slow=True, available=_available)
async def workflow(
    ctx: ToolContext,
    action: Annotated[Action, "start needs script or skill; all others but list need id. signal needs name."],
    script: Annotated[Source, _LANGUAGE] = "",
    inputs: Annotated[Any, "For start and retry, the script's input. For signal, the event's value."] = None,
    name: Annotated[str, Field(max_length=200), "For start, a short name. For signal, the event's name."] = "",
    id: Annotated[str, "From start or list."] = "",
    skill: Annotated[str, "In place of script: a skill that carries a workflow.py."] = "",
    budget: Annotated[
        float | None, Field(gt=0, le=1e6), "Dollars to ask for, if this turn's budget is too small."
    ] = None,
) -> str | Result:
    """Run a durable workflow: a script for work that takes hours to weeks, waits for the user, an event or a timer, or
    fans out over many sub-agents. It survives restarts. The user approves it, and its result comes as a later message.
    retry runs one that has ended again, with an edited script if given, and reuses the results of unchanged calls."""
    if action == "start":
        if skill:
            script = await _carried_by(ctx, skill)
        return await _start(ctx, await _attempt(ctx, script, inputs, budget), name or skill)
    if action == "list":
        # A chat that may not read the owner's history, such as a group, sees only its own.
        root = None if ctx.turn.profile.recall else ctx.session.root_id
        known = await scripts.listed(ctx.runtime.db, ctx.turn.owner, _MOST_LISTED, root)
        return "\n".join(f"{each.workflow} ({each.name}): {each.status}" for each in known) or "None."

    if not id:
        raise ToolError(f"{action} needs id. The action 'list' shows the workflows.")
    found = await scripts.named(ctx.runtime.db, ctx.turn.owner, id)
    is_own = (await sessions.get(ctx.runtime.db, found.workflow)).root_id == ctx.session.root_id
    if not is_own and (action == "retry" or not ctx.turn.profile.recall):
        raise ToolError(
            f"{found.workflow} was not started in this conversation. Only `perdure workflow` can {action} it."
        )
    if action == "show":
        return await _shown(ctx, found)
    if action == "retry":
        source = script or (await ctx.runtime.turn(found.turn)).text
        return await _start(ctx, await _attempt(ctx, source, inputs, budget), again=found.workflow)
    if not is_own:
        subject = f"workflow {action} {found.workflow} {name} {'' if inputs is None else to_json(inputs)}"
        await ctx.require_approval(subject.strip(), "acts on a workflow that was started elsewhere")
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
        if action == "stop":
            await turns.request_stop(tx, found.turn)
            return f"Stopped {found.workflow}."
        signal = {"name": name, "value": inputs, "workflow": found.workflow, "key": ctx.call.claim}
        await events.send(tx, ctx.turn.owner, validated_as(NewSignal, signal))
    return "Sent. If the workflow is not waiting for it yet, it is kept."


async def _carried_by(ctx: ToolContext, skill: str) -> str:
    if not ctx.turn.profile.recall:
        raise ToolError("This turn may not read skills.")
    db = ctx.runtime.db
    row = await library.usable(db, ctx.turn.owner, skill, places_of(ctx.runtime, ctx.turn, ctx.session))
    await skills.record_use(db, row, ctx.turn.id, "ran")
    return await carried.script_of(db, row)


async def _attempt(ctx: ToolContext, script: str, inputs: object, budget: float | None) -> Attempt:
    """With this turn's rights, once the user has seen them."""
    turn = ctx.turn
    if turn.profile.risky == "allow":  # nobody is asked, so the model cannot give itself more money
        budget = None
    attempt = Attempt(
        await starting.checked(ctx.runtime, script),
        inputs,
        turn.profile.for_report().model_copy(update={"extra": Extra(), "learn": False, "answer_schema": None}),
        intake.with_budget(turn.settings, budget),
        turn.environment,
        key=f"workflow:{ctx.call.claim}",
        started_by=turn,
        paid_by=None if budget else turn,
    )
    await ctx.require_approval(_statement(ctx, attempt), "starts a workflow, which goes on after this turn")
    return attempt


def _statement(ctx: ToolContext, attempt: Attempt) -> str:
    profile = attempt.profile
    tools = "any tool" if profile.tools is None else f"only {', '.join(profile.tools) or 'no tool'}"
    if profile.without:
        tools += f" but {', '.join(profile.without)}"
    cap = attempt.settings.budget.turn
    budget = "no cap of its own"
    if cap:
        budget = f"{dollars(cap)}{', shared with this turn' if attempt.paid_by else ''}; then it asks for more"
    lines = [
        f"Rights: it uses {tools}, on {ctx.turn.backend} in {ctx.session.directory}, and {_RISKY[profile.risky]}.",
        f"Budget: {budget}.",
    ]
    if attempt.inputs is not None:
        lines.append(f"Inputs: {to_json(attempt.inputs)}")
    return "\n".join([*lines, "", attempt.source])


async def _start(ctx: ToolContext, attempt: Attempt, name: str = "", again: str = "") -> str:
    assert attempt.key
    owner = ctx.turn.owner
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
        turn = await turns.with_key(tx, owner, attempt.key)
        if not turn and again:
            session = await sessions.get(tx, again)
            await sessions.change(tx, again, backend=ctx.turn.backend)
            turn = await starting.queue_again(tx, session.model_copy(update={"backend": ctx.turn.backend}), attempt)
        if not turn:
            columns = starting.session_columns(tx, name) | {"backend": ctx.turn.backend}
            turn = await starting.queue(tx, await sessions.create(tx, owner, ctx.session, **columns), attempt)
    return f"Started {turn.session_id}. Its result will come as a later message, so do not wait or poll for it."


async def _shown(ctx: ToolContext, found: Workflow) -> Result:
    detail = await reading.detail(ctx.runtime.db, found, _SHOWN_CALLS)
    shown = detail.model_dump(mode="json", exclude_none=True, exclude={"result", "inputs", "turn"})
    if found.result is not None:
        shown["result"] = clip(to_json(found.result), 20_000)
    # It quotes what the workflow's sub-agents and events have brought in.
    return Result(json.dumps(shown, ensure_ascii=False), details={"untrusted": True})
