"""A workspace as a checkpoint has it, in a folder of its own that can be thrown away."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from perdure.backends.local import run_on_host
from perdure.checkpoints.git_store import Changes, GitStore, folders_of

_REMOVAL_SECONDS = 600
# A command may have taken away the right to enter a folder. Neither program follows a link below it.
_REMOVE = '[ ! -e "$1" ] || { chmod -R u+rwX "$1"; rm -rf "$1"; }'


@dataclass(frozen=True)
class Copy:
    """`folder` holds the files, and beside them a store that borrows the objects of the workspace's own."""

    folder: Path

    @property
    def files(self) -> Path:
        return self.folder / "files"

    @property
    def _store(self) -> GitStore:
        return GitStore(run_on_host, str(self.folder / "store"), str(self.files))

    async def make(self, source: GitStore, tree: str, hidden: Sequence[Path]) -> None:
        """What is at or below a `hidden` place is left out."""
        await self.remove()
        self.files.mkdir(parents=True)
        left_out = {os.path.relpath(place, source.workspace) for place in hidden}
        entries = await source.entries(tree)
        kept = {path: entry for path, entry in entries.items() if not left_out & {path, *folders_of(path)}}
        (self.folder / "start").write_text(await self._store.check_out(source, kept))

    async def changes(self) -> Changes:
        """Since it was made."""
        now = await self._store.snapshot()
        return await self._store.changes((self.folder / "start").read_text(), now.tree)

    async def remove(self) -> None:
        await run_on_host(["sh", "-c", _REMOVE, "sh", str(self.folder)], timeout=_REMOVAL_SECONDS)
