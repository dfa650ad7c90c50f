"""Starts a command once, attaches to it and cancels it, on any backend. The sandbox's half is in sh/."""

import re
import shlex
from dataclasses import dataclass
from importlib.resources import files

from perdure.backends.sandbox import Completed, Sandbox, SandboxError, SandboxHandle, SandboxUnavailableError


def _script(*names: str) -> str:
    text = "".join(files("perdure.backends").joinpath(f"sh/{name}.sh").read_text(encoding="utf-8") for name in names)
    return re.sub(r"(?m)^\s*#.*\n", "", text)


INNER = _script("inner")
DETACHED = _script("birth", "detached")
_SCRIPT = f"inner={shlex.quote(INNER)} detached={shlex.quote(DETACHED)}\n{_script('birth', 'runner')}"
_DEFAULT_EXPORTS = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_TERMINAL_PROMPT": "0", "PYTHONUNBUFFERED": "1"}
CHUNK_BYTES = 1 << 20

# Pauses, in seconds, for the sandbox to make while the command runs.
A_MOMENT = ("0.05", "0.1", "0.1")
A_WHILE = ("0.25",) * 4


@dataclass(frozen=True)
class Progress:
    """How far a command has got."""

    state: str  # absent, starting, running, exited, lost, or the reason given to `cancel`
    exit_code: int | None
    size: int  # of all the output so far
    output: bytes  # from the offset that was asked for

    @property
    def over(self) -> bool:
        return self.state not in ("absent", "starting", "running")


@dataclass(frozen=True)
class Runner:
    """Runs the commands of one shell in a started sandbox."""

    sandbox: Sandbox
    place: SandboxHandle
    shell: str  # whose directory and exports commands inherit

    @property
    def shell_state(self) -> str:
        return f"{self.place.state}/shells/{self.shell}"

    def output_file(self, name: str) -> str:
        return f"{self._claim(name)}/output"

    async def start(
        self, name: str, command: str, environment: dict[str, str], background: bool = False, workdir: str = ""
    ) -> Progress:
        """Launch a command unless `name` was launched or cancelled before, and wait briefly for it.

        With an absolute `workdir` it runs there, and leaves the shell's directory as it was.
        """
        variables = _DEFAULT_EXPORTS | self.sandbox.environment(environment)
        exports = "".join(f"export {k}={shlex.quote(v)}\n" for k, v in variables.items() if k.isidentifier())
        parts = {"exports": exports, "workdir": workdir, "command": command, "complete": "yes"}
        staged = "".join(f"__perdure_{part}={shlex.quote(text)}\n" for part, text in parts.items())
        where = (self.shell_state, self.place.workspace, "1" if background else "")
        progress = await self._launch(name, where, staged.encode())
        if len(progress.output) < CHUNK_BYTES:
            return progress
        return await self.poll(name)  # for the size of the whole output

    async def poll(self, name: str, offset: int = 0, most: int = CHUNK_BYTES, wait: tuple[str, ...] = ()) -> Progress:
        return await self._ask("poll", name, str(offset), str(most), *wait)

    async def cancel(self, name: str, reason: str = "cancelled") -> Progress:
        return await self._ask("cancel", name, reason)

    async def write(self, name: str, data: bytes) -> None:
        """Send input to a background command."""
        done = await self.sandbox.run(self._argv("write", name), data, timeout=10)
        if done.code:
            raise SandboxError("That process is not running, or takes no input.")

    async def _launch(self, name: str, where: tuple[str, ...], staged: bytes) -> Progress:
        return await self._ask("start", name, *where, str(CHUNK_BYTES), stdin=staged)

    def _claim(self, name: str) -> str:
        return f"{self.place.state}/commands/{name}"

    def _argv(self, verb: str, name: str, *arguments: str) -> list[str]:
        return ["sh", "-c", _SCRIPT, "sh", verb, self._claim(name), *arguments]

    async def _ask(self, verb: str, name: str, *arguments: str, stdin: bytes = b"") -> Progress:
        done = await self.sandbox.run(self._argv(verb, name, *arguments), stdin)
        return _progress_in(done)


def _progress_in(done: Completed) -> Progress:
    """Read the runner's answer: a line with the state, the exit code and the size, and then the output."""
    # A login script on a remote machine may print first.
    found = re.search(rb"^([a-z_]+) (?:-|(\d+)) (?:-|(\d+))\n", done.stdout, re.M)
    if not found:
        failed = "The command runner failed in the sandbox"
        if complaint := done.stderr.decode(errors="replace").strip()[-500:]:
            raise SandboxError(f"{failed}: {complaint}")
        raise SandboxUnavailableError(f"{failed}: exit code {done.code}")
    state, code, size = found.groups()
    output = done.stdout[found.end() :]
    exit_code = int(code) if code else None
    return Progress(state.decode(), exit_code, int(size or len(output)), output)
