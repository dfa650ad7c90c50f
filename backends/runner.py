"""Starts a command once, attaches to it and cancels it, on any backend. The sandbox's half is in sh/."""

import re
import shlex
from dataclasses import astuple, dataclass, field
from importlib.resources import files

from perdure.backends.sandbox import (
    Completed,
    Sandbox,
    SandboxError,
    SandboxHandle,
    SandboxTimeoutError,
    SandboxUnavailableError,
)


def _script(*names: str) -> str:
    text = "".join(files("perdure.backends").joinpath(f"sh/{name}.sh").read_text(encoding="utf-8") for name in names)
    return re.sub(r"(?m)^\s*#.*\n", "", text)


INNER = _script("inner")
DETACHED = _script("birth", "detached")
_SCRIPT = f"inner={shlex.quote(INNER)} detached={shlex.quote(DETACHED)}\n{_script('birth', 'runner')}"
# Nobody sits at the command, so no pager, editor or prompt may wait for a key.
_DEFAULT_EXPORTS = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
}
_TIDY = _script("tidy")
_HEADING = re.compile(rb"([a-z_]+) (?:-|(\d+)) (?:-|(\d+))\n")
CHUNK_BYTES = 1 << 20
# What stays of the output of a command that has ended, and for how long its claim does.
KEPT_OUTPUT_BYTES = 1_000_000
CLAIM_DAYS = 30

# Pauses, in seconds, for the sandbox to make while the command runs.
Pauses = tuple[str, ...]
AT_ONCE: Pauses = ()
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

    @property
    def is_large(self) -> bool:
        return self.size > KEPT_OUTPUT_BYTES


@dataclass(frozen=True)
class Look:
    """What is wanted of one command: its state, and up to `most` bytes of its output from `offset`."""

    folder: str
    offset: int = 0
    most: int = 0


@dataclass(frozen=True)
class Rights:
    """What one command gets beyond its shell's variables. Neither is saved with the shell."""

    secrets: dict[str, str] = field(default_factory=dict)  # variables that the user has named
    over_perdure: bool = True  # without it, the command is marked so that Perdure takes no orders from it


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

    async def outside(self) -> "Runner":
        """The one for commands that were let out of the confinement. It shares no files with this one."""
        sandbox = self.sandbox.outside
        if not sandbox:
            return self
        return Runner(sandbox, await sandbox.start(), self.shell)

    async def holding(self, instance: str) -> "Runner":
        """The one that follows a command which was recorded with `instance`."""
        if instance == self.place.instance:
            return self
        return await self.outside()

    async def start(
        self,
        name: str,
        command: str,
        environment: dict[str, str],
        background: bool = False,
        workdir: str = "",
        rights: Rights | None = None,
    ) -> Progress:
        """Launch a command unless `name` was launched or cancelled before, and wait briefly for it.

        With an absolute `workdir` it runs there, and leaves the shell's directory as it was.
        """
        rights = rights or Rights()
        parts = {
            "exports": _exports(_DEFAULT_EXPORTS | self.sandbox.environment(environment)),
            "secrets": _exports(rights.secrets),
            "secret_names": " ".join(filter(str.isidentifier, rights.secrets)),
            "workdir": workdir,
            "command": command,
            "complete": "yes",
        }
        staged = "".join(f"__perdure_{part}={shlex.quote(text)}\n" for part, text in parts.items())
        modes = {"background": background, "marked": not rights.over_perdure}
        where = (self.shell_state, self.place.workspace, ",".join(mode for mode, is_on in modes.items() if is_on))
        progress = await self._launch(name, where, staged.encode())
        if len(progress.output) < CHUNK_BYTES:
            return progress
        return await self.poll(name)  # for the size of the whole output

    def look(self, name: str, offset: int = 0, most: int = 0) -> Look:
        return Look(self._claim(name), offset, most)

    async def poll(self, name: str, offset: int = 0, most: int = CHUNK_BYTES, wait: Pauses = AT_ONCE) -> Progress:
        [progress] = await self.poll_all([self.look(name, offset, most)], wait)
        return progress

    async def poll_all(self, looks: list[Look], wait: Pauses) -> list[Progress]:
        """Of any commands on this machine. The wait ends once one of them has."""
        arguments = [str(part) for look in looks for part in astuple(look)]
        done = await self._run(["sh", "-c", _SCRIPT, "sh", "poll", " ".join(wait), *arguments])
        found = []
        position = _first_heading(done).start()
        for look in looks:
            heading = _HEADING.match(done.stdout, position)
            if not heading:
                raise SandboxUnavailableError("The command runner's answer was cut short.")
            position = heading.end() + max(0, min(look.most, int(heading[3]) - look.offset))
            found.append(_progress(heading, done.stdout[heading.end() : position]))
        return found

    async def tidy(self, large: list[str], needed: list[str]) -> None:
        """Cut the output of the `large` commands, and remove what is old but not `needed`."""
        limits = (str(KEPT_OUTPUT_BYTES), str(CLAIM_DAYS))
        await self._run(["sh", "-c", _TIDY, "sh", self.place.state, *limits, f" {' '.join(needed)} ", *large])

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
        done = await self._run(self._argv(verb, name, *arguments), stdin)
        heading = _first_heading(done)
        return _progress(heading, done.stdout[heading.end() :])

    async def _run(self, argv: list[str], stdin: bytes = b"") -> Completed:
        try:
            return await self.sandbox.run(argv, stdin)
        except SandboxTimeoutError as error:  # the runner takes a moment, so it is the sandbox that stands still
            raise SandboxUnavailableError(f"The sandbox is not answering. {error}") from error


def _exports(variables: dict[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items() if name.isidentifier())


def _first_heading(done: Completed) -> re.Match[bytes]:
    """The runner answers with a line of the state, the exit code and the size, and then the output."""
    # A login script on a remote machine may print first.
    if found := re.search(rb"^" + _HEADING.pattern, done.stdout, re.M):
        return found
    failed = "The command runner failed in the sandbox"
    if complaint := done.stderr.decode(errors="replace").strip()[-500:]:
        raise SandboxError(f"{failed}: {complaint}")
    raise SandboxUnavailableError(f"{failed}: exit code {done.code}")


def _progress(heading: re.Match[bytes], output: bytes) -> Progress:
    state, code, size = heading.groups()
    exit_code = int(code) if code else None
    return Progress(state.decode(), exit_code, int(size or len(output)), output)
