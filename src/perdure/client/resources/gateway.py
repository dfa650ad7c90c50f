"""The gateway's inbox and outbox."""

import base64
from collections.abc import AsyncGenerator
from contextlib import aclosing
from uuid import UUID

from perdure.client.connection import segment
from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.gateway import (
    Backlog,
    Delivery,
    DeliveryProgress,
    GatewayWork,
    Incoming,
    MessageOutcome,
    OpenedMessage,
    Receipt,
    UndeliveredMessage,
)


class Gateway(Resource[Mode]):
    @operation
    async def receive(self, platform: str, message: Incoming) -> Receipt:
        """Store a message. Once this returns, the platform may be told that it has arrived."""
        return await self._send(Receipt, "POST", f"/v1/gateway/inbox/{segment(platform)}", message, repeatable=True)

    @operation
    async def work(self) -> GatewayWork:
        return await self._send(GatewayWork, "POST", "/v1/gateway/work", repeatable=True)

    async def wake_ups(self) -> AsyncGenerator[None, None]:
        """One whenever there may be new work, until the connection ends. It needs an event loop."""
        async with aclosing(self._connection.stream("/v1/gateway/news")) as events:
            async for _ in events:
                yield None

    @operation
    async def open_message(self, message: int) -> OpenedMessage:
        return await self._send(OpenedMessage, "POST", f"/v1/gateway/messages/{message}/open", repeatable=True)

    @operation
    async def close_message(self, message: int, outcome: MessageOutcome) -> None:
        body = outcome.model_dump(exclude_unset=True)
        await self._connection.request("POST", f"/v1/gateway/messages/{message}/close", body, repeatable=True)

    @operation
    async def read_document(self, name: str, content: bytes) -> str:
        """The start of the text of a PDF, Word, Excel or PowerPoint file."""
        body = {"name": name, "data": base64.b64encode(content).decode()}
        return await self._send(str, "POST", "/v1/gateway/documents", body, repeatable=True)

    @operation
    async def chats(self, platform: str) -> list[str]:
        """Those in which the agent has been spoken to, the latest first."""
        return await self._get(list[str], f"/v1/gateway/chats/{segment(platform)}")

    @operation
    async def cursor(self, platform: str) -> str | None:
        """How far a platform's history has been read."""
        found: str | None = await self._connection.get(f"/v1/gateway/cursors/{segment(platform)}")
        return found

    @operation
    async def save_cursor(self, platform: str, cursor: str) -> None:
        path = f"/v1/gateway/cursors/{segment(platform)}"
        await self._connection.request("PUT", path, {"cursor": cursor}, repeatable=True)

    @operation
    async def advance(self, message: UUID, progress: DeliveryProgress) -> Delivery:
        """Record how far an outgoing message has got, and return how it stands."""
        return await self._send(Delivery, "POST", f"/v1/gateway/outbox/{message}", progress, repeatable=True)

    @operation
    async def enclose(self, message: UUID) -> None:
        """Queue what goes with a turn's reply: the files that it names, and its text as speech."""
        await self._connection.request("POST", f"/v1/gateway/outbox/{message}/enclosures", repeatable=True)

    @operation
    async def fail_late(self, message: UUID, error: str) -> None:
        """Record that a message which the platform had taken did not arrive."""
        path = f"/v1/gateway/outbox/{message}/failure"
        await self._connection.request("POST", path, {"error": error}, repeatable=True)

    @operation
    async def file(self, message: UUID) -> bytes:
        return base64.b64decode(await self._get(str, f"/v1/gateway/outbox/{message}/file"))

    @operation
    async def backlog(self) -> list[Backlog]:
        return await self._get(list[Backlog], "/v1/gateway/backlog")

    @operation
    async def undelivered(self) -> list[UndeliveredMessage]:
        return await self._get(list[UndeliveredMessage], "/v1/gateway/outbox")

    @operation
    async def retry(self, message: str) -> UndeliveredMessage:
        """The start of its id is enough."""
        return await self._send(UndeliveredMessage, "POST", f"/v1/gateway/outbox/{segment(message)}/retry")

    @operation
    async def drop(self, message: str) -> UndeliveredMessage:
        return await self._send(UndeliveredMessage, "POST", f"/v1/gateway/outbox/{segment(message)}/drop")
