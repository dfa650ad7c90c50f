"""Runs `script.py` from the folder that it is given, with a module whose functions are the agent's tools.

A call is a file N.request in that folder, and its result a file N.answer. Files outlast a worker, and every backend
can reach them.
"""

from __future__ import annotations

import itertools
import json
import os
import runpy
import sys
import time
import traceback
import types
from functools import partial
from pathlib import Path
from typing import Any

numbers = itertools.count(1)


class ToolError(Exception):
    """A tool failed. A command's exit code is no such failure."""


class Answer(str):
    """A tool's text. Its details, such as exit_code, are attributes and keys."""

    def __getitem__(self, key: Any) -> Any:
        return vars(self)[key] if isinstance(key, str) else super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return vars(self).get(key, default)


def call(folder: Path, name: str, /, *values: Any, **arguments: Any) -> Answer:
    message = json.dumps({"name": name, "values": values, "arguments": arguments}, default=str)
    for number in numbers:
        try:
            (folder / f"{number}.claim").touch(exist_ok=False)  # forked processes count alike
            break
        except FileExistsError:
            continue
    staged, request, answer = (folder / f"{number}.{end}" for end in ("staged", "request", "answer"))
    staged.write_text(message)
    staged.rename(request)
    with (folder / "output").open("a") as bell:
        bell.write(".")
    pause = 0.002
    while not answer.exists():
        time.sleep(pause)
        pause = min(pause * 1.2, 0.1)
    reply = json.loads(answer.read_bytes())
    request.unlink()
    answer.unlink()
    if not reply["ok"] and reply["details"].get("exit_code") is None:
        raise ToolError(f"{name}: {reply['text']}")
    result = Answer(reply["text"])
    vars(result).update(reply["details"], ok=reply["ok"], output=reply["text"], content=reply["text"])
    return result


def main(folder: Path) -> None:
    def tool_named(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(call, folder, name)

    module = types.ModuleType("perdure_tools")
    vars(module).update(__getattr__=tool_named, ToolError=ToolError, __all__=["ToolError", *sys.argv[2:]])
    # Published skills import the second name.
    sys.modules["perdure_tools"] = sys.modules["hermes_tools"] = module
    script = str(folder / "script.py")
    sys.argv = [script]
    sys.path[0] = os.getcwd()
    try:
        runpy.run_path(script, run_name="__main__")
    except Exception as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename != script:
            trace = trace.tb_next
        traceback.print_exception(type(error), error, trace)
        sys.exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
