"""run, wait and stop."""

import asyncio
import math
import re
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from perdure.cli import new_home
from perdure.cli.links import ui_link
from perdure.cli.model import offer_models, prepare_model
from perdure.cli.output import Flag, Json, interactive, print_json, print_markdown, print_result, say, tell
from perdure.cli.progress import watch
from perdure.client import Client, SyncClient, Turn
from perdure.client.options import MessageOptions
from perdure.core import ids
from perdure.core.errors import NoModelError, UsageError
from perdure.core.home import Home
from perdure.core.text import decode
from perdure.core.usage import shown_cost
from perdure.schemas.turns import ENDED, TurnStatus

_MOST_INPUT_BYTES = 4_000_001


def run(
    text: Annotated[str, Parameter(allow_leading_hyphen=True)],
    *,
    session: str | None = None,
    backend: str | None = None,
    model: str | None = None,
    budget: float | None = None,
    until: str | None = None,
    image: Annotated[list[Path] | None, Parameter(negative="")] = None,
    yes: Flag = False,
    detach: Flag = False,
    steer: Flag = False,
    redirect: Flag = False,
    json: Json = False,
) -> int:
    """Send a message and show the answer. Ctrl-C stops the turn; closing the terminal leaves it running.

    Parameters
    ----------
    text
        The message, or - to read it from standard input.
    session
        Continue this session.
    backend
        Where commands run: local, or a name from config.toml.
    model
        PROVIDER, PROVIDER/NAME or NAME, for this session. `local` needs no key.
    budget
        Ask before this turn, with its sub-agents, spends more than this many dollars.
    until
        Keep the turn going until this command passes in its sandbox.
    image
        Attach this image. May be given several times.
    yes
        Run risky commands without asking.
    detach
        Return as soon as the message is stored.
    steer
        Give the message to the session's running turn at its next step.
    redirect
        Stop the session's running turn, and go on with this message.
    """
    if re.fullmatch(r"--?[A-Za-z][\w-]*(=\S*)?", text) and "--" not in sys.argv:
        raise UsageError(f"Unknown option {text}. To send it as the message, put -- before it.")
    options = MessageOptions(backend=backend, source="cli")
    if image:
        from perdure.cli.images import read_image

        options["images"] = [read_image(path) for path in image]
    if text == "-":
        text = decode(sys.stdin.buffer.read(_MOST_INPUT_BYTES))
    if redirect:
        options["mode"] = "redirect"
    elif steer:
        options["mode"] = "steer"
    if until is not None:
        if not until.strip():
            raise UsageError("--until needs a command.")
        options["profile"] = {"goal": {"until": until}}
    if budget is not None:
        if not 0 < budget < math.inf:
            raise UsageError("--budget is an amount of dollars above 0.")
        options["budget"] = budget

    async def submit_and_watch(model: str | None) -> int:
        async with Client() as client:
            turn = await client.submit(text, session=session, yes=yes, **(options | {"model": model}))
            if detach:
                return report(turn, json)
            try:
                return report(await watch(client, turn.turn), json)
            except asyncio.CancelledError:
                tell("Stopping.")
                report(await client.stop(turn.turn), json)
                return 130

    model = prepare_model(Home.find(), model)
    new_home.write_defaults(Home.find(), model)
    try:
        return asyncio.run(submit_and_watch(model))
    except NoModelError:
        if not interactive():
            raise
    offer_models(Home.find())
    return asyncio.run(submit_and_watch(None))


def wait(turn: str, *, timeout: float | None = None, all: Flag = False, json: Json = False) -> int:
    """Show how a turn stands, and follow it to its end. Ctrl-C leaves it running.

    Parameters
    ----------
    timeout
        After this many seconds, report the turn as it stands.
    all
        Show it from its start.
    """
    from perdure.cli.overview import described

    async def follow() -> Turn:
        async with Client() as client:
            if all and timeout is None:
                return await watch(client, turn)
            overview = await client.timeline.overview(turn)
            tell(described(overview))
            if timeout is None:
                return await watch(client, turn, overview.resume_after)
            return await client.wait(turn, timeout)

    return report(asyncio.run(follow()), json)


def stop(turn: Annotated[str, Parameter(name=["--id", "--turn"])], *, json: Json = False) -> None:
    """Stop a turn with its commands and sub-agents, a background command, or a workflow.

    Parameters
    ----------
    turn
        An id from `perdure ps`.
    """
    with SyncClient() as client:
        if ids.is_call_id(turn):
            command = client.processes.stop_command(turn)
            print_result(command, _stopped(f"The command {turn}", command.status), json)
        elif ids.is_workflow_id(turn):
            workflow = client.workflows.stop(turn)
            print_result(workflow, _stopped(f"The workflow {turn}", workflow.status), json)
        else:
            report(client.stop(turn), json)


def _stopped(subject: str, status: TurnStatus) -> str:
    if status == "cancelled":
        return f"{subject} was stopped."
    if status in ENDED:
        return f"{subject} had {status} already."
    return f"{subject} will be stopped as soon as its machine can be reached."


def report(turn: Turn, as_json: bool) -> int:
    """Print a turn's outcome, and return the exit code for it."""
    if as_json:
        print_json(turn)
    elif not turn.ended:
        say(turn.turn)
        tell(f"The turn is {turn.status}. Follow it with `perdure wait {turn.turn}`.")
    elif turn.reply:
        print_markdown(turn.reply)
    if turn.status in ("failed", "cancelled"):
        tell(f"perdure: {turn.error or 'The turn was stopped.'}")
    if turn.ended and not as_json:
        tell("\n".join(filter(None, [_totals(turn), ui_link(Home.find(), turn.turn)])))
    return int(turn.status in ("failed", "cancelled"))


def _totals(turn: Turn) -> str:
    used = turn.usage
    steps = "1 step" if used["steps"] == 1 else f"{used['steps']} steps"
    tokens = f"{used['total_tokens']:,} tokens"
    if used["cached_tokens"]:
        tokens += f" ({used['cached_tokens']:,} cached)"
    parts = [f"session {turn.session}", steps, tokens]
    if used["total_tokens"]:
        parts.append(f"cost {shown_cost(used['cost'], used.get('unpriced_calls', 0))}")
    return " · ".join(parts)
