"""Reads the JSON chunks out of a chat-completions response, whether the server streams it or not."""

from collections.abc import AsyncIterator

import httpx2

from perdure.llm.errors import ModelError

MAX_REPLY_BYTES = 100_000_000  # on the wire, where a token takes a few hundred bytes
DONE = "[DONE]"


async def chunks_of(response: httpx2.Response) -> AsyncIterator[str]:
    """Each chunk's text, then DONE if the server marks the end. The body's form decides: its content type may lie."""
    body = _bounded(response)
    start = b""
    async for data in body:
        if start := data.lstrip():
            break
    if start.startswith(b"{"):  # a server that ignored `stream`
        whole = start + b"".join([data async for data in body])
        yield whole.decode(errors="replace")
        yield DONE
        return
    events = httpx2.Response(
        200,
        headers={"content-type": "text/event-stream"},
        content=_one_event_a_line(start, body),
        request=response.request,
    )
    async for event in httpx2.EventSource(events, max_event_size=None):
        if chunk := event.data.strip():
            yield chunk


async def _bounded(response: httpx2.Response) -> AsyncIterator[bytes]:
    received = 0
    async for data in response.aiter_bytes():
        received += len(data)
        if received > MAX_REPLY_BYTES:
            raise ModelError(f"The reply passed the limit of {MAX_REPLY_BYTES:,} bytes.")
        yield data


async def _one_event_a_line(start: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Some servers leave out the blank line that ends an event, between chunks or after the last one."""
    yield start.replace(b"\n", b"\n\n")
    async for data in rest:
        yield data.replace(b"\n", b"\n\n")
    yield b"\n\n"
