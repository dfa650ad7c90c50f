"""A user's tools that misbehave. This file is copied into a home. Each adds its mark to a file when it starts."""

import ctypes
import os
import subprocess
import time

from perdure.tools.custom import function_tool


def started(log, mark):
    with open(log, "a") as file:
        file.write(f"{mark}\n")


@function_tool
async def blocks(log: str, mark: str, seconds: float = 6) -> str:
    """Blocks its event loop."""
    started(log, mark)
    time.sleep(seconds)
    return "woke up"


@function_tool
def crashes(log: str, mark: str) -> str:
    """Reads from address 0."""
    started(log, mark)
    return ctypes.string_at(0)


@function_tool(timeout=2)
def hangs(log: str, mark: str) -> str:
    """Starts a process, and then spins without ever letting another thread run."""
    started(log, mark)
    child = subprocess.Popen(["sleep", "600"])
    started(f"{log}.pids", f"{os.getpid()} {child.pid}")
    return str(sum(range(10**15)))


@function_tool
def swells(log: str, mark: str) -> str:
    """Takes 8 GB."""
    started(log, mark)
    return str(len([b"x" * 10**7 + bytes(number) for number in range(800)]))
