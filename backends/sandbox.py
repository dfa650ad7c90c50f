"""The little that a backend must do. Commands and file tools are written once on top of it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perdure.core.errors import PerdureError
from perdure.core.home import Home
from perdure.core.ids import token
from perdure.core.secrets import Secrets

# Keeps a container up, whatever its image would run. As the first process it also reaps those that commands leave.
IDLE = "trap exit TERM; while :; do sleep 86400 & wait; done"

# Of several first uses at once, one makes the link and all read the same mark. Only a first use needs the workspace:
# later there may be commands to stop, whatever has become of it.
_SETTLE = """
expand() {
    case $1 in "~") path=$HOME ;; "~/"*) path=$HOME/${1#??} ;; /*) path=$1 ;; *) path=$HOME/$1 ;; esac
}
enter() { { [ -d "$1" ] || mkdir -p "$1"; } && cd "$1"; }
expand "$1"; workspace=$path
expand "$2"; state=$path
if enter "$workspace"; then workspace=$PWD; else [ -L "$state/instance" ] || exit; fi
umask 077; enter "$state" || exit
[ -L instance ] || ln -s "$3" instance 2>/dev/null
readlink instance && printf '%s\\n' "$workspace" "$PWD"
"""


class SandboxError(PerdureError):
    """The sandbox cannot be used as it is set up. The model is told."""

    code = "sandbox"


class SandboxTimeoutError(SandboxError):
    """A short command took too long."""


class SandboxUnavailableError(SandboxError):
    """The sandbox cannot be reached just now. What runs in it may well go on, so the call is tried again."""

    code = "sandbox_away"


@dataclass(frozen=True)
class SandboxSpec:
    """All that a backend needs to make or find one sandbox."""

    name: str  # unique to the sandbox, and safe in a file or container name
    owner: str
    backend: str
    settings: Any  # the backend's table in config.toml
    directory: str  # the session's directory on its host
    home: Home
    secrets: Secrets
    saved: str = ""  # what `save` last returned
    bubblewrap: Callable[[], str] = lambda: "bwrap"  # finds that program, for a confined sandbox
    private: tuple[Path, ...] = ()  # Perdure's data outside its home

    def key(self, name: str) -> str:
        """A secret that the backend cannot do without."""
        value = self.secrets.get(name)
        if not value:
            raise SandboxError(f"The backend {self.backend} needs {name}. Put it in {self.home.dotenv}.")
        return value


@dataclass(frozen=True)
class SandboxHandle:
    """A started sandbox."""

    instance: str  # changes whenever files under `state` may have been lost
    workspace: str
    state: str  # a folder for the runner's claims, output and shell state
    disk: str = ""  # set if files can outlast an instance; changes when all of them are gone
    saved: str = ""  # set to have it stored, as with `save`


@dataclass(frozen=True)
class Completed:
    """The result of a short command."""

    code: int
    stdout: bytes
    stderr: bytes

    @property
    def complaint(self) -> str:
        return (self.stderr or self.stdout).decode(errors="replace").strip()[-500:] or f"exit code {self.code}"


class Sandbox(ABC):
    """Where a session's commands run. A backend subclasses this, and gets a line in `registry.KINDS`."""

    # Whether writes outside the workspace can harm nothing of the user's.
    isolated = True
    # Whether it is on the user's machine, but can change only the workspace and the folders that the user named.
    confined = False
    # What the model is told when the sandbox had to be made again.
    loses = "All its files and processes are gone."

    def __init__(self, spec: SandboxSpec) -> None:
        self.spec = spec
        self._name = f"perdure-{spec.name}"  # as its provider knows it

    @property
    def machine(self) -> Hashable:
        """Equal for sandboxes that see each other's files and processes."""
        return self.spec.name

    @property
    def outside(self) -> "Sandbox | None":
        """Where a command runs that the user has let out of the confinement."""
        return None

    @abstractmethod
    async def start(self) -> SandboxHandle:
        """Create the sandbox, wake it, or find it running. Called before every tool call, so keep that case cheap."""

    @abstractmethod
    async def run(self, argv: list[str], stdin: bytes = b"", timeout: float = 60) -> Completed:
        """Run a short command. What it detaches must outlive it."""

    def environment(self, callers: dict[str, str]) -> dict[str, str]:
        """Variables for a new shell, given the non-secret ones of whoever submitted the turn."""
        return dict(self.spec.settings.env)

    async def keep_awake(self) -> None:  # noqa: B027
        """Put off the provider's own timer, which stops the sandbox if Perdure is gone."""

    async def save(self) -> str:
        """Keep the files, if stopping would lose them. The answer is stored, and comes back as `spec.saved`."""
        return self.spec.saved

    async def discard(self, saved: str) -> None:  # noqa: B027
        """Delete what an earlier `save` kept."""

    async def hibernate(self) -> None:  # noqa: B027
        """Stop costing anything. Called after `save`, and also for a sandbox that is stopped or gone."""

    @abstractmethod
    async def destroy(self) -> None:
        """Remove the sandbox and all that Perdure made for it."""

    async def settle(self, workspace: str, state: str) -> SandboxHandle:
        """Make the two folders, which may begin with ~, and read the mark that lasts as long as they do."""
        done = await self.run(["sh", "-c", _SETTLE, "sh", workspace, state, token(12)])
        found = re.fullmatch(r"(\w+)\n(.+)\n(.+)\n", done.stdout.decode(errors="replace"))
        if done.code or not found:
            raise SandboxError(f"Cannot set up the workspace {workspace}: {done.complaint}")
        return SandboxHandle(instance=found[1], workspace=found[2], state=found[3])
