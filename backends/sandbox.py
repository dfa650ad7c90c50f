"""The little that a backend must do. Commands and file tools are written once on top of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from perdure.core.errors import PerdureError
from perdure.core.home import Home
from perdure.core.secrets import Secrets


class SandboxError(PerdureError):
    """The sandbox cannot be used as it is set up. The model is told."""

    code = "sandbox"


class SandboxAwayError(SandboxError):
    """The sandbox cannot be reached just now. What runs in it may well go on, so the call is tried again."""

    code = "sandbox_away"


@dataclass(frozen=True)
class SandboxSpec:
    name: str  # unique to the sandbox, and safe in a file or container name
    owner: str
    backend: str
    settings: Any  # the backend's table in config.toml
    directory: str  # the session's directory on its host
    home: Home
    secrets: Secrets


@dataclass(frozen=True)
class Place:
    """A started sandbox."""

    instance: str  # changes exactly when the files under `state` are lost
    workspace: str
    state: str  # a folder for the runner's claims, output and shell state


@dataclass(frozen=True)
class Completed:
    code: int
    stdout: bytes
    stderr: bytes


class Sandbox(ABC):
    # Whether writes outside the workspace can harm nothing of the user's.
    isolated = True

    def __init__(self, spec: SandboxSpec) -> None:
        self.spec = spec

    @abstractmethod
    async def start(self) -> Place:
        """Create the sandbox, wake it, or find it running. Called before every tool call, so keep that case cheap."""

    @abstractmethod
    async def run(self, argv: list[str], stdin: bytes = b"", timeout: float = 60) -> Completed:
        """Run a short command. What it detaches must outlive it."""

    def environment(self, callers: dict[str, str]) -> dict[str, str]:
        """Variables for a new shell, given the non-secret ones of whoever submitted the turn."""
        return {}

    async def hibernate(self) -> None:  # noqa: B027
        """Stop costing anything, and keep the files."""

    @abstractmethod
    async def destroy(self) -> None:
        """Remove the sandbox and all that Perdure made for it."""
