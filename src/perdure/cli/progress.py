"""Shows a running turn on standard error."""

import asyncio
import sys
from contextlib import aclosing
from typing import TYPE_CHECKING

from perdure.cli.asking import ask, outcome_of
from perdure.cli.output import console, tell
from perdure.client import Client, Turn
from perdure.client.events import (
    ApprovalDecision,
    ApprovalRequest,
    AssistantMessage,
    Delta,
    Notice,
    OutputDelta,
    Payload,
    ToolCall,
    ToolResult,
    payload_of,
)
from perdure.client.preview import Preview
from perdure.core.text import one_line, printable

if TYPE_CHECKING:
    from rich.live import Live

_RESULT_LINES = 6


class Progress:
    """Stored events as lines. In a terminal, what is still streaming shows below them until it is stored."""

    def __init__(self) -> None:
        self._live: Live | None = None
        self._preview = Preview()

    def show(self, payload: Payload | None) -> None:
        if isinstance(payload, Delta):
            self._stream(payload)
            return
        self.clear()
        match payload:
            case AssistantMessage(final=False) if payload.text.strip():
                tell(payload.text.strip())
            case ToolCall():
                self._line(f"▸ {payload.summary}", "cyan")
            case ToolResult():
                self._result(payload)
            case Notice():
                self._line(payload.text, "yellow")
            case ApprovalDecision(kind="budget"):
                self._line(f"  {outcome_of(payload)}: the budget", "yellow")
            case ApprovalDecision():
                self._line(f"  {outcome_of(payload)}: {one_line(payload.answer or payload.subject)}", "yellow")

    def clear(self) -> None:
        if self._live:
            self._live.stop()
        self._live = None
        self._preview.clear()

    def _line(self, text: str, style: str) -> None:
        if sys.stderr.isatty():
            console(stderr=True).print(printable(text), style=style)
        else:
            tell(text)

    def _result(self, result: ToolResult) -> None:
        lines = (result.diff or result.text).strip().splitlines()
        if len(lines) > _RESULT_LINES:
            lines[3:-2] = [f"… {len(lines) - 5} more lines"]
        style = "dim" if result.ok else "red"
        self._line("\n".join(f"  {line[:200]}" for line in lines), style)

    def _stream(self, delta: Delta) -> None:
        if not sys.stderr.isatty():
            if isinstance(delta, OutputDelta):
                tell("\n".join(f"  │ {line}" for line in delta.text.splitlines()))
            return
        from rich.live import Live
        from rich.text import Text

        from perdure.cli.markdown import SafeMarkdown

        self._preview.add(delta)
        if not self._live:
            self._live = Live(
                console=console(stderr=True), transient=True, refresh_per_second=12, redirect_stdout=False
            )
            self._live.start()
        lines = printable(self._preview.text).splitlines()
        if self._preview.is_reply:
            self._live.update(SafeMarkdown("\n".join(lines[-self._live.console.height // 2 :])))
        else:
            self._live.update(Text("\n".join(f"  {line}" for line in lines[-_RESULT_LINES:]), "dim"))


async def watch(client: Client, turn: str, after: int = 0) -> Turn:
    """Follow a turn to its end, from its start or after an event."""
    progress = Progress()
    asking: dict[str, asyncio.Task[None]] = {}
    one_at_a_time = asyncio.Lock()
    try:
        async with aclosing(client.follow(turn, after)) as events:
            async for event in events:
                payload = payload_of(event)
                if isinstance(payload, ApprovalDecision) and payload.id in asking:
                    asking.pop(payload.id).cancel()
                if event.id or not one_at_a_time.locked():
                    progress.show(payload)
                if isinstance(payload, ApprovalRequest):
                    asking[payload.id] = asyncio.create_task(ask(client, payload, one_at_a_time))
                elif isinstance(payload, Turn):
                    return payload
        return await client.turn(turn)
    finally:
        progress.clear()
        for task in asking.values():
            task.cancel()
