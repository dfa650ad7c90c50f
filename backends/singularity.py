"""One Apptainer or Singularity instance for a session. Its workspace and overlay are kept in the home."""

import asyncio
import fcntl
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from perdure.backends.local import in_thread, instance_of, run_on_host
from perdure.backends.mounts import WORKSPACE, Container, host_mounts
from perdure.backends.sandbox import Completed, SandboxError, SandboxHandle, SandboxUnavailableError
from perdure.core.ids import token

_STATE = "/.perdure"
# Clusters set these to keep large files out of small home folders.
_PASSED = [f"{name}_{part}" for name in ("APPTAINER", "SINGULARITY") for part in ("CACHEDIR", "TMPDIR", "CONFIGDIR")]
_START_SECONDS = 1800  # the first start may convert an image


class SingularitySandbox(Container):
    @property
    def _folder(self) -> Path:
        return self.spec.home.folder("sandboxes") / self.spec.name

    async def start(self) -> SandboxHandle:
        if not self._folder.is_dir() and await self._running():
            await self.hibernate()  # its folders were deleted under it
        instance = instance_of(self._folder)
        if not await self._running():
            with (self._folder / "start.lock").open("w") as lock:
                await in_thread(fcntl.flock, lock, fcntl.LOCK_EX)
                if not await self._running():
                    await self._launch()
        return SandboxHandle(instance, WORKSPACE, _STATE)

    async def run(self, argv: list[str], stdin: bytes = b"", timeout: float = 60) -> Completed:
        # Without --no-eval the arguments would pass through a shell once more.
        options = ["--cleanenv", "--no-eval", "--pwd", "/"]
        done = await self._call("exec", *options, f"instance://{self._name}", *argv, stdin=stdin, timeout=timeout)
        if done.code and b"FATAL" in done.stderr and not await self._running():
            raise SandboxUnavailableError("The container stopped.")
        return done

    async def hibernate(self) -> None:
        done = await self._call("instance", "stop", "--timeout", "2", self._name, timeout=120)
        if done.code and await self._running():
            raise SandboxError(f"The instance {self._name} did not stop: {done.complaint}")

    async def destroy(self) -> None:
        # Moved aside in one step, so that nothing starts in a half-deleted folder.
        with suppress(FileNotFoundError):
            self._folder.rename(f"{self._folder}.removed-{token()}")
        await self.hibernate()
        for remains in self._folder.parent.glob(f"{self._folder.name}.removed-*"):
            # An overlay, or a package cache, leaves folders that even their owner may not enter.
            await run_on_host(["chmod", "-R", "u+rwX", str(remains)], timeout=500)
            await asyncio.to_thread(shutil.rmtree, remains)

    async def _launch(self) -> None:
        settings = self.spec.settings
        folder = self._folder
        for name in ("state", "workspace", "scratch"):
            (folder / name).mkdir(exist_ok=True)
        options = ["--containall", "--workdir", str(folder / "scratch")]
        options += [f"--bind={bind}" for bind in self._binds()]
        if settings.overlay_mb:
            options += ["--overlay", str(await self._overlay())]
        if settings.nv:
            options.append("--nv")
        if settings.userns:
            options.append("--userns")
        if not settings.network:
            options += ["--net", "--network=none"]
        image = settings.image
        if "://" not in image:
            image = str(self.spec.home.locate(image))
        await self._require("instance", "start", *options, image, self._name)

    def _binds(self) -> list[str]:
        binds = []
        for mount in host_mounts(self.spec):
            mode = "ro" if mount.read_only else "rw"
            binds.append(f"{mount.outside}:{mount.inside}:{mode}")
        binds.append(f"{self._folder}/state:{_STATE}")
        if not self.spec.settings.mount_directory:
            binds.append(f"{self._folder}/workspace:{WORKSPACE}")
        return binds

    async def _overlay(self) -> Path:
        """The writable layer over the image, made on first use."""
        settings = self.spec.settings
        if settings.userns:  # where an image cannot be mounted without fuse2fs
            folder = self._folder / "overlay"
            folder.mkdir(exist_ok=True)
            return folder
        image = self._folder / "overlay.img"
        if not image.exists():
            staged = self._folder / "overlay.new"
            staged.unlink(missing_ok=True)
            await self._require("overlay", "create", "--sparse", "--size", str(settings.overlay_mb), str(staged))
            staged.rename(image)
        return image

    async def _running(self) -> bool:
        listed = await self._require("instance", "list", "--json", self._name)
        return bool(json.loads(listed)["instances"])

    async def _require(self, *arguments: str) -> bytes:
        done = await self._call(*arguments, timeout=_START_SECONDS)
        if done.code:
            raise SandboxError(f"`{' '.join(arguments[:2])}` failed in {self.spec.settings.kind}: {done.complaint}")
        return done.stdout

    async def _call(self, *arguments: str, stdin: bytes = b"", timeout: float) -> Completed:
        program = self._program()
        passed = [f"{name}={value}" for name in _PASSED if (value := self.spec.secrets.get(name))]
        # Installed from conda-forge, it has its FUSE programs beside it.
        passed.append(f"PATH={os.path.dirname(program)}:{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
        return await run_on_host(["env", *passed, program, "--quiet", *arguments], stdin, timeout)

    def _program(self) -> str:
        names = ["apptainer", "singularity"]
        if self.spec.settings.program:
            names = [os.path.expanduser(self.spec.settings.program)]
        for name in names:
            if path := shutil.which(name):
                return path
        raise SandboxError(
            f"{names[0]} is not installed. Install it, or set `program` in [backends.{self.spec.backend}]."
        )
