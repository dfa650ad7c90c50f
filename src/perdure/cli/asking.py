"""Putting a turn's approvals and questions to whoever sits at the terminal."""

import asyncio
import sys
from contextlib import suppress

from perdure.cli.output import interactive, tell
from perdure.client import Client
from perdure.client.events import ApprovalDecision, ApprovalRequest
from perdure.core.errors import ConflictError
from perdure.core.text import chosen

_YES = ("y", "yes")
_NO = ("n", "no")
_ALWAYS = ("always",)  # spelled out, so that no slip of a finger saves a rule


async def ask(client: Client, approval: ApprovalRequest, one_at_a_time: asyncio.Lock) -> None:
    """Ask on standard error. Without a terminal, name the command that decides."""
    async with one_at_a_time:
        await asyncio.sleep(0.05)  # a replayed approval is followed at once by its decision
        tell(request_for(approval))
        if not interactive():
            tell(f"Waiting for {_commands_for(approval)}.")
            return
        prompt = "> " if approval.kind == "question" else prompt_for(approval)
        while True:
            print(prompt, end="", file=sys.stderr, flush=True)
            typed = await _read_line()
            if decides(approval, typed.strip()):
                break
            if not typed:  # the input has ended
                tell(f"\nWaiting for {_commands_for(approval)}.")
                return
        with suppress(ConflictError):
            await decide(client, approval, typed.strip())


def request_for(approval: ApprovalRequest) -> str:
    subject = approval.subject
    if approval.kind == "question":
        choices = [f"  {number}. {choice}" for number, choice in enumerate(approval.choices, 1)]
        return "\n".join([subject, *choices])
    if approval.kind == "budget":
        subject = subject.replace("\n", "\n  ")
    return f"Approval needed, since this {approval.reason}:\n  {subject}"


def outcome_of(decision: ApprovalDecision) -> str:
    if decision.kind == "budget" and decision.state == "expired":
        return "no longer needed"
    return decision.state


def prompt_for(approval: ApprovalRequest) -> str:
    if approval.kind == "budget":
        return "Spend more? [y/n] "
    return "Allow? [y/N] (or always) "


def decides(approval: ApprovalRequest, typed: str) -> bool:
    """A no at a budget ends the turn and a yes costs money, so a stray Enter or a remark counts as neither."""
    return approval.kind != "budget" or _plain(typed) in (*_YES, *_NO)


async def decide(client: Client, approval: ApprovalRequest, typed: str) -> None:
    """Only y, yes or always approves. Anything but n or no goes to the model as the reason."""
    # Not through `client.approvals`, whose typed answers would have `perdure run` import pydantic.
    if approval.kind == "question":
        await client.answer(approval.id, chosen(typed, approval.choices))
    elif _plain(typed) in _YES:
        await client.approve(approval.id)
    elif _plain(typed) in _ALWAYS:
        await client.approvals.approve(approval.id, always=True)
    elif _plain(typed) in _NO:
        await client.deny(approval.id)
    else:
        await client.deny(approval.id, typed)


def _commands_for(approval: ApprovalRequest) -> str:
    if approval.kind == "question":
        return f"`perdure answer {approval.id} TEXT`"
    return f"`perdure approve {approval.id}` or `perdure deny {approval.id}`"


def _plain(typed: str) -> str:
    return typed.lower().rstrip(".!")


async def _read_line() -> str:
    """Wait without a thread, so that a decision from another client can end the wait."""
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(sys.stdin, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sys.stdin)
    return sys.stdin.readline()
