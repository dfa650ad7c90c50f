"""Outside programs that tests need."""

import asyncio
import os
import shutil
import socket

import pytest

from perdure.infra import programs


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or missing(f"{name} is not installed")


def from_conda_forge(package, version=""):
    prefix = programs.cache() / f"test-{package}{version}"
    with programs.world_readable():
        programs.cache().mkdir(parents=True, exist_ok=True)
    with programs.locked(prefix.with_name(f"{prefix.name}.lock")):
        if not (prefix / ".installed").exists():
            asyncio.run(programs._install([f"{package} {version}.*" if version else package], prefix))
            (prefix / ".installed").touch()
    return str(prefix / "bin" / package)


def is_listening(port, address="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0
