"""The user's own commands, before and after a tool call and at a turn's end.

They come only from the home's config.toml, and run on the worker's machine. Each starts once, like any command.
"""

import json
import os
import shlex
import time
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from perdure.backends import rounds
from perdure.backends.local import LocalSandbox
from perdure.backends.local_runner import LocalRunner
from perdure.backends.runner import A_MOMENT, Runner
from perdure.backends.sandbox import SandboxSpec
from perdure.core.settings.backends import LocalBackend
from perdure.core.settings.hooks import Hook, HookEvent
from perdure.core.text import clip
from perdure.runtime.process import Runtime
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord
from perdure.tools import hermes_hooks
from perdure.tools.context import ToolContext
from perdure.tools.risk.paths import is_within
from perdure.tools.terminal_text import plain

MAX_NOTE_CHARACTERS = 10_000
MAX_RESULT_CHARACTERS = 100_000  # of a tool's result, in a hook's input
_MAX_OUTPUT_BYTES = 10_000_000
_SANDBOX = "hooks"


@dataclass(frozen=True)
class HookResult:
    ok: bool
    text: str


def wanted(turn: TurnRecord, session: SessionRecord, event: HookEvent, tool: str = "") -> dict[int, Hook]:
    """By their place in the settings. A review changes only what Perdure has learned, and meets none."""
    if turn.kind == "review" or (event == "turn_end" and turn.depth):
        return {}
    return {
        number: hook
        for number, hook in enumerate(turn.settings.hooks)
        if hook.event == event
        and (not tool or any(fnmatchcase(tool, pattern) for pattern in hook.tools))
        and (not hook.directory or is_within(session.directory, os.path.realpath(os.path.expanduser(hook.directory))))
    }


async def around_call(ctx: ToolContext, event: HookEvent, outcome: dict[str, Any]) -> list[HookResult]:
    """In their order. Before a call, the first that fails is the last."""
    results = []
    facts = {"tool": ctx.call.name, "arguments": ctx.call.arguments, **outcome}
    for number, hook in wanted(ctx.turn, ctx.session, event, ctx.call.name).items():
        results.append(await _run(ctx.runtime, ctx.turn, ctx.session, hook, f"{ctx.call.claim}.{number}", facts))
        if event == "before_tool" and not results[-1].ok:
            break
    return results


async def at_end(
    runtime: Runtime, turn: TurnRecord, session: SessionRecord, outcome: dict[str, Any]
) -> list[HookResult]:
    hooks = wanted(turn, session, "turn_end")
    return [await _run(runtime, turn, session, hook, f"{turn.id}.end.{n}", outcome) for n, hook in hooks.items()]


async def _run(
    runtime: Runtime, turn: TurnRecord, session: SessionRecord, hook: Hook, name: str, facts: dict[str, Any]
) -> HookResult:
    """`name` is unique to the hook and its occasion. A second run with it gets the first one's outcome."""
    place = {"session": session.id, "turn": turn.id, "owner": turn.owner, "backend": turn.backend}
    given = {"event": hook.event, **place, "directory": session.directory, **facts}
    is_hermes = hook.format == "hermes"
    text = json.dumps(runtime.secrets.redact_within(hermes_hooks.as_input(given) if is_hermes else given))
    command = f"printf '%s\\n' {shlex.quote(text)} | (\n{hook.command}\n)"
    if is_hermes:
        command += " 2>/dev/null"
    runner = await _runner(runtime)
    deadline = time.monotonic() + hook.timeout
    workdir = session.directory if os.path.isdir(session.directory) else "/"
    # In the background, since such a command saves no shell for the next.
    progress = await runner.start(name, command, turn.environment, background=True, workdir=workdir)
    while not progress.over:
        if time.monotonic() > deadline or progress.size > _MAX_OUTPUT_BYTES:
            progress = await runner.cancel(name, "timeout")
        else:
            progress = await rounds.poll(runner, runner.look(name), A_MOMENT)
    if len(progress.output) < progress.size:
        progress = await runner.poll(name)

    output = clip(runtime.secrets.redact(plain(progress.output.decode(errors="replace")).strip()), MAX_NOTE_CHARACTERS)
    if progress.state != "exited":
        stopped = f"It was stopped, having run for {hook.timeout:g} s or printed too much."
        return HookResult(False, f"{stopped} {output}".strip())
    if is_hermes:
        reason = hermes_hooks.reason_to_block(output)
        return HookResult(
            not reason, reason or (f"It ended with exit code {progress.exit_code}." if progress.exit_code else "")
        )
    if progress.exit_code and not output:
        return HookResult(False, f"It ended with exit code {progress.exit_code}.")
    return HookResult(not progress.exit_code, output)


async def tidy(runtime: Runtime) -> None:
    """Remove the claims of hooks that ran long ago."""
    if (runtime.home.path / "sandboxes" / _SANDBOX).exists():
        await (await _runner(runtime)).tidy([], [])


async def _runner(runtime: Runtime) -> Runner:
    sandbox = LocalSandbox(SandboxSpec(_SANDBOX, "", "local", LocalBackend(), "/", runtime.home, runtime.secrets))
    return LocalRunner(sandbox, await sandbox.start(), _SANDBOX)
