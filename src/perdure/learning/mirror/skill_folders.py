"""Keeps a folder of the home's `skills` in step with its skill: an edit is taken in first, and then it is written."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from perdure.core.errors import UsageError
from perdure.core.ids import DEFAULT_OWNER
from perdure.core.mirror_state import Seen
from perdure.core.skills import format
from perdure.core.skills.format import MAIN_FILE, Skill
from perdure.learning.mirror import disk, notices, skill_edits
from perdure.learning.mirror.disk import BusyError, Listing
from perdure.learning.mirror.skill_edits import Edits, Folder
from perdure.learning.skills import library
from perdure.runtime.process import Runtime
from perdure.schemas.skills import SkillEvidence
from perdure.store import changes as log
from perdure.store import mirror, skills
from perdure.store.database import Query, Transaction
from perdure.store.mirror import MirroredSkill
from perdure.store.skill_records import VersionRecord


def revision_of(head: MirroredSkill | None) -> str:
    """Empty for a skill that has no folder."""
    if not head or not head.is_usable:
        return ""
    return skill_edits.revision_of(head.version, head.digest)


@dataclass(frozen=True)
class _Stored:
    head: MirroredSkill | None
    versions: Sequence[VersionRecord] = ()

    @property
    def latest(self) -> VersionRecord | None:
        """The version that is in use, or was when the skill was put away."""
        return next((each for each in self.versions if self.head and each.version == self.head.version), None)

    @property
    def current(self) -> VersionRecord | None:
        return self.latest if revision_of(self.head) else None


@dataclass(frozen=True)
class SkillSync:
    runtime: Runtime
    name: str
    listing: Listing

    @property
    def _path(self) -> str:
        return f"skills/{self.listing.path.name}"

    async def run(self) -> Seen:
        stamp = self.listing.lasting_stamp
        stored = await self._stored(self.runtime.db)
        try:
            folder = await asyncio.to_thread(skill_edits.read, self.listing)
            self._refuse_links(folder, stored)
            edits = await asyncio.to_thread(skill_edits.find, self.name, folder, stored.versions, stored.current)
        except UsageError:
            await self.listing.settle(disk.QUIET_SECONDS_IF_INCOMPLETE)
            raise

        if self.listing.entries and not folder.revision:
            await self.listing.settle(disk.QUIET_SECONDS_IF_INCOMPLETE)
        else:
            await self.listing.settle(disk.QUIET_SECONDS if edits.paths else 0)
        if edits.paths:
            async with self.runtime.db.transaction() as tx:
                await self._take_in(tx, folder, edits, stored)
            stored = await self._stored(self.runtime.db)
        if stored.current and folder.text.strip() and not edits.skill:
            reason = f"{MAIN_FILE} ended early and without its last line, so it was taken as half-saved and put back."
            async with self.runtime.db.transaction() as tx:
                await notices.log(tx, notices.REWRITTEN, self._path, reason)

        if await self._write(folder, edits, stored):
            stamp = ""
        return Seen(stamp=stamp, revision=revision_of(stored.head))

    async def _stored(self, db: Query) -> _Stored:
        for head in await mirror.skills(db, DEFAULT_OWNER, self.name):
            return _Stored(head, await skills.versions(db, head.id))
        return _Stored(None)

    def _refuse_links(self, folder: Folder, stored: _Stored) -> None:
        """Nothing is read or written through one. Those that stand in no file's way are left alone."""
        needed = [folder.main, *(stored.current.files if stored.current else ())]
        for link in folder.links:
            if any(f"{path}/".startswith(f"{link}/") for path in needed):
                raise UsageError(f"{link} is a link or a device. Put the file itself there, or remove it.")

    async def _take_in(self, tx: Transaction, folder: Folder, edits: Edits, stored: _Stored) -> None:
        await log.lock(tx, DEFAULT_OWNER)
        if (await self._stored(tx)).head != stored.head:
            raise BusyError
        before = stored.current or edits.base
        present = Skill(self.name, "", "")
        if before:
            present = await library.with_files(tx, before, self.name)
        skill = skill_edits.merged(folder, edits, present)
        await asyncio.to_thread(self._refuse_keys, skill, present)

        by = await notices.author_of(tx, self._moments(folder, edits))
        evidence = [SkillEvidence(source=f"{self._path}@{folder.revision}")]
        change = await library.save(tx, by, skill, f"Edited in {self._path}.", evidence)
        if not change:  # it is an archived skill's last version, which the user has put back
            row = await library.find(tx, by.owner, self.name)
            await library.set_state(tx, by, row, "skill restored", f"Its folder is back in {self._path}.")
        if by.held:
            return
        if change and stored.current and stored.current.evidence != evidence:
            if paths := skill_edits.changed_on_both_sides(self.name, edits, stored.current):
                theirs = stored.current.version
                yours = change.edits[0].after["version"]
                reason = (
                    f"Version {theirs} changed {paths[0]} while you did. Yours is in use as version {yours}. "
                    f"`perdure skills diff {self.name} {theirs} {yours}` shows what it replaced."
                )
                await notices.log(tx, notices.CONFLICT, self._path, reason)
        elif edits.base and not stored.current:
            reason = "The skill was put away while you changed it. It is in use again, with your edit."
            await notices.log(tx, notices.CONFLICT, self._path, reason)

    def _refuse_keys(self, skill: Skill, present: Skill) -> None:
        """Only new lines count: a published skill may well show an example key."""
        old = {MAIN_FILE: format.render(present).encode(), **present.files}
        for path, content in {MAIN_FILE: format.render(skill).encode(), **skill.files}.items():
            known = set(old.get(path, b"").splitlines())
            fresh = b"\n".join(line for line in content.splitlines() if line not in known)
            if self.runtime.secrets.occur_in(fresh.decode(errors="replace")):
                raise UsageError(
                    f"{path} holds a key or a password, and skills are sent to the model. Put it in the home's .env."
                )

    def _moments(self, folder: Folder, edits: Edits) -> list[datetime]:
        root = self.listing.path
        moments = disk.moved_at(root, root.parent)
        for path in edits.paths:
            status = self.listing.entries.get(folder.main if path == MAIN_FILE else path)
            above = [each for each in (root / path).parents if each.is_relative_to(root) and each.exists()]
            # A file that is gone has left its mark on the nearest folder.
            moments += [disk.changed_at(status or above[0].lstat()), *disk.moved_at(*above)]
        return moments

    async def _write(self, folder: Folder, edits: Edits, stored: _Stored) -> bool:
        """Whether anything had to change."""
        wanted = {}
        hashes = {path: skill_edits.hash_of(content) for path, content in folder.files.items()}
        kept = {}
        if current := stored.current:
            kept = {path: each for path, each in current.files.items() if not disk.is_litter(path)}
            due = {path: each for path, each in kept.items() if hashes.get(path) != each}
            if due:
                wanted = await skills.files(self.runtime.db, DEFAULT_OWNER, due)
            text = skill_edits.written(current, self.name)
            if edits.skill and skill_edits.says(edits.skill, current):  # it keeps the user's layout and comments
                text = format.with_revision(folder.text, revision_of(stored.head))
            if text != folder.text:
                wanted[folder.main] = text.encode()  # the last to be written, since it names the version

        # Only what some version holds is ever removed.
        spare = [
            path
            for path in hashes.keys() - kept.keys()
            if any(version.files.get(path) == hashes[path] for version in stored.versions)
        ]
        if not current and edits.skill:
            spare.insert(0, folder.main)
        elif not current and not folder.text:
            spare = []  # a new skill in the making
        if wanted or spare:
            await asyncio.to_thread(self._put, wanted, spare)
        return bool(wanted or spare)

    def _put(self, wanted: dict[str, bytes], spare: list[str]) -> None:
        root = self.listing.path
        for path in spare:
            disk.remove(root / path, self.listing.entries[path])
        for path in spare:
            for above in (root / path).parents:
                if above.is_relative_to(root):
                    with suppress(OSError):
                        os.rmdir(above)  # only if it is empty
        for path, content in wanted.items():
            disk.replace(root / path, content, self.listing.entries.get(path))
