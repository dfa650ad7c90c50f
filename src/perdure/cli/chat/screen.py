"""What the chat shows: finished things scroll by, and what is still streaming sits above the prompt."""

import time
from dataclasses import dataclass, field

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from perdure.cli.asking import outcome_of, request_for
from perdure.cli.markdown import SafeMarkdown
from perdure.cli.output import console
from perdure.client import Turn
from perdure.client.events import (
    ApprovalDecision,
    ApprovalRequest,
    AssistantMessage,
    Delta,
    Notice,
    Payload,
    ToolCall,
    ToolResult,
    TurnStart,
)
from perdure.client.preview import Preview
from perdure.core.text import one_line, printable
from perdure.core.usage import shown_cost

_RESULT_LINES = 6
_DIFF_LINES = 60
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


@dataclass
class Status:
    model: str = ""
    context_window: int = 0
    context_tokens: int = 0
    tokens: int = 0
    cost: float | None = None
    unpriced_calls: int = 0
    busy_since: float | None = None

    def count(self, message: AssistantMessage) -> None:
        self.context_tokens = message.context_tokens
        self.tokens += message.context_tokens
        if message.cost is None:
            self.unpriced_calls += 1
        else:
            self.cost = (self.cost or 0) + message.cost

    def line(self, width: int) -> str:
        """The model's name gives way first on a narrow screen."""
        parts = []
        if self.context_window:
            parts.append(f"context {self.context_tokens / self.context_window:.0%}")
        if self.tokens >= 1000:
            parts.append(f"{self.tokens / 1000:,.1f}k tokens")
        else:
            parts.append(f"{self.tokens} tokens")
        if self.cost is not None:
            parts.append(shown_cost(self.cost, self.unpriced_calls))
        elif self.unpriced_calls:
            parts.append("cost unknown")
        if self.busy_since:
            seconds = time.monotonic() - self.busy_since
            parts.append(f"{_SPINNER[int(seconds * 5) % len(_SPINNER)]} {seconds:.0f}s")
        rest = " · ".join(parts)
        model = one_line(self.model or "no model", max(8, width - len(rest) - 9))
        return f"── {model} · {rest} ".ljust(width - 1, "─")[: width - 1]


@dataclass
class Screen:
    status: Status = field(default_factory=Status)
    _preview: Preview = field(default_factory=Preview)
    _rendered: str = ""
    _rendered_for: tuple[str, int, int] | None = None  # the text, width and height

    def line(self, text: str, style: str = "") -> None:
        console().print(Text(printable(text), style))

    def markdown(self, text: str) -> None:
        console().print(SafeMarkdown(text))

    def said(self, text: str) -> None:
        self.line("\n❯ " + text.replace("\n", "\n  "), "bold")

    def show(self, payload: Payload | None) -> None:
        if isinstance(payload, AssistantMessage | ToolResult | Notice | Turn):
            self.clear_preview()
        match payload:
            case Delta():
                self._preview.add(payload)
            case TurnStart():
                self.status.model = payload.model
                self.status.context_window = payload.context_window
            case AssistantMessage():
                self.status.count(payload)
                if payload.text.strip():
                    self.markdown(payload.text)
            case ToolCall():
                self.line(f"▸ {payload.summary}", "cyan")
            case ToolResult():
                self._result(payload)
            case Notice():
                self.line(payload.text, "yellow")
            case ApprovalRequest():
                self.line(request_for(payload), "yellow")
            case ApprovalDecision(kind="question"):
                self.line(f"  {one_line(payload.answer)}", "yellow")
            case ApprovalDecision():
                self.line(f"  {outcome_of(payload)}", "yellow")
            case Turn() if payload.status != "completed":
                self.line(payload.error or "Stopped.", "red")

    def _result(self, result: ToolResult) -> None:
        lines = printable(result.diff or result.text).strip().splitlines()
        most = _RESULT_LINES
        styles = {}  # by a line's first character
        if result.diff:
            most = _DIFF_LINES
            styles = _DIFF_STYLES
            if lines[0].startswith("--- "):
                del lines[:2]
        if len(lines) > most:
            lines[most - 3 : -2] = [f"… {len(lines) - most + 1} more lines"]
        plain = "dim" if result.ok else "red"
        styled = [Text(line[:300], styles.get(line[:1], plain)) for line in lines]
        if styled:
            console().print(_indented(Text("\n").join(styled)))

    def clear_preview(self) -> None:
        self._preview.clear()

    def preview(self, width: int, height: int) -> str:
        """The end of what is streaming, with ANSI styles."""
        wanted = (self._preview.text, width, height)
        if self._rendered_for != wanted:
            self._rendered = self._render_preview(width, height)
            self._rendered_for = wanted
        return self._rendered

    def _render_preview(self, width: int, height: int) -> str:
        text = self._preview.text
        if not text:
            return ""
        shown: RenderableType
        if self._preview.is_reply:
            shown = SafeMarkdown(text)
            most = max(3, height - 8)
        else:
            shown = _indented(Text(printable(text).rstrip(), "dim"))
            most = _RESULT_LINES
        target = console()
        with target.capture() as captured:
            target.print(shown, width=width - 1)
        return "".join(captured.get().splitlines(keepends=True)[-most:])


def _indented(text: Text) -> Padding:
    return Padding(text, (0, 0, 0, 2), expand=False)
