"""One request to a server, with its time limit and the questions that the server asks on the way.

Since protocol 2026-07-28 a server that needs input ends the request, and gets a new one with the answers. Each such
round is kept in the call's ledger, so the call can be suspended. An older server asks while the request is open.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar

from perdure.core.ids import token
from perdure.core.settings.mcp import McpServer
from perdure.core.settings.section import suggest
from perdure.tools.context import ToolContext
from perdure.tools.mcp.elicitation import Interview
from perdure.tools.mcp.links import Link, Links, Listener, import_sdk
from perdure.tools.tool import ToolError

if TYPE_CHECKING:
    from mcp import Client, types

T = TypeVar("T")
MAX_ROUNDS = 10
_UNKNOWN = "The outcome is unknown, and the call was not repeated."


class Round(TypedDict):
    """The SDK's arguments that carry a request on."""

    input_responses: "types.InputResponses | None"
    request_state: str | None
    allow_input_required: Literal[True]


class Exchange:
    """Without a `ctx` there is nobody to ask, and a server's questions are declined."""

    def __init__(self, link: Link, server: McpServer, ctx: ToolContext | None = None) -> None:
        self.link = link
        self.server = server
        self._ctx = ctx
        self._interview = Interview(ctx, link.name) if ctx else None

    async def plain(self, send: Callable[["Client"], Awaitable[T]]) -> T:
        """A request that changes nothing and has one round, such as a list."""
        async with self.link.use() as client:
            return await self._awaited(send(client), once=False)

    async def in_rounds(
        self, send: Callable[["Client", Round], Awaitable["T | types.InputRequiredResult"]], once: bool = False
    ) -> T:
        """With `once`, no round is ever sent twice."""
        await import_sdk()
        from mcp import types

        carried = Round(input_responses=None, request_state=None, allow_input_required=True)
        for number in range(MAX_ROUNDS):
            answer = await self._round(number, send, carried, once)
            if not isinstance(answer, types.InputRequiredResult):
                return answer
            carried["input_responses"] = await self._responses(answer)
            carried["request_state"] = answer.request_state
        raise ToolError(f"The MCP server {self.link.name} still wanted input after {MAX_ROUNDS} rounds.")

    async def _round(
        self,
        number: int,
        send: Callable[["Client", Round], Awaitable["T | types.InputRequiredResult"]],
        carried: Round,
        once: bool,
    ) -> "T | types.InputRequiredResult":
        from mcp import types

        note = f"mcp_round_{number}"
        if self._ctx and note in self._ctx.call.notes:
            return _restored(self._ctx.call.notes[note])
        async with self.link.use() as client:
            if once:
                await self._begin(number)
            answer = await self._awaited(send(client, carried), once)
        if self._ctx and isinstance(answer, types.InputRequiredResult):
            # As text, since Postgres would sort an object's keys, and a form's fields have an order.
            stored = self.link.endpoint.redact(
                answer.model_dump_json(by_alias=True, exclude_none=True, exclude={"request_state"})
            )
            kept = await self._ctx.remember(note, {"answer": stored, "state": answer.request_state})
            return _restored(kept)
        return answer

    async def _begin(self, number: int) -> None:
        assert self._ctx
        if number == 0:
            return await self._ctx.begin_once()
        attempt = token(12)
        if await self._ctx.remember(f"started_{number}", attempt) != attempt:
            raise ToolError(f"This call was interrupted after the user's answers were sent. {_UNKNOWN}")

    async def _responses(self, needed: "types.InputRequiredResult") -> "types.InputResponses | None":
        from mcp import types

        if not needed.input_requests:  # the server is busy, and wants to be asked again
            await asyncio.sleep(0.25)
            return None
        responses: types.InputResponses = {}
        for key, request in needed.input_requests.items():
            if not isinstance(request, types.ElicitRequest):
                raise ToolError(
                    f"The MCP server {self.link.name} needs {request.method}, which Perdure does not offer."
                )
            if self._interview:
                responses[key] = await self._interview.answer(request.params)
            else:
                responses[key] = types.ElicitResult(action="decline")
        return responses

    async def _awaited(self, request: Awaitable[T], once: bool) -> T:
        try:
            async with asyncio.timeout(self.server.timeout) as limit, self.link.listening(self._listener(limit)):
                return await request
        except ToolError:
            raise
        except Exception as error:
            outcome = f" {_UNKNOWN}" if once and not self._is_refusal(error) else ""
            raise ToolError(
                f"The MCP server {self.link.name} failed: {self.link.endpoint.cause(error)}.{outcome}"
            ) from None

    def _listener(self, limit: asyncio.Timeout) -> Listener:
        async def ask(request: "types.ElicitRequestParams") -> "types.ElicitResult":
            """The user's time does not count against the server's."""
            assert self._interview
            limit.reschedule(None)
            message = self.link.endpoint.redact(request.message)
            try:
                return await self._interview.answer(request.model_copy(update={"message": message}), hold=True)
            finally:
                limit.reschedule(asyncio.get_running_loop().time() + self.server.timeout)

        if not self._ctx:
            return Listener()
        return Listener(self._ctx.turn.owner, self._ctx.turn.id, ask, self._ctx.notices)

    def _is_refusal(self, error: Exception) -> bool:
        """Whether the server is known to have answered no. A gateway's 5xx says nothing of the server behind it."""
        from mcp import ConnectionClosedError, MCPError
        from mcp.client.oauth import OAuthError

        if isinstance(error, OAuthError):
            return True
        answered = isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError)
        return answered and self.link.endpoint.status < 500


def _restored(kept: dict[str, Any]) -> "types.InputRequiredResult":
    from mcp import types

    answer = types.InputRequiredResult.model_validate_json(kept["answer"])
    return answer.model_copy(update={"request_state": kept["state"]})


async def exchange_with(ctx: ToolContext, name: str, subject: str) -> Exchange:
    """For a tool that is told the server by name. `subject` is what the user approves, if that is needed."""
    off = {*ctx.turn.settings.tools.disabled, *ctx.turn.profile.without}
    known = {key: each for key, each in ctx.turn.settings.mcp.items() if each.enabled and f"mcp:{key}" not in off}
    if name not in known:
        raise ToolError(f"There is no MCP server {name!r}; {suggest(name, list(known))}")
    if known[name].approve == "always":
        await ctx.require_approval(subject, f"uses the MCP server {name}")
    return Exchange(ctx.runtime.shared(Links).to(name, known[name]), known[name], ctx)
