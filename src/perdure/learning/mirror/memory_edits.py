"""What the user did to a memory file: the difference from the revision that their copy began as."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher

from perdure.learning.mirror import memory_format
from perdure.learning.mirror.memory_format import Document, Line, MemoryFile, flat, plain, says_the_same
from perdure.store.mirror import MirroredFact

_ALIKE = 0.6
_MOST_COMPARISONS = 2000
_COMPARED_CHARACTERS = 200


@dataclass(frozen=True)
class Written:
    """A new or changed line."""

    line: Line
    replaces: MirroredFact | None = None
    conflict: str = ""


@dataclass(frozen=True)
class Moved:
    line: Line
    fact: MirroredFact


@dataclass
class Edits:
    written: list[Written] = field(default_factory=list)
    moved: list[Moved] = field(default_factory=list)
    retired: list[MirroredFact] = field(default_factory=list)
    forgotten: list[Line] = field(default_factory=list)  # lines of facts that have been erased since
    conflicts: list[str] = field(default_factory=list)  # of removed lines
    missing: int = 0  # facts that a file with no known revision lacks

    def __bool__(self) -> bool:
        return bool(self.written or self.moved or self.retired or self.forgotten or self.conflicts or self.missing)


def source_of(file: MemoryFile, document: Document) -> str:
    """An editor that does not reload saves the same revision again, and so its earlier saves can be recognised."""
    return f"{file.path}@{document.revision}"


def find(file: MemoryFile, document: Document, base: Sequence[int] | None, facts: Sequence[MirroredFact]) -> Edits:
    """`base` is the ids in the document's revision, if that is known. `facts` has those of every state."""
    return _Comparison(file, document, base, facts).edits()


class _Comparison:
    def __init__(
        self, file: MemoryFile, document: Document, base: Sequence[int] | None, facts: Sequence[MirroredFact]
    ) -> None:
        self._file = file
        self._document = document
        self._has_base = base is not None
        self._base = set(base or ())
        self._facts = {fact.id: fact for fact in facts}
        self._earlier_saves = []
        if self._has_base:
            self._earlier_saves = [fact for fact in facts if fact.source == source_of(file, document)]
        self._present: set[int] = set()  # the facts that some line stands for
        self._edits = Edits()

    def edits(self) -> Edits:
        lines = [line for line in self._rejoined() if not self._is_unchanged(line) and line.text]
        if lines and self._is_cut_short(lines[-1]):
            lines.pop()
        if lines:
            known = self._known_texts()
            lines = [line for line in lines if not self._is_known(line, known)]
        lines = [line for line in lines if not self._take_by_id(line)]
        self._take_by_likeness(lines)
        self._take_removals()
        return self._edits

    def _rejoined(self) -> list[Line]:
        """A fact that was wrapped just before a dash or a number looks like several, of which the last has the id."""
        lines: list[Line] = []
        for line in self._document.lines:
            fact = self._facts.get(line.fact_id or 0)
            if fact and lines and not lines[-1].fact_id and (rest := _letters(fact.text)) != _letters(line.text):
                start = len(lines)
                rest = rest.removesuffix(_letters(line.text))
                while (
                    rest and start and not lines[start - 1].fact_id and rest.endswith(_letters(lines[start - 1].text))
                ):
                    start -= 1
                    rest = rest.removesuffix(_letters(lines[start].text))
                if not rest and start < len(lines):
                    line = replace(line, text=fact.text)
                    del lines[start:]
            lines.append(line)
        return lines

    def _is_unchanged(self, line: Line) -> bool:
        if line.fact_id in self._base and line.fact_id not in self._facts:
            self._edits.forgotten.append(line)
            return True
        fact = self._facts.get(line.fact_id or 0)
        if not fact or not says_the_same(line, fact):
            return False
        is_pasted = self._has_base and fact.id not in self._base
        if is_pasted and fact.state != "active":
            return False
        is_here = is_pasted or fact.kind in self._file.kinds
        if self._has_base and is_here and fact.state == "active" and not line.section.holds(fact):
            self._edits.moved.append(Moved(line, fact))
        self._present.add(fact.id)
        return True

    def _is_cut_short(self, line: Line) -> bool:
        start = self._document.last_words.rstrip("\ufffd")
        if self._document.revision or not start or line is not self._document.lines[-1]:
            return False
        return any(memory_format.line_of(fact).startswith(start) for fact in self._facts.values())

    def _known_texts(self) -> dict[tuple[str, str], MirroredFact]:
        """What a line may say without being news. What an earlier save added and the user undid stays undone."""
        undone = [fact for fact in self._earlier_saves if fact.state == "inactive"]
        shown = [fact for fact in self._facts.values() if fact.id in self._base]
        active = [fact for fact in self._facts.values() if fact.state == "active" and fact.id not in self._base]
        return {(flat(fact.project), plain(fact.text)): fact for fact in (*undone, *active, *shown)}

    def _is_known(self, line: Line, known: dict[tuple[str, str], MirroredFact]) -> bool:
        fact = known.get((flat(line.section.project), plain(line.text)))
        if not fact:
            return False
        self._present.add(fact.id)
        if fact.state != "active" and line.fact_id:
            self._present.add(line.fact_id)
        return True

    def _take_by_id(self, line: Line) -> bool:
        fact = self._facts.get(line.fact_id or 0)
        if not fact or fact.id in self._present:
            return False
        # In a file that names a revision which is not ours, the ids may be another home's.
        lost_its_last_line = not self._document.revision and line.day == memory_format.day_of(fact)
        if fact.id not in self._base and not lost_its_last_line:
            return False
        self._replace(fact, line)
        return True

    def _take_by_likeness(self, lines: list[Line]) -> None:
        """A line that was typed anew, without its id, still supersedes a removed one that is much like it."""
        candidates = self._removed() + [fact for fact in self._earlier_saves if fact.state == "active"]
        if len(candidates) * len(lines) > _MOST_COMPARISONS:
            candidates = []
        for line in lines:
            free = [fact for fact in candidates if fact.id not in self._present and line.section.holds(fact)]
            best = max(free, key=lambda fact: _likeness(line, fact), default=None)
            if best and _likeness(line, best) >= _ALIKE:
                self._replace(best, line)
            else:
                self._edits.written.append(Written(line))

    def _replace(self, fact: MirroredFact, line: Line) -> None:
        self._present.add(fact.id)
        latest = self._latest(fact)
        if latest.state != "active":
            conflict = f"Fact {fact.id} was retired while you changed its line. Your line is a new fact."
            self._edits.written.append(Written(line, conflict=conflict))
        elif latest is fact or latest in self._earlier_saves:
            self._present.add(latest.id)
            self._edits.written.append(Written(line, replaces=latest))
        else:
            conflict = (
                f"Fact {latest.id} replaced fact {fact.id} while you changed its line. "
                "Both that and your line are kept, so remove the one that is wrong."
            )
            self._edits.written.append(Written(line, conflict=conflict))

    def _take_removals(self) -> None:
        if not self._has_base:
            self._edits.missing = sum(fact.id not in self._present for fact in self._file.shown(self._facts.values()))
        for fact in self._removed():
            latest = self._latest(fact)
            if latest.state != "active" or latest.id in self._present:
                continue
            if latest is fact or latest in self._earlier_saves:
                self._edits.retired.append(latest)
            else:
                conflict = f"Fact {latest.id} replaced fact {fact.id} while you removed its line, and is kept."
                self._edits.conflicts.append(conflict)

    def _removed(self) -> list[MirroredFact]:
        gone = (self._facts.get(fact_id) for fact_id in sorted(self._base - self._present))
        return [fact for fact in gone if fact and fact.kind in self._file.kinds]

    def _latest(self, fact: MirroredFact) -> MirroredFact:
        passed = set()
        while fact.state != "active" and fact.successor in self._facts and fact.id not in passed:
            passed.add(fact.id)
            fact = self._facts[fact.successor]
        return fact


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))


def _likeness(line: Line, fact: MirroredFact) -> float:
    return SequenceMatcher(None, line.text[:_COMPARED_CHARACTERS], fact.text[:_COMPARED_CHARACTERS], False).ratio()
