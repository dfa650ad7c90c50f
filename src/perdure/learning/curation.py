"""The curator's rules: from the library as it stands to a list of moves. Nothing here reads or writes."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from datetime import date, datetime
from itertools import chain
from typing import Literal

from perdure.core.settings.learning import LearningSettings
from perdure.learning import fact_pairs, wording
from perdure.learning.fact_pairs import Finding
from perdure.learning.skills import examples, library
from perdure.store.comparisons import RelatedFacts
from perdure.store.facts import FactRecord
from perdure.store.skill_records import (
    MissedRequest,
    SkillRecord,
)

_PIN_USES = 10
_PIN_RATE = 0.9
_FADE_BELOW = 0.85  # a fact that was confirmed even once is above this


@dataclass(frozen=True)
class SkillMove:
    action: Literal["skill archived", "skill marked stale", "skill changed", "skill pinned", "skill unpinned"]
    row: SkillRecord
    reason: str
    phrases: tuple[str, ...] = ()

    @property
    def subject(self) -> str:
        return self.row.name

    @property
    def rows(self) -> Sequence[SkillRecord]:
        return [self.row]


@dataclass(frozen=True)
class SkillMerge:
    into: SkillRecord
    others: tuple[SkillRecord, ...]
    action = "skill merged"

    @property
    def subject(self) -> str:
        return ", ".join(row.name for row in self.others)

    @property
    def reason(self) -> str:
        return f"The same task as that of {self.into.name}, which now holds it all."

    @property
    def rows(self) -> Sequence[SkillRecord]:
        return [self.into, *self.others]


@dataclass(frozen=True)
class FactMove:
    action: Literal["fact merged", "fact faded"]
    row: FactRecord
    reason: str
    into: FactRecord | None = None

    @property
    def subject(self) -> str:
        return self.row.text

    @property
    def rows(self) -> Sequence[FactRecord]:
        return [self.row, self.into] if self.into else [self.row]


@dataclass(frozen=True)
class JudgedFactMove:
    """One that rests on the model's word. Several facts may give way to one."""

    action: str
    subject: str
    reason: str
    finding: Finding

    @property
    def rows(self) -> Sequence[FactRecord]:
        return [self.finding.gone]


Move = SkillMove | SkillMerge | FactMove | JudgedFactMove


@dataclass(frozen=True)
class LibrarySnapshot:
    skills: Sequence[SkillRecord]
    facts: Sequence[FactRecord] = ()
    days: Sequence[date] = ()  # on which Perdure was used
    in_jobs: Set[str] = frozenset()
    missed: Sequence[MissedRequest] = ()  # requests that a skill met without being recalled for them
    refused: Set[tuple[str, str]] = frozenset()
    failing_pins: Set[int] = frozenset()  # the curator's own
    failed_last: Set[int] = frozenset()
    related_facts: Sequence[RelatedFacts] = ()
    duplicates: Sequence[Sequence[SkillRecord]] = ()  # as they were when they were judged

    @property
    def open_skills(self) -> list[SkillRecord]:
        own = (row for row in self.skills if row.origin == "agent" and row.state in library.USABLE)
        return [row for row in own if not row.pinned and row.name not in self.in_jobs]

    @property
    def mergeable_skills(self) -> list[SkillRecord]:
        return [row for row in self.open_skills if ("skill merged", row.name) not in self.refused]

    def idle_days(self, since: datetime) -> int:
        return sum(day > since.date() for day in self.days)


def plan(snapshot: LibrarySnapshot, settings: LearningSettings) -> list[Move]:
    """At most one move for each skill or fact, and no more in all than the settings allow."""
    moves: list[Move] = []
    touched = set[tuple[type, int]]()
    for_skills = chain(_unpinnings(snapshot), _skill_merges(snapshot), _skill_care(snapshot, settings))
    for move in chain(for_skills, _fact_care(snapshot, settings)):
        rows = {(type(row), row.id) for row in move.rows}
        # A pair of facts is judged once, so such a move never comes again.
        is_refused = (move.action, move.subject) in snapshot.refused and not isinstance(move, JudgedFactMove)
        if not rows & touched and not is_refused:
            touched |= rows
            moves.append(move)
    return moves[: settings.curator_changes]


def merged_body(kept: str, other: str) -> str:
    """Whatever paragraphs and examples the kept skill lacks are added. None of its own is lost."""
    prose, theirs = examples.split(other)
    return "\n\n".join([kept, *(part for part in (*prose.split("\n\n"), *map(str, theirs)) if part not in kept)])


def _unpinnings(snapshot: LibrarySnapshot) -> Iterator[Move]:
    for row in snapshot.skills:
        if row.id in snapshot.failing_pins:
            yield SkillMove("skill unpinned", row, "The curator pinned it, and it has failed since.")


def _skill_merges(snapshot: LibrarySnapshot) -> Iterator[Move]:
    """The skill that has succeeded most often takes in the others."""
    unchanged = {(row.id, row.version): row for row in snapshot.mergeable_skills}
    for group in snapshot.duplicates:
        rows = [unchanged[row.id, row.version] for row in group if (row.id, row.version) in unchanged]
        if len(rows) == len(group):
            kept, *others = sorted(rows, key=lambda row: (-row.successes, row.id))
            yield SkillMerge(kept, tuple(others))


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
        elif row.judged >= _PIN_USES and row.successes >= row.judged * _PIN_RATE and row.id not in snapshot.failed_last:
            yield SkillMove("skill pinned", row, f"It succeeded {row.successes} of {row.judged} times.")


def _fact_care(snapshot: LibrarySnapshot, settings: LearningSettings) -> Iterator[Move]:
    judged = set[int]()
    for finding in fact_pairs.findings(snapshot.related_facts, snapshot.facts):
        judged |= {finding.gone.id, finding.kept.id}
        yield JudgedFactMove(*fact_pairs.described(finding), finding)

    first: dict[tuple[str, ...], FactRecord] = {}
    own = [row for row in snapshot.facts if row.origin == "agent" and row.state == "active" and row.id not in judged]
    for row in sorted(own, key=lambda row: (-row.confidence, -row.id)):
        # Order counts: "tabs over spaces" is not "spaces over tabs".
        kept = first.setdefault((row.kind, row.project, *wording.stems(row.text)), row)
        idle = snapshot.idle_days(row.reinforced_at)
        if kept is not row:
            yield FactMove("fact merged", row, f"It says the same as fact {kept.id}.", kept)
        elif idle >= settings.fade_days and row.confidence < _FADE_BELOW and row.kind != "user":
            yield FactMove("fact faded", row, f"Never confirmed in {idle} days of use.")
