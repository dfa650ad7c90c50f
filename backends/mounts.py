"""The folders of the host that a container may see."""

from pathlib import Path
from typing import NamedTuple

from perdure.backends.sandbox import Sandbox, SandboxError, SandboxSpec

WORKSPACE = "/workspace"


class Container(Sandbox):
    """A sandbox on the worker's own machine, which is isolated unless the user mounts a writable folder in it."""

    def __init__(self, spec: SandboxSpec) -> None:
        super().__init__(spec)
        self.isolated = all(mount.endswith(":ro") for mount in spec.settings.mounts)


class HostMount(NamedTuple):
    outside: str
    inside: str
    read_only: bool


def make_directory(spec: SandboxSpec) -> None:
    """Make the session's directory if it is gone: a container cannot start without it, nor make it from inside."""
    directory = Path(spec.directory)
    try:
        directory.mkdir(parents=directory.is_relative_to(spec.home.path), exist_ok=True)
    except OSError as error:
        raise SandboxError(f"Cannot mount {directory}: {error.strerror}. Put that folder back.") from error


def host_mounts(spec: SandboxSpec) -> list[HostMount]:
    """The folders to mount. One that is missing, or that holds Perdure's keys, is an error."""
    wanted = []
    for mount in spec.settings.mounts:
        outside, inside = mount.split(":")[:2]
        wanted.append(HostMount(outside, inside, read_only=mount.endswith(":ro")))
    if spec.settings.mount_directory:
        make_directory(spec)
        wanted.append(HostMount(spec.directory, WORKSPACE, read_only=False))
    mounts = []
    for outside, inside, read_only in wanted:
        path = Path(outside).expanduser().resolve()
        if not path.exists():
            raise SandboxError(f"Cannot mount {path}: it does not exist on this machine.")
        if any(secret.is_relative_to(path) for secret in (spec.home.dotenv, spec.home.run)):
            raise SandboxError(f"Cannot mount {path}: it holds Perdure's keys. Choose a narrower folder.")
        mounts.append(HostMount(str(path), inside, read_only))
    return mounts
