"""What a user's file imports to make a tool of a plain function. It is loaded by each child process, so it is light."""

import asyncio
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from perdure.tools.tool import Effect, Result, Tool, ToolError, arguments_model, json_schema, validated

if TYPE_CHECKING:
    from perdure.tools.context import ToolContext


@dataclass(frozen=True, kw_only=True)
class FunctionTool(Tool):
    function: Callable[..., Any]
    arguments: type[BaseModel]
    risky: bool

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.function)

    def bind(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        return partial(self.function, **validated(self.arguments, arguments))

    def call(self, arguments: dict[str, Any]) -> str | Result:
        with self._refusing_to_exit():
            return _as_result(self.bind(arguments)())

    async def call_async(self, arguments: dict[str, Any]) -> str | Result:
        if not self.is_async:
            return await asyncio.to_thread(self.call, arguments)
        with self._refusing_to_exit():
            return _as_result(await self.bind(arguments)())

    @contextmanager
    def _refusing_to_exit(self) -> Iterator[None]:
        try:
            yield
        except SystemExit as error:
            raise ToolError(f"{self.name} tried to exit: {error}") from None


def _as_result(value: Any) -> str | Result:
    if isinstance(value, str | Result):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)


def function_tool(
    function: Callable[..., Any] | None = None,
    *,
    toolset: str = "custom",
    read_only: bool = False,
    risky: bool = False,
    timeout: float = 120,
) -> Any:
    """Make a tool of a plain typed function, with or without options.

    Unless it is `read_only`, a crash never runs it twice. If it is `risky`, each call needs approval.
    """
    if function is None:
        return partial(function_tool, toolset=toolset, read_only=read_only, risky=risky, timeout=timeout)
    name = function.__name__

    async def run(ctx: "ToolContext", arguments: dict[str, Any]) -> str | Result:
        """For another of the user's tools that calls this one."""
        made.bind(arguments)
        await clear(ctx, name, arguments, risky, made.effect)
        return await made.call_async(arguments)

    model = arguments_model(function)
    effect: Effect = "read" if read_only else "once"
    description = " ".join((function.__doc__ or name).split())
    made = FunctionTool(
        *(name, description, json_schema(model), run, toolset, effect),
        timeout=timeout,
        function=function,
        arguments=model,
        risky=risky,
    )
    return made


async def clear(ctx: "ToolContext", name: str, arguments: dict[str, Any], risky: bool, effect: Effect) -> None:
    """Returns only if the function may now be called."""
    if risky:
        await ctx.require_approval(f"{name} {json.dumps(arguments, ensure_ascii=False)}", "is marked as risky")
    if effect == "once":
        await ctx.begin_once()
