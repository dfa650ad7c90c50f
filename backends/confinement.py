"""What a confined command may see and change, as arguments for bubblewrap."""

import os
import pwd
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from typing import Literal

from perdure.backends.sandbox import SandboxError, SandboxSpec
from perdure.core.home import Home
from perdure.core.settings.backends import LocalBackend

TEMPORARY = Path("/tmp")
CACHE = TEMPORARY / ".cache"

# In the user's home folder.
_KEY_PLACES = """
    .ssh .gnupg .aws .azure .kube .docker .oci .terraform.d .vault-token .netrc .pgpass .my.cnf .pypirc .npmrc .env
    .git-credentials .config/git/credentials .config/gh .config/glab-cli .config/gcloud .config/op .config/rclone
    .config/sops .cargo/credentials .cargo/credentials.toml .gem/credentials .cache/huggingface/token
    .cache/huggingface/stored_tokens .modal.toml .password-store .local/share/keyrings .local/share/kwalletd .pki
    .mozilla .thunderbird .config/google-chrome .config/chromium .config/BraveSoftware .Xauthority
    .bash_history .zsh_history .perdure .hermes .openclaw .claude .claude.json .codex .gemini
""".split()  # noqa: SIM905
# /run has the sockets of Docker, systemd and the key agents, and a socket needs no right to write.
_SYSTEM_PLACES = ("/run", "/etc/shadow*", "/etc/gshadow*", "/etc/ssh/ssh_host_*_key", "/etc/ssl/private")
_NEEDED_FROM_RUN = ("/etc/resolv.conf", "/run/current-system", "/run/opengl-driver")
_GRAPHICS_CARDS = ("/dev/nvidia*", "/dev/dri", "/dev/kfd")
# No checkpoint holds them, and few programs run without them, so a sealed copy reads the workspace's own.
_DEPENDENCIES = (".venv", "node_modules")
_SOCKET = re.compile(r"(?m)^(?:\S+ +){7}(/.*)$")

Access = Literal["write", "read", "none"]


@dataclass(frozen=True)
class Mount:
    access: Access
    source: Path | None = None  # if not what is at its own path


Mounts = dict[Path, Mount]


def arguments(spec: SandboxSpec, state: Path, temporary: Path, cache: Path, empty_file: Path) -> list[str]:
    """They are made anew for each command, since folders and keys come and go."""
    mounts = _mounts(spec, state, temporary, cache)
    found = ["--ro-bind", "/", "/"]
    sealed = []
    for path in sorted(mounts):
        mount = mounts[path]
        if mount.access == "write":
            found += ["--bind", str(mount.source or path), str(path)]
        elif mount.access == "read":
            found += ["--ro-bind", str(path), str(path)]
        elif path.is_dir():
            found += ["--tmpfs", str(path)]
            sealed += ["--remount-ro", str(path)]  # last, since other mounts may lie in it
        else:
            found += ["--ro-bind", str(empty_file), str(path)]
    # Even with no capabilities, root may write to the kernel's settings, and one of those names a program to run.
    found += ["--dev", "/dev", "--bind" if os.geteuid() else "--ro-bind", "/proc", "/proc"]
    for card in _matching(_GRAPHICS_CARDS):
        found += ["--dev-bind", card, card]
    return found + sealed


def described(settings: LocalBackend) -> str:
    """For the model."""
    folders = ", ".join(["the workspace", *settings.writable]) + " and a private /tmp"
    missing = "the user's keys, other processes or sudo"
    if not settings.network:
        missing = f"the network, {missing}"
    text = f"Commands and file tools are confined: they write only to {folders}. They cannot reach {missing}."
    if settings.outside == "never":
        return text
    return f"{text} Install packages in the workspace. If a command truly needs more, give the terminal `outside`."


def named_folders(spec: SandboxSpec) -> list[Path]:
    """Those that the user has made writable, beside the workspace."""
    return list(_existing(spec.settings.writable))


def hides(spec: SandboxSpec, path: str) -> bool:
    """Whether a confined command would find nothing of the user's at an absolute path."""
    nowhere = Path(os.devnull)
    return not _is_visible(Path(os.path.realpath(path)), _mounts(spec, nowhere, nowhere, nowhere))


def _mounts(spec: SandboxSpec, state: Path, temporary: Path, cache: Path) -> Mounts:
    mounts: Mounts = {TEMPORARY: Mount("write", temporary), CACHE: Mount("write", cache)}
    mounts |= dict.fromkeys(_existing(spec.settings.readable), Mount("read"))
    mounts |= dict.fromkeys(_existing([*spec.settings.writable, state]), Mount("write"))
    if spec.settings.sealed_copy:
        mounts[Path(spec.directory)] = Mount("write", Path(spec.settings.sealed_copy))
    else:
        mounts |= dict.fromkeys(_existing([spec.directory]), Mount("write"))
    if spec.home.path in mounts:
        raise SandboxError(f"A confined command cannot be given {spec.home.path}: it holds Perdure's keys.")
    if spec.settings.sealed_copy:
        mounts |= _within_copy(spec)

    for path in sorted(_existing([*_private_places(spec.home, spec.settings), *spec.private])):
        if path not in mounts and _is_visible(path, mounts):
            _hide(path, mounts)
    for path in _existing(_sockets()):
        if mounts.get(_nearest_mount(path, mounts), Mount("read")).access == "read":
            _hide(_outermost_closed(path), mounts)
    for path in _existing(_NEEDED_FROM_RUN):
        if not _is_visible(path, mounts):
            mounts[path] = Mount("read")
    return mounts


def _within_copy(spec: SandboxSpec) -> Mounts:
    """Perdure's home is a mount of its own there, so that no command can put a link in its place."""
    workspace = Path(spec.directory)
    hidden = private_in(spec.home, spec.settings)
    shared = [workspace / name for name in _DEPENDENCIES]
    mounts = {path: Mount("read") for path in shared if path.is_dir() and not path.is_symlink() and path not in hidden}
    if spec.home.path.is_relative_to(workspace):
        mounts[spec.home.path] = Mount("none")
    return mounts


def private_in(home: Home, settings: LocalBackend) -> list[Path]:
    """The places that are hidden from a confined command."""
    return list(_existing(_private_places(home, settings)))


def _private_places(home: Home, settings: LocalBackend) -> Iterator[str | Path]:
    yield from (home.path, home.dotenv, home.sockets)
    yield from settings.hidden
    yield from _matching(_SYSTEM_PLACES)
    for folder in _home_folders():
        yield from (f"{folder}/{place}" for place in _KEY_PLACES)


def _home_folders() -> set[str]:
    try:
        return {os.path.expanduser("~"), pwd.getpwuid(os.getuid()).pw_dir}
    except KeyError:  # a container may run under a number that has no account
        return {os.path.expanduser("~")}


def _sockets() -> set[str]:
    return set(_SOCKET.findall(os.fsdecode(Path("/proc/net/unix").read_bytes())))


def _outermost_closed(path: Path) -> Path:
    """The path, or a folder above it that only another user may enter. Root sees into that, and bubblewrap does not."""
    for folder in reversed(path.parents):
        with suppress(OSError):
            found = folder.stat()
            if os.geteuid() == 0 and found.st_uid != 0 and not found.st_mode & stat.S_IXOTH:
                return folder
    return path


def _hide(path: Path, mounts: Mounts) -> None:
    """A command could move a hidden place away by renaming a folder above it, unless that folder is a mount too."""
    above = _nearest_mount(path, mounts)
    if above in mounts and mounts[above].access == "write":
        between = [folder for folder in path.parents if folder.is_relative_to(above)]
        mounts.update(dict.fromkeys(between, Mount("write")))
    mounts[path] = Mount("none")


def _is_visible(path: Path, mounts: Mounts) -> bool:
    mount = mounts.get(_nearest_mount(path, mounts))
    return not mount or (mount.access != "none" and not mount.source)


def _nearest_mount(path: Path, mounts: Mounts) -> Path:
    return next((folder for folder in (path, *path.parents) if folder in mounts), Path("/"))


def _matching(patterns: tuple[str, ...]) -> list[str]:
    return [path for pattern in patterns for path in glob(pattern)]


def _existing(paths: Iterable[str | Path]) -> Iterator[Path]:
    """Where each really is, since a mount cannot be put on a link."""
    for path in map(os.path.expanduser, paths):
        if os.path.exists(path):
            yield Path(os.path.realpath(path))
