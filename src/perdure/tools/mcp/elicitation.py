"""A server's request for input, put to the user as questions."""

import asyncio
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

from perdure.core.text import clip, one_line, printable
from perdure.store import approvals, turns
from perdure.tools.context import ToolContext
from perdure.tools.mcp.forms import FormField, Value
from perdure.tools.tool import Suspended

if TYPE_CHECKING:
    from mcp import types

MAX_FIELDS = 20
_TRIES = 3
_MESSAGE_CHARACTERS = 2000
_POLL_SECONDS = 0.5


class _Declined(Exception):
    """Its text says why, for the model."""


class Interview:
    """The questions of one call. A call that runs again asks them in the same order, and so finds their answers."""

    def __init__(self, ctx: ToolContext, server: str) -> None:
        self._ctx = ctx
        self._server = server
        self._asked: Counter[str] = Counter()

    async def answer(self, request: "types.ElicitRequestParams", hold: bool = False) -> "types.ElicitResult":
        """Suspends the call while the user thinks. With `hold` it waits in place, for a request that must stay open."""
        from mcp import types

        message = clip(printable(request.message), _MESSAGE_CHARACTERS)
        heading = f"The MCP server {self._server} asks: {message}"
        try:
            if not self._ctx.turn.profile.attended:
                raise _Declined("Nobody can answer in this run")
            if isinstance(request, types.ElicitRequestURLParams):
                await self._confirm(f"{heading}\nOpen {one_line(request.url, 4000)} and finish there first.", hold)
                return types.ElicitResult(action="accept")
            content = await self._form(heading, request, hold)
            return types.ElicitResult.model_validate({"action": "accept", "content": content})
        except _Declined as why:
            self._ctx.notices.append(f"The server asked {one_line(message, 300)!r}. {why}, so that was declined.")
            return types.ElicitResult(action="decline")

    async def _form(self, heading: str, request: "types.ElicitRequestFormParams", hold: bool) -> dict[str, Value]:
        properties = request.requested_schema.get("properties") or {}
        required = request.requested_schema.get("required") or []
        if len(properties) > MAX_FIELDS:
            raise _Declined(f"Its form has more than {MAX_FIELDS} fields")
        if not properties:
            await self._confirm(heading, hold)
        content = {}
        for name, schema in properties.items():
            value = await self._field(heading, FormField(name, schema, name in required), hold)
            if value is not None:
                content[name] = value
        return content

    async def _confirm(self, question: str, hold: bool) -> None:
        if not await self._field(question, FormField("Go on?", {"type": "boolean"}, required=True), hold):
            raise _Declined("The user said no")

    async def _field(self, heading: str, field: FormField, hold: bool) -> Value | None:
        question = f"{heading}\n{field.question}"
        fault = ""
        for _ in range(_TRIES):
            answer = await self._ask(question + fault, field.choices, hold)
            if answer is None:
                raise _Declined("The user gave no answer")
            try:
                return field.value(answer)
            except ValueError as error:
                fault = f"\n{error}"
        raise _Declined("The user's answers did not fit")

    async def _ask(self, question: str, choices: list[str], hold: bool) -> str | None:
        self._asked[question] += 1
        if self._asked[question] > 1:  # the same words would find the earlier answer
            question += f" ({self._asked[question]})"
        if not hold:
            return await self._ctx.ask(question, choices)
        try:
            while True:
                with suppress(Suspended):
                    return await self._ctx.ask(question, choices)
                await asyncio.sleep(_POLL_SECONDS)
        except asyncio.CancelledError:
            await asyncio.shield(self._withdraw())
            raise

    async def _withdraw(self) -> None:
        """The server has stopped waiting, so the turn must not go on showing its question."""
        async with self._ctx.runtime.db.transaction() as tx:
            await turns.lock(tx, self._ctx.turn.id)
            await approvals.withdraw_of_calls(tx, [self._ctx.call.id])
