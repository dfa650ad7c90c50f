"""Commands on the worker's own machine, under bubblewrap.

The command runner itself runs inside, so nothing that a command can write is ever read with more rights than it has.
"""

import asyncio
import os
import shutil
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from perdure.backends import confinement
from perdure.backends.local import LocalSandbox, in_thread, run_on_host
from perdure.backends.namespaces import Namespaces
from perdure.backends.sandbox import Completed, Sandbox, SandboxError, SandboxHandle
from perdure.core.errors import PerdureError
from perdure.core.home import SCRATCH

# Package managers keep their downloads here, since their usual folders are read-only.
_VARIABLES = {
    "TMPDIR": str(confinement.TEMPORARY),
    "XDG_CACHE_HOME": str(confinement.CACHE),
    "npm_config_cache": str(confinement.CACHE / "npm"),
}
_LEADS_OUTSIDE = ("SSH_AUTH_SOCK", "DISPLAY", "XDG_RUNTIME_DIR")


class ConfinedSandbox(LocalSandbox):
    confined = True

    @property
    def machine(self) -> Hashable:
        return self.spec.name

    @property
    def outside(self) -> Sandbox:
        return LocalSandbox(replace(self.spec, name=f"{self.spec.name}-outside"))

    @property
    def _scratch(self) -> Path:
        return self.spec.home.folder(f"{SCRATCH}/{self.spec.name}")

    async def start(self) -> SandboxHandle:
        await in_thread(self._namespaces)
        return await super().start()

    async def run(self, argv: list[str], stdin: bytes = b"", timeout: float = 60) -> Completed:
        return await run_on_host([*await in_thread(self._confining), *argv], stdin, timeout)

    def environment(self, callers: dict[str, str]) -> dict[str, str]:
        return {name: value for name, value in callers.items() if name not in _LEADS_OUTSIDE} | _VARIABLES

    async def destroy(self) -> None:
        await in_thread(Namespaces(self._scratch, "", self.spec.settings.network).end)
        await asyncio.to_thread(shutil.rmtree, self._scratch, ignore_errors=True)
        await self.outside.destroy()
        await super().destroy()

    def _namespaces(self) -> Namespaces:
        try:
            return Namespaces(self._scratch, self.spec.bubblewrap(), self.spec.settings.network)
        except PerdureError as error:
            if self.spec.settings.sealed_copy:
                raise SandboxError(f"{error} Nothing ran.") from error
            raise SandboxError(
                f"{error} Nothing ran. To run commands without confinement, the user can run "
                f"`perdure config set backends.{self.spec.backend}.confine false`."
            ) from error

    def _confining(self) -> list[str]:
        """The start of a command line that confines the rest."""
        namespaces = self._namespaces()
        temporary = self.spec.home.folder(f"{SCRATCH}/{self.spec.name}/tmp")
        if self.spec.settings.sealed_copy:
            cache = self.spec.home.folder(f"{SCRATCH}/{self.spec.name}/cache")
        else:
            cache = self.spec.home.folder(f"{SCRATCH}/caches/{self.spec.owner}")
        empty_file = self._scratch / "empty"
        empty_file.touch()
        self._remove_stand_in(temporary)
        mounts = confinement.arguments(self.spec, self._state, temporary, cache, empty_file)
        rights = ("--unshare-user", "--cap-drop", "ALL", "--new-session", "--unsetenv", "TMPDIR")
        return [*namespaces.entry(), namespaces.bubblewrap, *rights, *mounts, "--"]

    def _remove_stand_in(self, temporary: Path) -> None:
        """A workspace in /tmp is mounted on an empty folder in the private one, which must not outlast it."""
        workspace = Path(self.spec.directory)
        if workspace.is_relative_to(confinement.TEMPORARY) and not os.path.exists(workspace):
            with suppress(OSError):
                (temporary / workspace.relative_to(confinement.TEMPORARY)).rmdir()
