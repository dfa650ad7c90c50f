"""Keeps USER.md and MEMORY.md in step with the facts: an edit is taken in first, and then the file is written anew."""

import asyncio
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from perdure.core import mirror_state
from perdure.core.errors import LimitError, UsageError
from perdure.core.home import Home, write_private
from perdure.core.ids import DEFAULT_OWNER, token
from perdure.core.mirror_state import Seen
from perdure.core.text import decode, read_text
from perdure.learning import changes, memory
from perdure.learning.changes import Author, edit
from perdure.learning.mirror import disk, memory_edits, memory_format, notices
from perdure.learning.mirror.disk import Listing
from perdure.learning.mirror.memory_edits import Edits, Written
from perdure.learning.mirror.memory_format import Document, Line, MemoryFile
from perdure.runtime.process import Runtime
from perdure.store import changes as log
from perdure.store import comparisons, facts, mirror
from perdure.store.database import Query, Transaction
from perdure.store.mirror import MirroredFact

_MOST_WRITTEN = 5000
_MOST_NUMBERS = 10
_RETIRING = "To retire a fact, remove its line from the file as it is now."


@dataclass(frozen=True)
class MemorySync:
    runtime: Runtime
    file: MemoryFile
    listing: Listing

    async def run(self, seen: Seen, known: Sequence[MirroredFact]) -> Seen:
        stamp = self.listing.lasting_stamp
        revision = memory_format.revision_of(self.file, self.file.shown(known))
        if (seen.stamp, seen.revision) == (self.listing.stamp, revision):
            return seen
        path = self.listing.path
        if path.exists() and not path.is_file():
            raise UsageError("It is not a file. Move it away.")

        text = ""
        was_set_aside = False
        if path.exists():
            try:
                text = await asyncio.to_thread(read_text, path, memory_format.MAX_BYTES)
                if _digest(text) != seen.digest and await self._take_in(text, known, seen):
                    known = await mirror.facts(self.runtime.db, DEFAULT_OWNER)
            except UsageError as error:
                await self._set_aside(error)
                was_set_aside = True
        elif path.is_symlink():
            raise UsageError("It is a link that leads nowhere. Mend or remove it.")

        shown = self.file.shown(known)
        revision = memory_format.revision_of(self.file, shown)
        wanted = await asyncio.to_thread(memory_format.render, self.file, shown)
        if wanted != text and not was_set_aside:
            await self.listing.settle(0)
        # The revision is on record before any file names it.
        await mirror.add_revision(self.runtime.db, revision, [fact.id for fact in shown])
        if wanted == text and not was_set_aside:
            return Seen(stamp=stamp, revision=revision, digest=_digest(wanted))
        was = self.listing.entries.get(".") or self.listing.entries.get("")
        await asyncio.to_thread(disk.replace, path.resolve(), wanted.encode(), was)
        return Seen(revision=revision, digest=_digest(wanted))

    async def _take_in(self, text: str, known: Sequence[MirroredFact], seen: Seen) -> bool:
        """Whether there was anything to do."""
        document = await asyncio.to_thread(memory_format.parse, self.file, text)
        if self.listing.path.is_symlink() and not document.revision:
            raise UsageError("It is a link to a file that Perdure did not write, or that has lost its last line.")
        await asyncio.to_thread(memory_format.check, text, document)
        current = memory_format.revision_of(self.file, self.file.shown(known))
        is_old_copy = bool(seen.revision) and document.revision not in ("", seen.revision, current)
        edits = await self._edits(self.runtime.db, document, known)
        if not (edits or document.has_remarks or is_old_copy):
            await self.listing.settle(0 if document.revision else disk.QUIET_SECONDS_IF_INCOMPLETE)
            return False
        if len(edits.written) > _MOST_WRITTEN:
            raise LimitError(f"One edit may bring {_MOST_WRITTEN:,} new lines.")

        await self.listing.settle(disk.QUIET_SECONDS if document.revision else disk.QUIET_SECONDS_IF_INCOMPLETE)
        async with self.runtime.db.transaction() as tx:
            await log.lock(tx, DEFAULT_OWNER)
            edits = await self._edits(tx, document, await mirror.facts(tx, DEFAULT_OWNER))
            await self._apply(tx, document, edits)
            if document.has_remarks:
                await self._tell(tx, notices.REWRITTEN, "Headings and comments of your own are not kept; facts are.")
            if is_old_copy and not edits:
                await self._tell(tx, notices.REWRITTEN, f"It was an older copy, which changes nothing. {_RETIRING}")
        return True

    async def _edits(self, db: Query, document: Document, known: Sequence[MirroredFact]) -> Edits:
        base = await mirror.facts_in(db, document.revision)
        return await asyncio.to_thread(memory_edits.find, self.file, document, base, known)

    async def _apply(self, tx: Transaction, document: Document, edits: Edits) -> None:
        moments = [*map(disk.changed_at, self.listing.entries.values()), *disk.moved_at(self.listing.path.parent)]
        by = await notices.author_of(tx, moments)
        source = memory_edits.source_of(self.file, document)
        if not document.revision:
            source += token()

        erased = await mirror.erased_among(tx, [each.line.text for each in edits.written])
        forgotten = edits.forgotten + [each.line for each in edits.written if each.line.text in erased]
        secret = [each.line for each in edits.written if self.runtime.secrets.occur_in(_whole(each.line))]
        written = [each for each in edits.written if each.line not in forgotten and each.line not in secret]
        for each in written:
            await _keep(tx, by, each, source)
        for moved in edits.moved:
            row = await facts.get(tx, by.owner, moved.fact.id)
            section = moved.line.section
            if not self.runtime.secrets.occur_in(section.project):
                change = edit(row, kind=section.kind, project=section.project)
                await changes.make(tx, by, "fact moved", row.text, f"Its line was moved in {self.file.path}.", change)
        for fact in edits.retired:
            row = await facts.get(tx, by.owner, fact.id)
            if not (by.held and await changes.waiting_for(tx, by.owner, "facts", row.id)):
                reason = f"Its line was removed from {self.file.path}."
                await changes.make(tx, by, "fact retired", row.text, reason, edit(row, state="inactive"))

        for conflict in [*edits.conflicts, *(each.conflict for each in written if each.conflict)]:
            await self._tell(tx, notices.CONFLICT, conflict)
        if secret:
            reason = "That holds a key or a password, and memory is sent to the model. Put it in the home's .env."
            await self._tell(tx, notices.NOT_READ, f"{_numbered(secret)} left out. {reason}")
        if forgotten:
            reason = "You had that forgotten, and only `perdure memory add` brings it back."
            await self._tell(tx, notices.NOT_READ, f"{_numbered(forgotten)} left out. {reason}")
        if edits.missing:
            cause = "names a revision that is not known here" if document.revision else "is missing"
            reason = f"Its last line {cause}, so the facts that it lacked ({edits.missing:,}) are back. {_RETIRING}"
            await self._tell(tx, notices.REWRITTEN, reason)

    async def _set_aside(self, error: UsageError) -> None:
        """So that the mirror goes on, and the user's text is still there."""
        await self.listing.settle(disk.QUIET_SECONDS_IF_INCOMPLETE)
        path = self.listing.path
        names = (path.with_name(f"{path.name}.unread-{number}") for number in count(1))
        aside = next(name for name in names if not (name.exists() or name.is_symlink()))
        async with self.runtime.db.transaction() as tx:
            await self._tell(tx, notices.NOT_READ, f"{error} Nothing was changed, and your file is now {aside.name}.")
            path.rename(aside)

    async def _tell(self, tx: Transaction, action: str, reason: str) -> None:
        await notices.log(tx, action, self.file.path, reason)


async def _keep(tx: Transaction, by: Author, written: Written, source: str) -> None:
    line = written.line
    older = []
    topic = ""
    project = line.section.project
    if written.replaces:
        older.append(await facts.get(tx, by.owner, written.replaces.id))
        topic = older[0].topic
        if line.section.holds(written.replaces):
            project = older[0].project
    claim = memory.Claim(line.text, line.section.kind, source, 1.0, project=project, topic=topic)
    fact, _ = await memory.keep(tx, by, claim, older)
    await comparisons.queue_fact(tx, fact)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _whole(line: Line) -> str:
    return f"{line.section.project} {line.text}"


def _numbered(lines: Sequence[Line]) -> str:
    numbers = sorted(line.numbers[0] for line in lines)
    if len(numbers) == 1:
        return f"Line {numbers[0]} was"
    more = " and more" if len(numbers) > _MOST_NUMBERS else ""
    return f"Lines {', '.join(map(str, numbers[:_MOST_NUMBERS]))}{more} were"


def scrub(home: Home, erased: Sequence[MirroredFact]) -> None:
    """Remove erased facts from what writing the files anew has not reached, as when the mirror is switched off."""
    for file in memory_format.FILES:
        path = home.path / file.path
        if path.is_file():
            disk.discard_staged(path.resolve().parent)
            text = decode(path.read_bytes())
            if (rest := memory_format.without(file, text, erased)) != text:
                write_private(path, rest)
    for path in mirror_state.set_aside(home):
        if path.is_file() and not path.is_symlink():
            _scrub_unreadable(path, erased)


def _scrub_unreadable(path: Path, erased: Sequence[MirroredFact]) -> None:
    """Its encoding is unknown, and its lines may be wrapped."""
    data = path.read_bytes()
    rest = data
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "cp1252"):
        gap = b"(?:%s)+" % b"|".join(re.escape(space.encode(encoding)) for space in " \t\r\n")
        for fact in erased:
            words = (re.escape(word.encode(encoding, "replace")) for word in fact.text.split())
            rest = re.sub(gap.join(words), b"", rest)
    if rest != data:
        write_private(path, rest)
