"""The six functions that a script can call. Each only turns its arguments into a request."""

from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from perdure.core.schedules import duration
from perdure.schemas.base import Name, StrictRequestBody
from perdure.schemas.tasks import Task
from perdure.schemas.workflows import Function

_TEN_YEARS = 3650 * 86400
Seconds = Annotated[float, Field(le=_TEN_YEARS, allow_inf_nan=False)]
Span = float | str | timedelta

# What the check at the start knows of them.
STUBS = """
from datetime import timedelta
from typing import Any

inputs: Any
async def agent(goal: str, context: str = "", *, {options}) -> Any: ...
async def tool(name: str = "", /, **arguments: Any) -> Any: ...
async def sleep(seconds: float | str | timedelta) -> None: ...
async def wait_for(name: str, timeout: float | str | timedelta | None = None) -> Any: ...
async def ask(question: str, choices: Any = None, timeout: float | str | timedelta | None = None) -> str: ...
async def notify(text: Any) -> None: ...
""".format(options=", ".join(f"{name}: Any = ..." for name in Task.model_fields if name not in ("goal", "context")))


class Agent(Task):
    model_config = ConfigDict(extra="forbid")


class ToolUse(StrictRequestBody):
    name: str = Field(min_length=1, max_length=200)
    arguments: dict[str, Any]
    check: bool = False  # whether a command that fails raises


class Sleep(StrictRequestBody):
    seconds: Seconds


class WaitFor(StrictRequestBody):
    name: Name
    seconds: Seconds | None = None


class Ask(StrictRequestBody):
    question: str = Field(min_length=1, max_length=100_000)
    choices: list[Name] = Field([], max_length=20)
    seconds: Seconds | None = None


class Notify(StrictRequestBody):
    text: str = Field(min_length=1, max_length=100_000)


Request = Agent | ToolUse | Sleep | WaitFor | Ask | Notify


def agent(goal: str, context: str = "", **options: Any) -> Agent:
    return Agent(goal=goal, context=context, **options)


def tool(name: str = "", /, **arguments: Any) -> ToolUse:
    name = name or arguments.pop("name", "")
    check = name == "terminal" and arguments.pop("check", False)
    return ToolUse(name=name, arguments=arguments, check=check)


def sleep(seconds: Span) -> Sleep:
    return Sleep(seconds=_seconds(seconds))


def wait_for(name: str, timeout: Span | None = None) -> WaitFor:
    return WaitFor(name=name, seconds=None if timeout is None else _seconds(timeout))


def ask(question: str, choices: list[str] | None = None, timeout: Span | None = None) -> Ask:
    return Ask(question=question, choices=choices or [], seconds=None if timeout is None else _seconds(timeout))


def notify(text: object) -> Notify:
    return Notify(text=str(text))


def _seconds(span: Span) -> float:
    if not isinstance(span, str):
        return max(0, span.total_seconds() if isinstance(span, timedelta) else span)
    if found := duration(span):
        return found.total_seconds()
    raise ValueError(f'{span!r} is neither seconds nor a duration such as "3 days".')


FUNCTIONS: dict[Function, Callable[..., Request]] = {
    "agent": agent,
    "tool": tool,
    "sleep": sleep,
    "wait_for": wait_for,
    "ask": ask,
    "notify": notify,
}
