"""The worker's side: starts an owner's browser if none runs, and has it carry out one action."""

import asyncio
import fcntl
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

import psutil

from perdure.core.errors import require_extra
from perdure.tools.browser.files import BrowserFiles
from perdure.tools.browser.messages import CLOSE_SECONDS, GREETING, MAX_LINE_BYTES, START_SECONDS, Reply, Request
from perdure.tools.tool import ToolError

_MODULE = "perdure.tools.browser"
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TZ", "PYTHONPATH", "XDG_CACHE_HOME", "PLAYWRIGHT_BROWSERS_PATH")
_UNKNOWN = "If this call was to change something, its outcome is unknown. browser_navigate starts a new browser."


async def ask(files: BrowserFiles, request: Request, before_sending: Callable[[], Awaitable[None]] | None) -> Reply:
    """A request is sent once. Only reaching the browser is tried again."""
    require_extra("playwright", "browser")
    seconds = START_SECONDS
    try:
        async with asyncio.timeout(seconds):
            reader, writer = await _connect(files)
        with closing(writer):
            if before_sending:
                await before_sending()
            writer.write(request.model_dump_json().encode() + b"\n")
            # It may have Chromium to start, and an action of the same session to finish.
            seconds += round(2 * (request.seconds + 2 * CLOSE_SECONDS))
            line = await asyncio.wait_for(reader.readuntil(), seconds)
    except TimeoutError:
        await asyncio.to_thread(_kill, files)
        raise ToolError(f"The browser did not answer for {seconds} s, and was ended. {_UNKNOWN}") from None
    except (ConnectionError, asyncio.IncompleteReadError):
        raise ToolError(f"The browser's process crashed or was killed. {_UNKNOWN}") from None
    except asyncio.LimitOverrunError:
        raise ToolError(f"The page is larger than {MAX_LINE_BYTES:,} bytes, and cannot be read.") from None
    return Reply.model_validate_json(line)


async def _connect(files: BrowserFiles) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    started: subprocess.Popen[bytes] | None = None
    while True:
        with suppress(ConnectionError, FileNotFoundError):
            reader, writer = await asyncio.open_unix_connection(files.socket, limit=MAX_LINE_BYTES)
            if await reader.readline() == GREETING:
                return reader, writer
            writer.close()
        if started and started.returncode:
            raise ToolError(f"The browser's process ended with code {started.returncode}. See `perdure logs browser`.")
        if not started or started.returncode == 0:
            started = await asyncio.to_thread(_start, files)
        await asyncio.sleep(0.05)


def _start(files: BrowserFiles) -> "subprocess.Popen[bytes] | None":
    """None if another process has the lock. The new one inherits the lock and the socket, and no key."""
    with files.lock.open("a") as lock, socket.socket(socket.AF_UNIX) as listening:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        files.socket.unlink(missing_ok=True)
        listening.bind(str(files.socket))
        listening.listen()
        with (files.home.logs / "browser.log").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", _MODULE, str(files.home.path), files.name, str(listening.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={name: os.environ[name] for name in _INHERITED if name in os.environ},
                cwd="/",
                start_new_session=True,
                pass_fds=[lock.fileno(), listening.fileno()],
            )
        threading.Thread(target=process.wait, daemon=True).start()
        files.lock.write_text(str(process.pid))
        return process


def _kill(files: BrowserFiles) -> None:
    with suppress(OSError, ValueError, psutil.Error):
        process = psutil.Process(int(files.lock.read_text()))
        if files.name in process.cmdline():  # its id may have passed to another
            for each in [process, *process.children()]:
                each.kill()
    files.kill_chromium()
