"""The chat without a terminal: a line in, an answer out."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator
from typing import BinaryIO

from perdure.cli.output import print_json, say, tell
from perdure.cli.progress import watch
from perdure.core.errors import LimitError, PerdureError
from perdure.core.text import decode
from perdure.slash import Chat, Reply, dispatch

_MOST_LINE_BYTES = 4_000_000


async def chat_in_pipe(chat: Chat, as_json: bool) -> int:
    outcomes: list[object] = []
    code = 0

    async def finish(turn_id: str) -> int:
        try:
            turn = await watch(chat.client, turn_id)
        except asyncio.CancelledError:
            await chat.client.stop(turn_id)
            raise
        outcomes.append(turn)
        if turn.status != "completed":
            tell(f"perdure: {turn.error or 'The turn was stopped.'}")
        elif not as_json:
            say(turn.reply or "")
        return int(turn.status != "completed")

    for running in await chat.unfinished():
        code |= await finish(running)
    async for data in _lines():
        line = decode(data).strip()
        if line in ("/exit", "/quit"):
            break
        try:
            if len(data) > _MOST_LINE_BYTES:
                raise LimitError(f"A line may have {_MOST_LINE_BYTES:,} bytes, so this one was not sent.")
            if not line:
                continue
            reply = await dispatch(chat, line) or Reply(turn=await chat.send(line))
        except PerdureError as error:
            tell(f"perdure: {error}")
            outcomes.append({"error": {"code": error.code, "message": str(error)}})
            code = max(code, error.exit_code)
            continue
        if reply.text and as_json:
            outcomes.append({"session": chat.session, "text": reply.text})
        elif reply.text:
            say(reply.text)
        if reply.turn:
            code = max(code, await finish(reply.turn.turn))
    if as_json:
        print_json(outcomes)
    return code


async def _lines() -> AsyncIterator[bytes]:
    loop = asyncio.get_running_loop()
    arrived = asyncio.Queue[bytes]()

    def read_one() -> None:
        loop.call_soon_threadsafe(arrived.put_nowait, _read_line(source))

    # A daemon thread on a file object of its own, so that Ctrl-C need not wait for a line that never comes.
    source = open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115
    while True:
        threading.Thread(target=read_one, daemon=True).start()
        if not (data := await arrived.get()):
            return
        yield data


def _read_line(source: BinaryIO) -> bytes:
    """Of a line that is too long, only enough to tell so. The rest is dropped, or it would pass for the next line."""
    start = source.readline(_MOST_LINE_BYTES + 1)
    piece = start
    while piece and not piece.endswith(b"\n"):
        piece = source.readline(_MOST_LINE_BYTES)
    return start
