"""A session's lasting interpreter, and the command that hands it one cell. Usage: FOLDER CELL [reset].

The command lends the interpreter its own output and waits, so a cell is timed out, stopped and attached to like any
command. When the command is killed the cell is interrupted, and the variables stay.
"""

from __future__ import annotations

import ast
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from contextlib import suppress
from multiprocessing.reduction import recvfds, sendfds
from typing import Any

IDLE_SECONDS = 3600
SOCKET = "repl.sock"  # relative, since a socket's path is short


def run_cell(source: str, names: dict[str, Any]) -> int:
    try:
        tree = ast.parse(source, "<cell>")
        last = tree.body[-1] if tree.body else None
        shown = ast.Expression(last.value) if isinstance(last, ast.Expr) else None
        tree.body = tree.body[:-1] if shown else tree.body
        exec(compile(tree, "<cell>", "exec", dont_inherit=True), names)
        if shown and (value := eval(compile(shown, "<cell>", "eval", dont_inherit=True), names)) is not None:
            names["_"] = value
            print(repr(value))
    except BaseException as error:
        trace = error.__traceback__
        traceback.print_exception(type(error), error, trace.tb_next if trace else None)
        return 1
    return 0


def watch(link: socket.socket, done: threading.Event) -> None:
    select.select([link], [], [])
    if not done.is_set():
        os.kill(os.getpid(), signal.SIGINT)
        if not done.wait(3):
            os._exit(1)


def serve(folder: str) -> None:
    listener = socket.socket(fileno=int(sys.argv[3]))
    listener.set_inheritable(False)
    names: dict[str, Any] = vars(sys.modules.setdefault("__repl__", type(sys)("__main__")))
    sys.path[0] = ""
    used = time.monotonic()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a detached process starts with it ignored
    while time.monotonic() - used < IDLE_SECONDS and os.path.isdir(folder):
        with suppress(KeyboardInterrupt, OSError, EOFError):
            if not select.select([listener], [], [], 5)[0]:
                continue
            with listener.accept()[0] as link:
                link.sendall(b"%10d" % os.getpid())
                (output,) = recvfds(link, 1)
                os.dup2(output, 1)
                os.dup2(output, 2)
                os.close(output)
                with link.makefile("rb") as lines:
                    source = json.loads(lines.readline() or '""')
                done = threading.Event()
                watcher = threading.Thread(target=watch, args=(link, done), daemon=True)
                watcher.start()
                code = run_cell(source, names)
                done.set()
                used = time.monotonic()
                link.sendall(b"%d" % code)
                watcher.join()
    os._exit(0)  # a cell's threads must not keep it alive


def connect() -> tuple[socket.socket, int]:
    """A link to the interpreter and its process id, which is 0 if none answers."""
    link = socket.socket(socket.AF_UNIX)
    try:
        link.connect(SOCKET)
        return link, int(link.recv(10) or 0)
    except OSError:
        return link, 0


def submit(folder: str, cell: str, reset: bool) -> int:
    with open(cell, encoding="utf-8") as file:
        source = file.read()
    os.unlink(cell)
    directory = os.getcwd()
    os.chdir(folder)
    link, pid = connect()
    if pid and reset:
        os.killpg(pid, signal.SIGKILL)
    if reset and not source.strip():
        print("[The interpreter was ended.]")
        return 0
    if reset or not pid:
        with suppress(FileNotFoundError):
            os.unlink(SOCKET)
        with socket.socket(socket.AF_UNIX) as listener, open(os.devnull, "r+b") as null:
            listener.bind(SOCKET)
            listener.listen()
            argv = [sys.executable, "-u", sys.argv[0], folder, "--serve", str(listener.fileno())]
            kept = listener.fileno()
            subprocess.Popen(
                argv, cwd=directory, stdin=null, stdout=null, stderr=null, pass_fds=[kept], start_new_session=True
            )
        print("[A new interpreter was started, with no variables.]", flush=True)
        link, pid = connect()
    sendfds(link, [1])
    link.sendall(json.dumps(source).encode() + b"\n")
    if code := link.recv(1):
        return int(code)
    print("[The interpreter ended, and its variables are lost.]")
    return 1


if __name__ == "__main__":
    if sys.argv[2] == "--serve":
        serve(sys.argv[1])
    sys.exit(submit(sys.argv[1], sys.argv[2], "reset" in sys.argv[3:]))
