"""The python toolset: scripts that call tools, and an interpreter that lasts."""

import asyncio
import json
import shlex
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from perdure.backends import rounds
from perdure.backends.runner import A_MOMENT, Look, Runner
from perdure.store.turn_records import TurnRecord
from perdure.tools import programs, registry, risk, script_calls, shell
from perdure.tools.approving import approve_python
from perdure.tools.context import ToolContext
from perdure.tools.editing import freshness
from perdure.tools.isolation.parsing import parse_text
from perdure.tools.tool import Result, tool

Code = Annotated[str, Field(max_length=500_000), "Python source."]
Seconds = Annotated[float | None, "Seconds."]

_QUIET_ROUNDS = 40  # then look anyway: a script that 0.1.0 started adds no byte
# Prints the number of a request that has no answer, then the request. Gives up after a moment.
_NEXT_REQUEST = """
for pause in 0.005 0.005 0.01 0.02 0.03 0.05 0.08 0.1; do
    for each in "$1"/*.request; do
        name=${each%.request}
        if [ -f "$each" ] && [ ! -e "$name.answer" ]; then echo "${name##*/}"; head -c "$2" "$each"; exit; fi
    done
    sleep $pause 2>/dev/null || sleep 1
done
"""


def _may_run_commands(turn: TurnRecord) -> bool:
    """Python can do all that a shell can, so switching off the terminal switches it off too."""
    return "terminal" not in (*turn.profile.without, *turn.settings.tools.disabled)


async def _stage(ctx: ToolContext, code: str, guest: str, folder: str, name: str) -> None:
    """Check the code, and put it in the sandbox beside the program that runs it."""
    files = await ctx.files()
    await approve_python(ctx, code)
    await files.write(f"{folder}/_{guest}.py", programs.guest(guest).encode())
    await files.write(f"{folder}/{name}", code.encode(), once=ctx.call.claim)


async def _run(ctx: ToolContext, code: str, timeout: float | None, *arguments: str) -> Result:
    command = f'({programs.FIND_PYTHON}PYTHONIOENCODING=utf-8 exec "$python" -u {shlex.join(arguments)})'
    limit = timeout if timeout and timeout > 0 else ctx.turn.settings.agent.command_timeout
    written = await parse_text(ctx.runtime, "the script", risk.written_by_python, code)
    async with freshness.own_changes(ctx, written):
        return (await shell.run(ctx, command, limit)).result()


@tool("python", "resume", core=True, sandbox=True, slow=True, timeout=None, available=_may_run_commands)
async def execute_code(ctx: ToolContext, code: Code, timeout: Seconds = None) -> Result:
    """Run a Python script that can call your tools: `from perdure_tools import terminal, read_file`, or any other.
    They return whole text, unpaged, and raise on failure.
    You see only what it prints, so use it for loops and large results."""
    folder = f"{(await ctx.runner()).place.state}/scripts/{ctx.call.claim}"
    await _stage(ctx, code, "script", folder, "script.py")
    names = [each.name for each in registry.built_in().values() if each.core]
    script = asyncio.create_task(_run(ctx, code, timeout, f"{folder}/_script.py", folder, *names))
    serving = asyncio.create_task(_serve(ctx, folder))
    try:
        await asyncio.wait([script, serving], return_when=asyncio.FIRST_COMPLETED)
        # Serving ends only by raising, as when a call waits for approval. The script runs on, and is attached to again.
        result = script.result() if script.done() else serving.result()
    finally:
        script.cancel()
        serving.cancel()
        await asyncio.gather(script, serving, return_exceptions=True)
    return replace(result, details=result.details | await script_calls.close(ctx))


async def _serve(ctx: ToolContext, folder: str) -> Any:
    files = await ctx.files()
    asked = 0
    while True:
        found = await files.sh_anywhere(_NEXT_REQUEST, folder, str(script_calls.MAX_REQUEST_BYTES + 1))
        number, _, request = found.stdout.partition(b"\n")
        if number.isdigit() and request:
            result = await script_calls.perform(ctx, int(number), request)
            answer = {"ok": result.ok, "text": result.text, "details": result.details}
            await files.write(f"{folder}/{int(number)}.answer", json.dumps(answer).encode())
        elif found.stdout or found.code:
            await asyncio.sleep(0.1)
        else:
            asked = await _wait_for_request(files.runner, folder, asked)


async def _wait_for_request(runner: Runner, folder: str, asked: int) -> int:
    """The script adds a byte to its folder's `output` for each request, so it can be followed like a command."""
    for _ in range(_QUIET_ROUNDS):
        progress = await rounds.poll(runner, Look(folder), A_MOMENT)
        if progress.size != asked:
            break
    return progress.size


@tool("python", "resume", sandbox=True, slow=True, timeout=None, available=_may_run_commands)
async def python_repl(
    ctx: ToolContext,
    code: Code = "",
    reset: Annotated[bool, "End the interpreter first."] = False,
    timeout: Seconds = None,
) -> Result:
    """Run Python in a persistent interpreter (REPL). Variables last between calls; a final expression is shown."""
    folder = f"{(await ctx.runner()).place.state}/interpreters/{ctx.session.id}"
    await _stage(ctx, code, "repl", folder, ctx.call.claim)
    cell = f"{folder}/{ctx.call.claim}"
    options = ["reset"] if reset else []
    return await _run(ctx, code, timeout, f"{folder}/_repl.py", folder, cell, *options)
