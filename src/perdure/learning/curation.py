"""The curator's rules: from the library as it stands to a list of moves. Nothing here reads or writes."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import chain, combinations
from typing import Literal, NamedTuple

from perdure.core.settings.learning import LearningSettings
from perdure.learning import wording
from perdure.learning.skills import examples, library
from perdure.store.facts import FactRecord
from perdure.store.skill_records import (
    MissedRequest,
    SkillRecord,
)

DUPLICATE = 0.8
SIMILAR = 0.4  # from here on, the curator's model is asked
_PIN_USES = 10
_PIN_RATE = 0.9
_FADE_BELOW = 0.85  # a fact that was confirmed even once is above this


@dataclass(frozen=True)
class SkillMove:
    action: Literal["skill merged", "skill archived", "skill marked stale", "skill changed", "skill pinned"]
    row: SkillRecord
    reason: str
    into: SkillRecord | None = None
    phrases: tuple[str, ...] = ()

    @property
    def subject(self) -> str:
        return self.row.name


@dataclass(frozen=True)
class FactMove:
    action: Literal["fact merged", "fact faded"]
    row: FactRecord
    reason: str
    into: FactRecord | None = None

    @property
    def subject(self) -> str:
        return self.row.text


Move = SkillMove | FactMove


class Pair(NamedTuple):
    kept: SkillRecord
    other: SkillRecord
    likeness: float


@dataclass(frozen=True)
class LibrarySnapshot:
    skills: Sequence[SkillRecord]
    facts: Sequence[FactRecord] = ()
    days: Sequence[date] = ()  # on which Perdure was used
    in_jobs: Set[str] = frozenset()
    missed: Sequence[MissedRequest] = ()  # requests that a skill met without being recalled for them
    refused: Set[tuple[str, str]] = frozenset()
    confirmed: Set[frozenset[int]] = field(default_factory=frozenset)  # pairs that a model took for duplicates

    @property
    def open_skills(self) -> list[SkillRecord]:
        own = (row for row in self.skills if row.origin == "agent" and row.state in library.USABLE)
        return [row for row in own if not row.pinned and row.name not in self.in_jobs]

    def idle_days(self, since: datetime) -> int:
        return sum(day > since.date() for day in self.days)


def plan(snapshot: LibrarySnapshot, settings: LearningSettings) -> list[Move]:
    """At most one move for each skill or fact, and no more in all than the settings allow."""
    moves: list[Move] = []
    touched = set[tuple[type, int]]()
    for move in chain(_skill_merges(snapshot), _skill_care(snapshot, settings), _fact_care(snapshot, settings)):
        rows = {(type(row), row.id) for row in (move.row, move.into) if row}
        if not rows & touched and (move.action, move.subject) not in snapshot.refused:
            touched |= rows
            moves.append(move)
    return moves[: settings.curator_changes]


def pairs(snapshot: LibrarySnapshot) -> Iterator[Pair]:
    """Skills that could be merged, the one to keep first, with how alike they are."""
    ranked = sorted(snapshot.open_skills, key=lambda row: (-row.successes, row.id))
    described = [(row, {*wording.stems(row.description)}, {*wording.stems(row.body)}) for row in ranked]
    for (kept, *own), (other, *theirs) in combinations(described, 2):
        alike = sum(len(a & b) / (max(len(a), len(b)) or 1) for a, b in zip(own, theirs, strict=True)) / 2
        if alike >= SIMILAR and all(kept.files.get(path, each) == each for path, each in other.files.items()):
            yield Pair(kept, other, alike)


def merged_body(kept: str, other: str) -> str:
    """Whatever paragraphs and examples the kept skill lacks are added. None of its own is lost."""
    prose, theirs = examples.split(other)
    return "\n\n".join([kept, *(part for part in (*prose.split("\n\n"), *map(str, theirs)) if part not in kept)])


def _skill_merges(snapshot: LibrarySnapshot) -> Iterator[Move]:
    for kept, other, alike in pairs(snapshot):
        if alike >= DUPLICATE or frozenset((kept.id, other.id)) in snapshot.confirmed:
            yield SkillMove("skill merged", other, f"It does the same as {kept.name}, which now holds both.", kept)


def _skill_care(snapshot: LibrarySnapshot, settings: LearningSettings) -> Iterator[Move]:
    for row in snapshot.open_skills:
        idle = snapshot.idle_days(row.touched_at)
        known = library.text_of(row, row.name).triggers
        missed = (wording.squeeze(each.text) for each in snapshot.missed if each.skill_id == row.id)
        phrases = tuple(dict.fromkeys(text for text in missed if text and text not in known))[:3]
        if idle >= settings.archive_days:
            yield SkillMove("skill archived", row, f"Not used on the last {idle} days of use.")
        elif idle >= settings.stale_days and row.state == "active":
            yield SkillMove("skill marked stale", row, f"Not used on the last {idle} days of use.")
        elif phrases:
            yield SkillMove(
                "skill changed", row, f"It met “{phrases[0]}” but was not recalled for it.", phrases=phrases
            )
        elif row.judged >= _PIN_USES and row.successes >= row.judged * _PIN_RATE:
            yield SkillMove("skill pinned", row, f"It succeeded {row.successes} of {row.judged} times.")


def _fact_care(snapshot: LibrarySnapshot, settings: LearningSettings) -> Iterator[Move]:
    first: dict[tuple[str, ...], FactRecord] = {}
    own = [row for row in snapshot.facts if row.origin == "agent" and row.state == "active"]
    for row in sorted(own, key=lambda row: (-row.confidence, -row.id)):
        # Order counts: "tabs over spaces" is not "spaces over tabs".
        kept = first.setdefault((row.kind, row.project, *wording.stems(row.text)), row)
        idle = snapshot.idle_days(row.reinforced_at)
        if kept is not row:
            yield FactMove("fact merged", row, f"It says the same as fact {kept.id}.", kept)
        elif idle >= settings.fade_days and row.confidence < _FADE_BELOW and row.kind != "user":
            yield FactMove("fact faded", row, f"Never confirmed in {idle} days of use.")
