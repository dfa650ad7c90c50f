"""Installs the stack's programs from conda-forge, into a cache that all of a user's homes share."""

import asyncio
import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from perdure.core.errors import PerdureError, UsageError

_LLAMA = "llama.cpp >=9000"
if sys.platform == "linux":
    _LLAMA += " cpu*"
# A folder's name carries the version, since Postgres cannot open the data of another major version.
SETS = {
    "postgres-18": ["postgresql 18.*"],
    "temporal-1": ["temporalio-cli >=1.7,<2"],
    "bubblewrap": ["bubblewrap"],
    "llama": [_LLAMA],
    # For its ggml libraries, whose place and contents are no part of Ollama's interface.
    "ollama-0.24": ["ollama 0.24.* cpu*"],
}


def system_folder() -> Path:
    """For root: Postgres runs under another account, which cannot enter root's home."""
    return Path(os.environ.get("PERDURE_SYSTEM_DIR", "/var/lib/perdure"))


def cache() -> Path:
    """The folder that holds downloaded programs and converted models."""
    if chosen := os.environ.get("PERDURE_CACHE"):
        return Path(chosen).expanduser().resolve()
    if os.geteuid() == 0:
        return system_folder() / "cache"
    from platformdirs.unix import Unix

    return Unix("perdure").user_cache_path  # on macOS too, where existing caches are not in ~/Library


@contextmanager
def locked(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def world_readable() -> Iterator[None]:
    before = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(before)


def program(name: str, executable: str) -> Path:
    """The path of a program, installed on first use."""
    return prefix(name) / "bin" / executable


def prefix(name: str) -> Path:
    """The folder that holds a set of packages, installed on first use."""
    folder = cache() / name
    marker = folder / ".installed"
    if marker.exists():
        return folder
    with world_readable():
        try:
            cache().mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot create {cache()}: {error.strerror}. Set PERDURE_CACHE.") from error
        with locked(cache() / f"{name}.lock"):
            if not marker.exists():  # another process may have installed it meanwhile
                asyncio.run(_install(SETS[name], folder))
                marker.touch()
    return folder


async def _install(specs: list[str], prefix: Path) -> None:
    import rattler

    package = specs[0].split()[0]
    print(f"Downloading {package} from conda-forge into {prefix}. This happens once.", file=sys.stderr)
    try:
        gateway = rattler.Gateway(cache_dir=cache() / "index")
        records = await rattler.solve(["conda-forge"], specs, gateway, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, cache_dir=cache() / "packages", show_progress=sys.stderr.isatty())
    except Exception as error:  # rattler's errors share no root
        raise PerdureError(f"Could not install {package}: {error}. Check the network, then try again.") from error
