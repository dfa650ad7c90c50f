"""A browser's process. It answers workers on a socket until it is idle, broken, or its stack or home is gone."""

import asyncio
import logging
import shutil
import signal
import socket
import time
from contextlib import closing, suppress

from perdure.tools.browser.browser import Browser
from perdure.tools.browser.files import BrowserFiles
from perdure.tools.browser.messages import GREETING, MAX_LINE_BYTES, Reply, Request

log = logging.getLogger(__name__)
_LOOK_SECONDS = 0.1
_FIRST_REQUEST_SECONDS = 10.0


class Server:
    def __init__(self, files: BrowserFiles) -> None:
        self._files = files
        self._browser = Browser(files)
        self._idle_seconds = _FIRST_REQUEST_SECONDS
        self._last_used = time.monotonic()
        self._calls = 0
        self._is_ending = False
        self._lock_identity = files.lock.stat().st_ino
        self._was_supervised = bool(files.home.stack())
        self._stopped_marker = files.home.stopped_marker

    async def run(self, listening: socket.socket) -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._end)
        listener = await asyncio.start_unix_server(self._serve, sock=listening, limit=MAX_LINE_BYTES)
        while self._has_stack() and self._is_wanted():
            await asyncio.sleep(_LOOK_SECONDS)
        self._end()
        listener.close()
        # A Chromium that ends in good order writes its profile, into a home that may be removed or restored by now.
        if self._has_stack() and not self._browser.is_broken:
            await self._browser.close()
        self._files.kill_chromium()
        shutil.rmtree(self._files.scratch, ignore_errors=True)

    def _end(self) -> None:
        self._is_ending = True

    def _has_stack(self) -> bool:
        if self._was_supervised and not self._files.home.stack_state.exists():
            return False
        with suppress(OSError):
            return self._files.lock.stat().st_ino == self._lock_identity
        return False

    def _is_wanted(self) -> bool:
        if self._is_ending:
            return False
        if self._calls:
            return True
        if self._was_supervised and self._stopped_marker.exists():
            return False
        return not self._browser.is_broken and time.monotonic() - self._last_used < self._idle_seconds

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """An action runs to its end even if its worker dies."""
        with closing(writer), suppress(ConnectionError):
            if self._is_ending or self._browser.is_broken:
                return
            self._calls += 1
            try:
                writer.write(GREETING)
                if line := await reader.readline():
                    writer.write(await self._answer(line) + b"\n")
                    await writer.drain()
            finally:
                self._calls -= 1
                self._last_used = time.monotonic()

    async def _answer(self, line: bytes) -> bytes:
        try:
            request = Request.model_validate_json(line)
            self._idle_seconds = request.settings.idle_seconds
            reply = await self._browser.answer(request)
            return reply.encoded()
        except Exception as error:
            log.exception("A request failed")
            self._browser.is_broken = True
            cause = f"The browser failed with {type(error).__name__}: {error}"
            return Reply(error=f"{cause}\nIf this call was to change something, its outcome is unknown.").encoded()
