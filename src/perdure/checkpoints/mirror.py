"""For a sandbox that has no git: a copy of its workspace on the worker's machine, which git can record there."""

import asyncio
import io
import json
import os
import re
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from perdure.backends.files import MAX_FILE_BYTES
from perdure.backends.sandbox import Sandbox
from perdure.checkpoints.git_store import (
    MAX_NEW_BYTES,
    MAX_NEW_FILES,
    NEVER_RECORDED,
    CheckpointError,
    GitStore,
    Snapshot,
    joined,
)
from perdure.core.home import read_json, write_private

_BATCH_BYTES = 16_000_000
_BATCH_FILES = 1000
_LISTING_BYTES = 50_000_000
_PRUNED = " -o ".join(f"-name {name}" for name in (".git", *NEVER_RECORDED))
# Arguments: the workspace, and a folder in it to leave out. Prints the time, then each file's size, ctime and inode.
_LIST = rf"""
cd "$1" || exit
date +%s
find . \( {_PRUNED} -o -path "$2" \) -prune -o \( -type f -o -type l \) -exec stat -c '//%s %Z %i %n' {{}} + |
    head -c {_LISTING_BYTES}
"""
_LINE = re.compile(r"(\d+) (\d+) (\d+) \./(.+)", re.S)
_PACK = 'cd "$1" && xargs -0 tar cf - 2>/dev/null; :'
_LOCKS: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


@dataclass(frozen=True)
class Listed:
    size: int
    stamp: str  # empty if it changed too lately for its time to tell a further change


@dataclass(frozen=True)
class Mirror:
    sandbox: Sandbox
    workspace: str
    state: str
    store: GitStore  # whose workspace is the copy

    @property
    def _copy(self) -> Path:
        return Path(self.store.workspace)

    async def snapshot(self) -> Snapshot:
        async with _LOCKS.setdefault(self._copy, asyncio.Lock()):
            listed = await self._list()
            large = [path for path, file in listed.items() if file.size > MAX_FILE_BYTES]
            await self._update({path: file for path, file in listed.items() if file.size <= MAX_FILE_BYTES})
            return Snapshot((await self.store.snapshot()).tree, large)

    async def _list(self) -> dict[str, Listed]:
        left_out = f"./{os.path.relpath(self.state, self.workspace)}"
        done = await self.sandbox.run(["sh", "-c", _LIST, "sh", self.workspace, left_out])
        now, *lines = os.fsdecode(done.stdout).removesuffix("\n").split("\n//")
        if done.code or not now.isdigit() or (done.stderr and not lines):
            raise CheckpointError(f"The sandbox has no git, and its files cannot be listed: {done.complaint}.")
        if len(done.stdout) >= _LISTING_BYTES:
            raise _too_large("its list of files is too long")
        listed = {}
        for found in filter(None, map(_LINE.fullmatch, lines)):
            is_settled = int(found[2]) < int(now)
            if not {"", ".", ".."} & set(found[4].split("/")):
                listed[found[4]] = Listed(int(found[1]), " ".join(found.groups()[:3]) if is_settled else "")
        return listed

    async def _update(self, listed: dict[str, Listed]) -> None:
        record = self._copy.with_suffix(".json")
        self._copy.mkdir(parents=True, exist_ok=True)
        known: dict[str, str] = await asyncio.to_thread(read_json, record)
        changed = [path for path, file in listed.items() if not file.stamp or known.get(path) != file.stamp]
        await asyncio.to_thread(self._remove, [path for path in known if path not in listed])

        rules = [path for path in changed if os.path.basename(path) == ".gitignore"]
        await self._fetch(rules, listed)
        ignored = await self.store.ignored_now([path for path in changed if path not in known])
        wanted = [path for path in changed if path not in ignored]
        if len(wanted) > MAX_NEW_FILES or sum(listed[path].size for path in wanted) > MAX_NEW_BYTES:
            raise _too_large(f"it has over {MAX_NEW_FILES:,} new files, or {MAX_NEW_BYTES // 10**9} GB of them")
        await self._fetch(wanted, listed)
        stamps = {path: file.stamp for path, file in listed.items() if path not in ignored}
        await asyncio.to_thread(write_private, record, json.dumps(stamps))

    async def _fetch(self, paths: list[str], listed: dict[str, Listed]) -> None:
        batch: list[str] = []
        size = 0
        for number, path in enumerate(paths, 1):
            batch.append(path)
            size += listed[path].size
            if size > _BATCH_BYTES or len(batch) == _BATCH_FILES or number == len(paths):
                names = joined(f"./{each}" for each in batch)
                done = await self.sandbox.run(["sh", "-c", _PACK, "sh", self.workspace], names, 180)
                await asyncio.to_thread(self._unpack, done.stdout, set(batch))
                batch = []
                size = 0

    def _unpack(self, archive: bytes, wanted: set[str]) -> None:
        """The archive comes from the sandbox, so it is trusted for nothing but the content of what was asked for."""
        try:
            with tarfile.open(fileobj=io.BytesIO(archive), mode="r:", ignore_zeros=True) as tar:
                for member in tar:
                    path = member.name.removeprefix("./")
                    if path in wanted and member.issym():
                        self._cleared(path).symlink_to(member.linkname)
                    elif path in wanted and (content := tar.extractfile(member)):
                        target = self._cleared(path)
                        target.write_bytes(content.read(MAX_FILE_BYTES))
                        target.chmod(0o700 if member.mode & 0o100 else 0o600)
        except (tarfile.TarError, KeyError) as error:
            raise CheckpointError(f"The sandbox has no git, and its tar failed: {error}.") from error

    def _cleared(self, path: str) -> Path:
        """A free place in the copy, with only real folders above it."""
        for above in reversed(Path(path).parents[:-1]):
            folder = self._copy / above
            if folder.is_symlink() or folder.is_file():
                folder.unlink()
            folder.mkdir(exist_ok=True)
        target = self._copy / path
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        target.unlink(missing_ok=True)
        return target

    def _remove(self, paths: list[str]) -> None:
        for path in paths:
            self._cleared(path)


def _too_large(cause: str) -> CheckpointError:
    return CheckpointError(f"The workspace is too large for checkpoints: {cause}. Leave folders out with a .gitignore.")
