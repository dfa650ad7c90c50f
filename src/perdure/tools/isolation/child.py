"""A child process's half: it calls the functions that it is sent, one at a time."""

import asyncio
import faulthandler
import fcntl
import inspect
import os
import pickle
import socket
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perdure.core.errors import PerdureError
from perdure.tools.tool import Suspended

LENGTH_BYTES = 8  # before each pickled message


@dataclass(frozen=True)
class Raised:
    """An exception, in a form that the worker can read without having its class."""

    kind: str
    message: str
    code: str = ""  # of one of Perdure's own errors


def framed(message: object) -> bytes:
    body = pickle.dumps(message)
    return len(body).to_bytes(LENGTH_BYTES) + body


def _answer(loop: asyncio.Runner, request: bytes) -> Any:
    try:
        function, arguments = pickle.loads(request)
        result = function(*arguments)
        return loop.run(result) if inspect.iscoroutine(result) else result
    except Suspended as suspended:
        return suspended
    except PerdureError as error:
        return Raised(type(error).__name__, str(error), error.code)
    except BaseException as error:
        traceback.print_exc()
        return Raised(type(error).__name__, str(error))


def _end_with_the_worker(lifeline: int) -> None:
    """When the worker's end of the pipe closes, the kernel sends this group SIGIO, which ends even a stuck process."""
    os.set_inheritable(lifeline, False)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _give_way() -> None:
    """The stack gets the processor first, and the kernel kills this first when memory runs out."""
    os.nice(5)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def main(channel: int, lifeline: int) -> None:
    _end_with_the_worker(lifeline)
    _give_way()
    faulthandler.enable()
    os.set_inheritable(channel, False)
    loop = asyncio.Runner()
    with socket.socket(fileno=channel) as link, link.makefile("rb") as requests:
        while length := requests.read(LENGTH_BYTES):
            link.sendall(framed(_answer(loop, requests.read(int.from_bytes(length)))))
