"""Shows a running turn on standard error, and puts its approvals to whoever sits at the terminal."""

import asyncio
import sys
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any

from perdure.cli.output import console, interactive, tell
from perdure.client import Client, Event, Turn
from perdure.core.errors import ConflictError
from perdure.core.text import one_line, printable

if TYPE_CHECKING:
    from rich.live import Live

_RESULT_LINES = 6
_PREVIEW_CHARACTERS = 4000
_YES = ("y", "yes")
_NO = ("n", "no")


class Progress:
    """Stored events as lines. In a terminal, what is still streaming shows below them until it is stored."""

    def __init__(self) -> None:
        self._live: Live | None = None
        self._streaming = ""
        self._source: object = None

    def show(self, event: Event) -> None:
        data = event.data
        if event.id is None and event.kind != "end":
            return self._preview(event)
        self.clear()
        if event.kind == "message" and not data["final"] and data["text"].strip():
            tell(data["text"].strip())
        elif event.kind == "call":
            self._line(f"▸ {data['summary']}", "cyan")
        elif event.kind == "result":
            lines = (data["details"].get("diff") or data["text"]).strip().splitlines()
            if len(lines) > _RESULT_LINES:
                lines[3:-2] = [f"… {len(lines) - 5} more lines"]
            self._line("\n".join(f"  {line[:200]}" for line in lines), "dim" if data["ok"] else "red")
        elif event.kind == "notice":
            self._line(data["text"], "yellow")
        elif event.kind == "decision":
            about = "the budget" if data["kind"] == "budget" else one_line(data["answer"] or data["subject"])
            self._line(f"  {outcome_of(data)}: {about}", "yellow")
        return None

    def clear(self) -> None:
        if self._live:
            self._live.stop()
        self._live = None
        self._streaming = ""
        self._source = None

    def _line(self, text: str, style: str) -> None:
        if sys.stderr.isatty():
            console(stderr=True).print(printable(text), style=style)
        else:
            tell(text)

    def _preview(self, event: Event) -> None:
        if not sys.stderr.isatty():
            if event.kind == "output":
                tell("\n".join(f"  │ {line}" for line in event.data["text"].splitlines()))
            return
        from rich.live import Live
        from rich.text import Text

        from perdure.cli.markdown import SafeMarkdown

        source = (event.kind, event.data.get("attempt") or event.data.get("call"))
        before = self._streaming if source == self._source else ""
        self._source = source
        self._streaming = (before + event.data["text"])[-_PREVIEW_CHARACTERS:]
        if not self._live:
            self._live = Live(
                console=console(stderr=True), transient=True, refresh_per_second=12, redirect_stdout=False
            )
            self._live.start()
        lines = printable(self._streaming).splitlines()
        if event.kind == "text":
            self._live.update(SafeMarkdown("\n".join(lines[-self._live.console.height // 2 :])))
        else:
            self._live.update(Text("\n".join(f"  {line}" for line in lines[-_RESULT_LINES:]), "dim"))


async def watch(client: Client, turn: str) -> Turn:
    """Follow a turn to its end."""
    progress = Progress()
    asking: dict[str, asyncio.Task[None]] = {}
    one_at_a_time = asyncio.Lock()
    try:
        async with aclosing(client.follow(turn)) as events:
            async for event in events:
                if event.kind == "decision" and event.data["id"] in asking:
                    asking.pop(event.data["id"]).cancel()
                if event.id or not one_at_a_time.locked():
                    progress.show(event)
                if event.kind == "approval":
                    asking[event.data["id"]] = asyncio.create_task(_ask(client, event.data, one_at_a_time))
                elif event.kind == "end":
                    return Turn.of(event.data)
        return await client.turn(turn)
    finally:
        progress.clear()
        for task in asking.values():
            task.cancel()


async def _ask(client: Client, approval: dict[str, Any], one_at_a_time: asyncio.Lock) -> None:
    async with one_at_a_time:
        await asyncio.sleep(0.05)  # a replayed approval is followed at once by its decision
        question = approval["kind"] == "question"
        choices = approval["choices"]
        if question:
            tell("\n".join([approval["subject"], *(f"  {n}. {choice}" for n, choice in enumerate(choices, 1))]))
        else:
            tell(request_for(approval))
        if not interactive():
            how = (
                f"answer {approval['id']} TEXT`"
                if question
                else f"approve {approval['id']}` or `perdure deny {approval['id']}`"
            )
            return tell(f"Waiting for `perdure {how}.")
        while True:
            print("> " if question else prompt_for(approval), end="", file=sys.stderr, flush=True)
            typed = await _read_line()
            if decides(approval, typed.strip()):
                break
            if not typed:  # the input has ended
                return None
        with suppress(ConflictError):
            await decide(client, approval, typed.strip())
        return None


def request_for(approval: dict[str, Any]) -> str:
    subject = approval["subject"].replace("\n", "\n  ") if approval["kind"] == "budget" else approval["subject"]
    return f"Approval needed, since this {approval['reason']}:\n  {subject}"


def outcome_of(approval: dict[str, Any]) -> str:
    return (
        "no longer needed" if (approval["kind"], approval["state"]) == ("budget", "expired") else str(approval["state"])
    )


def prompt_for(approval: dict[str, Any]) -> str:
    return "Spend more? [y/n] " if approval["kind"] == "budget" else "Allow? [y/N] "


def decides(approval: dict[str, Any], typed: str) -> bool:
    """A no at a budget ends the turn and a yes costs money, so a stray Enter or a remark counts as neither."""
    return approval["kind"] != "budget" or _plain(typed) in (*_YES, *_NO)


def _plain(typed: str) -> str:
    return typed.lower().rstrip(".!")


async def decide(client: Client, approval: dict[str, Any], typed: str) -> None:
    """Only y or yes approves. Anything but n or no goes to the model as the reason."""
    if approval["kind"] == "question":
        numbered = {str(n): choice for n, choice in enumerate(approval["choices"], 1)}
        await client.answer(approval["id"], numbered.get(typed, typed))
    elif _plain(typed) in _YES:
        await client.approve(approval["id"])
    else:
        await client.deny(approval["id"], "" if _plain(typed) in _NO else typed)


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
