"""workflow."""

import asyncio
import json as json_module
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from perdure.cli import new_home
from perdure.cli.output import Flag, Json, Row, print_json, print_list, print_result, print_table, say, tell
from perdure.cli.progress import watch
from perdure.client import Client, SyncClient
from perdure.core.errors import UsageError
from perdure.core.home import Home
from perdure.core.text import read_text
from perdure.core.usage import shown_cost
from perdure.schemas.workflows import MAX_SCRIPT_CHARACTERS, Workflow, WorkflowCall, WorkflowDetail

app = App(name="workflow")

Input = Annotated[str | None, Parameter(name="--input", help="JSON for the script's `inputs`, or @FILE.")]
_MOST_JSON_BYTES = 20_000_000


@app.command
def start(
    file: Path | None = None,
    *,
    inputs: Input = None,
    skill: str | None = None,
    name: str | None = None,
    yes: Flag = False,
    tools: Annotated[list[str] | None, Parameter(name="--tool", negative="")] = None,
    budget: float | None = None,
    model: str | None = None,
    backend: str | None = None,
    json: Json = False,
) -> None:
    """Check a script, start it, and return at once.

    Parameters
    ----------
    file
        Python with top-level await.
    skill
        In place of a file: the skill whose workflow.py to run.
    name
        What to call it. By default, the file's name.
    yes
        Run risky commands without asking.
    tools
        Allow only this tool or toolset. May be repeated. Sub-agents need `delegation`.
    budget
        Ask before it spends more than this many dollars, in place of budget.turn.
    model
        PROVIDER, PROVIDER/NAME or NAME, in place of the configured model.
    backend
        Where commands run: local, or a name from config.toml.
    """
    if bool(file) == bool(skill):
        raise UsageError("Give a script's file, or --skill.")
    script = _script(file)
    value = _parsed(inputs, "--input")
    new_home.write_defaults(Home.find(), model)
    with SyncClient() as client:
        started = client.workflows.start(
            script,
            value,
            skill=skill,
            name=name or (file.stem if file else ""),
            risky="allow" if yes else "ask",
            tools=tools,
            budget=budget,
            model=model,
            backend=backend,
        )
    _report(started, json)


@app.command(name="list")
def list_workflows(*, limit: int = 50, json: Json = False) -> None:
    """List the workflows, with those that have not ended first.

    Parameters
    ----------
    limit
        How many to list.
    """
    with SyncClient() as client:
        found = client.workflows.list(limit=limit)
    rows = [
        {"id": each.workflow, "name": each.name, "status": each.status, "started": each.created_at} for each in found
    ]
    print_list(found, rows, json, "No workflows yet. Start one with `perdure workflow start FILE`.")


@app.command
def show(workflow: str, *, calls: int = 20, script: Flag = False, json: Json = False) -> None:
    """Show the line that it is at, what it waits for, its calls and its cost.

    Parameters
    ----------
    workflow
        Its id or its name.
    calls
        How many of the latest calls to list.
    script
        Print only its script, to edit for a retry.
    """
    with SyncClient() as client:
        found = client.workflows.get(workflow, calls=calls)
    if json:
        print_json(found)
    elif script:
        say(found.script.removesuffix("\n"))
    else:
        say("\n".join(_described(found)))
        if found.calls:
            say("")
            print_table([_call_row(call) for call in found.calls])


@app.command
def wait(workflow: str, *, timeout: float | None = None, json: Json = False) -> int:
    """Wait for it to end, and answer its questions meanwhile. Ctrl-C leaves it running.

    Parameters
    ----------
    workflow
        Its id or its name.
    timeout
        After this many seconds, report it as it stands.
    """

    async def follow() -> Workflow:
        async with Client() as client:
            found = await client.workflows.wait(workflow, timeout or 0)
            if timeout is not None or found.ended:
                return found
            await watch(client, found.turn)
            return await client.workflows.wait(found.workflow)

    found = asyncio.run(follow())
    _report(found, json)
    return int(found.status in ("failed", "cancelled"))


@app.command
def signal(
    name: str,
    value: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    *,
    workflow: str | None = None,
    json: Json = False,
) -> None:
    """Hand an event to whatever waits for it, now or later.

    Parameters
    ----------
    name
        The event's name, as the script gives it to wait_for.
    value
        JSON, or @FILE.
    workflow
        For this workflow alone.
    """
    parsed = _parsed(value, "The value")
    with SyncClient() as client:
        sent = client.workflows.signal(name, parsed, workflow=workflow)
    text = f"Nothing waits for {name} just now, so it is kept."
    if reached := [*sent.woken, *(f"the job {job}" for job in sent.jobs)]:
        text = f"It reached {', '.join(reached)}."
    print_result(sent, text, json)


@app.command
def stop(workflow: str, *, json: Json = False) -> None:
    """Stop it, with its commands and sub-agents.

    Parameters
    ----------
    workflow
        Its id or its name.
    """
    with SyncClient() as client:
        stopped = client.workflows.stop(workflow)
    print_result(stopped, f"{stopped.workflow} is {stopped.status}.", json)


@app.command
def retry(
    workflow: str,
    file: Path | None = None,
    *,
    inputs: Input = None,
    yes: Flag = False,
    budget: float | None = None,
    json: Json = False,
) -> None:
    """Run one that has ended again. A call that has not changed gets its earlier result.

    Parameters
    ----------
    workflow
        Its id or its name.
    file
        An edited script.
    yes
        Run risky commands without asking.
    budget
        Ask before it spends more than this many dollars.
    """
    script = _script(file)
    value = _parsed(inputs, "--input")
    with SyncClient() as client:
        again = client.workflows.retry(workflow, script, value, risky="allow" if yes else None, budget=budget)
    _report(again, json)


def _script(file: Path | None) -> str:
    if not file:
        return ""
    script = read_text(file, 4 * MAX_SCRIPT_CHARACTERS)
    if not script.strip():
        raise UsageError(f"{file} is empty.")
    return script


def _parsed(given: str | None, what: str) -> object:
    if given is None:
        return None
    if given.startswith("@"):
        what = given[1:]
        given = read_text(Path(what).expanduser(), _MOST_JSON_BYTES)
    try:
        return json_module.loads(given)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"""{what} is not JSON: {error}. A text needs quotes of its own, as in '"yes"'.""") from None


def _report(found: Workflow, as_json: bool) -> None:
    if as_json:
        print_json(found)
    elif not found.ended:
        say(found.workflow)
        tell(f"The workflow is {found.status}. Follow it with `perdure workflow wait {found.workflow}`.")
    elif found.result is not None:
        say(_text_of(found.result))
    if found.status in ("failed", "cancelled"):
        tell(f"perdure: {found.error or 'The workflow was stopped.'}")


def _text_of(result: object) -> str:
    if isinstance(result, str):
        return result
    return json_module.dumps(result, ensure_ascii=False, indent=2 if sys.stdout.isatty() else None)


def _described(found: WorkflowDetail) -> list[str]:
    attempt = f", attempt {found.attempt}" if found.attempt > 1 else ""
    lines = [f"{found.workflow} ({found.name}{attempt}) is {found.status}."]
    if found.line and found.status != "completed":
        source = found.script.split("\n")[found.line - 1 :]
        lines.append(f"At line {found.line}: {source[0].strip() if source else ''}")
    lines += [f"Waits for {_awaited(call)}" for call in found.waits]
    if found.counts:
        lines.append("Calls: " + ", ".join(f"{count:,} {status}" for status, count in found.counts.items()))
    lines.append(f"Cost: {shown_cost(found.cost, 0)} for {found.tokens:,} tokens" if found.tokens else "Cost: none")
    lines += [f"Said: {notice}" for notice in found.notices]
    if found.error:
        lines.append(f"Error: {found.error}")
    if found.result is not None:
        lines.append(f"Result: {_text_of(found.result)}")
    return lines


def _awaited(call: WorkflowCall) -> str:
    until = f" until {call.due_at.astimezone():%Y-%m-%d %H:%M:%S}" if call.due_at else ""
    what = {
        "agent": f"the sub-agent {call.subject}: {call.summary}",
        "sleep": f"a timer{until}",
        "wait_for": f"the event {call.subject}{until}",
        "ask": f"your answer{until}: {call.summary}",
    }.get(call.function, call.summary)
    if call.approval:
        what += f" (`perdure {'answer' if call.function == 'ask' else 'approve'} {call.approval}`)"
    return f"{what}, at line {call.line}"


def _call_row(call: WorkflowCall) -> Row:
    return {
        "call": call.number,
        "line": call.line,
        "function": call.function,
        "what": call.summary,
        "status": "reused" if call.reused else call.status,
        "result": None if call.outcome == "null" else call.outcome,
    }
