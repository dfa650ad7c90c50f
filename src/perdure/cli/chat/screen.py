"""What the chat shows: finished things scroll by, and what is still streaming sits above the prompt."""

import time
from dataclasses import dataclass, field
from typing import Any

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from perdure.cli.markdown import SafeMarkdown
from perdure.cli.output import console
from perdure.cli.progress import outcome_of, request_for
from perdure.client import Event
from perdure.core.text import one_line, printable
from perdure.core.usage import shown_cost

_RESULT_LINES = 6
_DIFF_LINES = 60
_PREVIEW_CHARACTERS = 4000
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

    def line(self, width: int) -> str:
        """The model's name gives way first on a narrow screen."""
        parts = [f"context {self.context_tokens / self.context_window:.0%}"] if self.context_window else []
        parts.append(f"{self.tokens / 1000:,.1f}k tokens" if self.tokens >= 1000 else f"{self.tokens} tokens")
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
    _source: tuple[str, object] = ("", None)
    _streaming: str = ""
    _rendered: tuple[object, str] = (None, "")

    def line(self, text: str, style: str = "") -> None:
        console().print(Text(printable(text), style))

    def markdown(self, text: str) -> None:
        console().print(SafeMarkdown(text))

    def said(self, text: str) -> None:
        self.line("\n❯ " + text.replace("\n", "\n  "), "bold")

    def show(self, event: Event) -> None:
        data = event.data
        if event.kind in ("text", "reasoning", "output"):
            source = (event.kind, data.get("attempt") or data.get("call"))
            before = self._streaming if source == self._source else ""
            self._source = source
            self._streaming = (before + data["text"])[-_PREVIEW_CHARACTERS:]
            return
        if event.kind in ("message", "result", "notice", "end"):
            self.clear_preview()
        if event.kind == "start":
            self.status.model = data["model"]
            self.status.context_window = data["context_window"]
        elif event.kind == "message":
            self.status.context_tokens = data["context_tokens"]
            self.status.tokens += data["context_tokens"]
            if data.get("cost") is None:
                self.status.unpriced_calls += 1
            else:
                self.status.cost = (self.status.cost or 0) + data["cost"]
            if data["text"].strip():
                self.markdown(data["text"])
        elif event.kind == "call":
            self.line(f"▸ {data['summary']}", "cyan")
        elif event.kind == "result":
            self._result(data)
        elif event.kind == "notice":
            self.line(data["text"], "yellow")
        elif event.kind == "approval" and data["kind"] == "question":
            choices = (f"  {number}. {choice}" for number, choice in enumerate(data["choices"], 1))
            self.line("\n".join([data["subject"], *choices]), "yellow")
        elif event.kind == "approval":
            self.line(request_for(data), "yellow")
        elif event.kind == "decision":
            self.line(f"  {one_line(data['answer']) if data['kind'] == 'question' else outcome_of(data)}", "yellow")
        elif event.kind == "end" and data["status"] != "completed":
            self.line(data["error"] or "Stopped.", "red")

    def _result(self, data: dict[str, Any]) -> None:
        diff = data["details"].get("diff")
        lines = printable(diff or data["text"]).strip().splitlines()
        most = _DIFF_LINES if diff else _RESULT_LINES
        if diff and lines[0].startswith("--- "):
            del lines[:2]
        if len(lines) > most:
            lines[most - 3 : -2] = [f"… {len(lines) - most + 1} more lines"]
        plain = "dim" if data["ok"] else "red"
        styled = [Text(line[:300], _DIFF_STYLES.get(line[:1], plain) if diff else plain) for line in lines]
        if styled:
            console().print(Padding(Text("\n").join(styled), (0, 0, 0, 2), expand=False))

    def clear_preview(self) -> None:
        self._streaming = ""

    def preview(self, width: int, height: int) -> str:
        """The end of what is streaming, with ANSI styles."""
        if self._rendered[0] != (key := (self._streaming, width, height)):
            is_reply = self._source[0] == "text"
            shown: RenderableType = (
                SafeMarkdown(self._streaming)
                if is_reply
                else Padding(Text(printable(self._streaming).rstrip(), "dim"), (0, 0, 0, 2), expand=False)
            )
            with (target := console()).capture() as captured:
                target.print(shown, width=width - 1)
            lines = captured.get().splitlines(keepends=True)[-(max(3, height - 8) if is_reply else _RESULT_LINES) :]
            self._rendered = (key, "".join(lines) if self._streaming else "")
        return self._rendered[1]
