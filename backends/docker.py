"""One container for a session, and a volume for its workspace that outlasts the container."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import docker
from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from docker.types import DeviceRequest, Mount
from docker.utils.socket import SocketError, frames_iter

from perdure.backends.local import in_thread
from perdure.backends.mounts import WORKSPACE, Container, host_mounts, make_directory
from perdure.backends.sandbox import (
    IDLE,
    Completed,
    SandboxError,
    SandboxHandle,
    SandboxTimeoutError,
    SandboxUnavailableError,
)

_STATE = "/tmp/.perdure"


@cache
def _client() -> docker.DockerClient:
    return docker.from_env(max_pool_size=64, timeout=120)


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        message = f"Docker refused: {error.explanation}"
        if error.status_code in (404, 409):  # the container went, or is going, between two requests
            raise SandboxUnavailableError(message) from error
        raise SandboxError(message) from error
    except (DockerException, OSError, SocketError) as error:
        if "Permission denied" in str(error):
            raise SandboxUnavailableError("Cannot reach Docker. Add your user to the docker group.") from error
        raise SandboxUnavailableError("Cannot reach Docker. Is it running?") from error


@dataclass(frozen=True)
class _Inspected:
    """What is needed of Docker's description of a container."""

    id: str
    user: str
    is_running: bool
    is_paused: bool
    directory: str  # the folder of the host that is its workspace, if one is


def _inspect(name: str) -> _Inspected:
    found = _client().api.inspect_container(name)
    state = found["State"]
    bound = {mount["Destination"]: mount["Source"] for mount in found["Mounts"] if mount["Type"] == "bind"}
    return _Inspected(found["Id"], found["Config"]["User"], state["Running"], state["Paused"], bound.get(WORKSPACE, ""))


def _pull_if_missing(image: str) -> None:
    with suppress(ImageNotFound):
        _client().images.get(image)
        return
    try:
        _client().images.pull(image)
    except APIError as error:
        raise SandboxError(f"Cannot pull the image {image}: {error.explanation}") from error


class DockerSandbox(Container):
    loses = (
        f"Files in {WORKSPACE} are kept unless it was removed on purpose. Processes, exports and other files are gone."
    )

    async def start(self) -> SandboxHandle:
        return SandboxHandle(await in_thread(self._start), WORKSPACE, _STATE)

    async def run(self, argv: list[str], stdin: bytes = b"", timeout: float = 60) -> Completed:
        return await in_thread(self._run, argv, stdin, timeout)

    async def hibernate(self) -> None:
        def stop() -> None:
            with _errors(), suppress(NotFound):
                _client().api.stop(self._name, timeout=2)

        await in_thread(stop)

    async def destroy(self) -> None:
        def remove() -> None:
            with _errors():
                with suppress(NotFound):
                    _client().api.remove_container(self._name, v=True, force=True)
                with suppress(NotFound):
                    _client().api.remove_volume(self._name)

        await in_thread(remove)

    def _start(self) -> str:
        with _errors():
            api = _client().api
            try:
                found = _inspect(self._name)
            except NotFound:
                found = self._create()
            self._refuse_if_paused(found)
            if self._mounts_another_directory(found):
                api.remove_container(self._name, force=True)
                found = self._create()
            if not found.is_running:
                if self.spec.settings.mount_directory:
                    make_directory(self.spec)
                api.start(self._name)
                if found.user and not self.spec.settings.mount_directory:
                    self._run(["chmod", "1777", WORKSPACE], b"", 60, user="0")  # a new volume is root's
            return found.id

    def _refuse_if_paused(self, found: _Inspected) -> None:
        if found.is_paused:
            raise SandboxUnavailableError(f"The container is paused; `docker unpause {self._name}` lets it go on.")

    def _mounts_another_directory(self, found: _Inspected) -> bool:
        """The session's directory has moved with the home, and a container's mounts cannot change."""
        if found.is_running or not (found.directory and self.spec.settings.mount_directory):
            return False
        return found.directory != os.path.realpath(self.spec.directory)

    def _create(self) -> _Inspected:
        settings = self.spec.settings
        client = _client()
        mounts = [Mount(inside, outside, "bind", read_only) for outside, inside, read_only in host_mounts(self.spec)]
        labels = {"perdure.sandbox": self.spec.name, "perdure.owner": self.spec.owner}
        _pull_if_missing(settings.image)
        user = settings.user or None
        if settings.mount_directory:
            # Without capabilities even root cannot write to the user's directory.
            user = user or f"{os.getuid()}:{os.getgid()}"
        else:
            mounts.append(Mount(WORKSPACE, self._name, labels=labels))
        devices = None
        if settings.gpus:
            devices = [DeviceRequest(count=-1, capabilities=[["gpu"]])]
        try:
            client.containers.create(
                settings.image,
                entrypoint=["sh", "-c", IDLE],
                name=self._name,
                labels=labels,
                mounts=mounts,
                working_dir=WORKSPACE,
                user=user,
                cap_drop=["ALL"],
                cap_add=settings.capabilities,
                security_opt=["no-new-privileges"],
                nano_cpus=int(min(settings.cpus, client.info()["NCPU"]) * 1e9),
                mem_limit=f"{settings.memory_mb}m",
                pids_limit=settings.processes,
                network_mode=None if settings.network else "none",
                device_requests=devices,
                use_config_proxy=False,  # its addresses may hold passwords
            )
        except APIError as error:
            if error.status_code != 409:
                raise
        # A sub-agent may be creating it too, and the name is taken before the container can be found.
        for _ in range(300):
            with suppress(NotFound):
                return _inspect(self._name)
            time.sleep(0.1)
        raise SandboxUnavailableError("Docker is still creating the container.")

    def _run(self, argv: list[str], stdin: bytes, timeout: float, user: str = "") -> Completed:
        if stdin:  # it is counted, since not every connection to Docker can be closed one way
            argv = ["sh", "-c", f'head -c {len(stdin)} | "$@"', "sh", *argv]
        with _errors():
            api = _client().api
            started = api.exec_create(self._name, argv, stdin=bool(stdin), user=user, workdir="/")["Id"]
            with closing(api.exec_start(started, socket=True)) as stream:
                try:
                    stdout, stderr = _exchange(stream, stdin, timeout)
                except SandboxTimeoutError:
                    self._refuse_if_paused(_inspect(self._name))
                    raise
            while (found := api.exec_inspect(started))["Running"]:
                time.sleep(0.01)
            code = found["ExitCode"]
            if code in (None, 126, 137) and not _inspect(self._name).is_running:
                raise SandboxUnavailableError("The container stopped.")
            return Completed(code, stdout, stderr)


def _exchange(stream: Any, stdin: bytes, timeout: float) -> tuple[bytes, bytes]:
    """Send a command's input and read its output. Docker has no timeout, so the connection is cut when time is up."""
    raw = getattr(stream, "_sock", stream)
    expired = threading.Event()

    def send() -> None:
        with suppress(OSError):
            raw.sendall(stdin)

    def cut() -> None:
        expired.set()
        with suppress(OSError):
            raw.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(timeout, cut)
    timer.start()
    if stdin:
        threading.Thread(target=send, daemon=True).start()
    stdout = bytearray()
    stderr = bytearray()
    try:
        for channel, data in frames_iter(stream, tty=False):  # type: ignore[no-untyped-call]
            if channel == 1:
                stdout += data
            else:
                stderr += data
    finally:
        timer.cancel()
        stream._response.close()
    if expired.is_set():
        raise SandboxTimeoutError(f"A command in the container did not finish within {timeout:g} s.")
    return bytes(stdout), bytes(stderr)
