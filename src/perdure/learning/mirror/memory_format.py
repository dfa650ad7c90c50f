"""USER.md and MEMORY.md: a line a fact. They are written strictly and read leniently.

The last line names the revision. That tells a whole file from one that was cut short, and a line that the user removed
from one that their copy never had.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from perdure.core.errors import LimitError, UsageError
from perdure.core.text import printable, without_colours
from perdure.schemas.memory import FactKind
from perdure.store.mirror import MirroredFact

MAX_BYTES = 50_000_000
_MAX_FACT = 20_000
_MAX_PROJECT = 4096
_ADVICE = "<!-- One fact a line. Change, add or remove lines, and Perdure follows. A new line needs no date. -->"
_COMMENT = re.compile(r"^[ \t]*<!--(.*?)(?:-->|\Z)", re.M | re.S)
_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n(?:[ \t]+.*\n)*)+---$", re.M)
_REVISION = re.compile(r"Keep this line: perdure revision ([a-z]+-[0-9a-f]{12})")
_HEADING = re.compile(r"#{1,6} +(.*)")
_SECTION = re.compile(r"(notes)? ?(?:in (/.*))?", re.I)
_BULLET = re.compile(r"(?:[-*+–—](?: +|$)|[•◦▪‣·●・] *|\d{1,4}[.)] +|-(?=[^\W\d_]))")
_TAG = re.compile(r"\( ?(\d{4}-\d\d-\d\d), ?\\?#(\d{1,18}) ?\)")
_CONFLICT_MARKER = re.compile(r"<{7} |>{7} ")
_BINARY = re.compile("[\x00-\x08\x0e-\x19]")
_TYPOGRAPHY = str.maketrans("‘’“”–—", "''\"\"--", "\u200b\ufeff\u00ad")


@dataclass(frozen=True)
class MemoryFile:
    name: str
    title: str
    kinds: tuple[FactKind, ...]  # the first is that of a line under no heading

    @property
    def path(self) -> str:
        return f"memory/{self.name}.md"

    def shown(self, facts: Iterable[MirroredFact]) -> list[MirroredFact]:
        return [fact for fact in facts if fact.state == "active" and fact.kind in self.kinds]


FILES = (MemoryFile("USER", "About you", ("user",)), MemoryFile("MEMORY", "Memory", ("fact", "note")))


@dataclass(frozen=True)
class Section:
    kind: FactKind
    project: str = ""

    @property
    def heading(self) -> str:
        where = flat(self.project)
        if self.kind == "note":
            return f"Notes in {where}" if where else "Notes"
        return where and f"In {where}"

    def holds(self, fact: MirroredFact) -> bool:
        return self.kind == fact.kind and flat(self.project) == flat(fact.project)


@dataclass(frozen=True)
class Line:
    """One fact as a file has it. It may be wrapped over several of the file's lines."""

    numbers: range
    text: str
    section: Section
    fact_id: int | None = None
    day: str = ""


@dataclass
class Document:
    lines: list[Line] = field(default_factory=list)
    revision: str = ""
    has_remarks: bool = False  # headings or comments of the user's own
    last_words: str = ""  # its last line, if that has no line end


@dataclass
class _Item:
    first: int
    section: Section
    has_bullet: bool
    parts: list[str]

    def goes_on_with(self, raw: str) -> bool:
        if raw[0].isspace():
            return True
        return self.has_bullet and not _TAG.search(" ".join(self.parts[-2:]))

    def line(self) -> Line:
        numbers = range(self.first, self.first + len(self.parts))
        text = " ".join(self.parts)
        tags = [*_TAG.finditer(text)]
        if not tags:
            return Line(numbers, flat(text), self.section)
        tag = tags[-1]
        return Line(numbers, flat(text[: tag.start()] + text[tag.end() :]), self.section, int(tag[2]), tag[1])


def flat(text: str) -> str:
    return " ".join(printable(" ".join(text.split())).split())


def plain(text: str) -> str:
    """A text without the differences that an editor or a formatter makes by itself."""
    unescaped = re.sub(r"\\+(?=[^\w\s]|_)", "", flat(text))
    return unicodedata.normalize("NFKC", unescaped).translate(_TYPOGRAPHY).replace(" ", "")


def says_the_same(line: Line, fact: MirroredFact) -> bool:
    if line.text == fact.text or plain(line.text) == plain(fact.text):
        return True
    # An editor that saves in a code page writes a question mark for each character that it lacks.
    return any(line.text == flat(fact.text).encode(page, "replace").decode(page) for page in ("cp1252", "ascii"))


def day_of(fact: MirroredFact) -> str:
    return fact.created_at.date().isoformat()


def line_of(fact: MirroredFact) -> str:
    return f"- {flat(fact.text)} ({day_of(fact)}, #{fact.id})"


def revision_of(file: MemoryFile, facts: Sequence[MirroredFact]) -> str:
    """A fact's text never changes, so none goes into this. The times tell one database's facts from another's."""
    marks = [(fact.id, fact.kind, fact.project, fact.created_at.isoformat()) for fact in facts]
    return f"{file.name.lower()}-{hashlib.sha256(repr(marks).encode()).hexdigest()[:12]}"


def render(file: MemoryFile, facts: Sequence[MirroredFact]) -> str:
    def heading_of(fact: MirroredFact) -> str:
        return Section(fact.kind, fact.project).heading

    blocks = [f"# {file.title}", _ADVICE]
    for heading, group in groupby(sorted(facts, key=heading_of), heading_of):
        if heading:
            blocks.append(f"## {heading}")
        blocks.append("\n".join(map(line_of, group)))
    blocks.append(f"<!-- Keep this line: perdure revision {revision_of(file, facts)} -->")
    return "\n\n".join(blocks) + "\n"


def parse(file: MemoryFile, text: str) -> Document:
    document = Document(last_words=text.rpartition("\n")[2].strip())
    text, last_line = _without_comments(document, without_colours(text))
    top = Section(file.kinds[0])
    section = top
    items: list[_Item] = []
    for number, raw in enumerate(text.split("\n"), 1):
        if number == last_line:  # what is appended to the file belongs to no heading
            section = top
        words = flat(raw).lstrip("\ufeff")
        follows = bool(items) and items[-1].first + len(items[-1].parts) == number
        if heading := _HEADING.fullmatch(words):
            named = _section_of(file, heading[1])
            document.has_remarks |= not named
            section = named or section
        elif words.startswith("```") or not words.strip("-=*_#.<! "):
            continue
        elif bullet := _BULLET.match(words):
            items.append(_Item(number, section, True, [words[bullet.end() :]]))
        elif follows and items[-1].goes_on_with(raw):
            items[-1].parts.append(words)
        else:
            items.append(_Item(number, section, False, [words]))
    document.lines = [line for item in items if (line := item.line()).text or line.fact_id]
    return document


def _without_comments(document: Document, text: str) -> tuple[str, int]:
    """Returns the text with its lines where they were, and the number of the one that named the revision."""
    last_line = 0
    for comment in _COMMENT.finditer(text):
        if named := _REVISION.fullmatch(flat(comment[1])):
            if comment[0].endswith("-->"):
                document.revision = named[1]
                last_line = text.count("\n", 0, comment.end()) + 1
        elif comment[0].endswith("-->") and flat(comment[0]) != _ADVICE:
            document.has_remarks = True
    for pattern in (_FRONT_MATTER, _COMMENT):
        text = pattern.sub(lambda match: "\n" * match[0].count("\n"), text)
    return text, last_line


def _section_of(file: MemoryFile, heading: str) -> Section | None:
    if heading.casefold() == file.title.casefold():
        return Section(file.kinds[0])
    named = _SECTION.fullmatch(heading)
    if not named or (named[1] and "note" not in file.kinds) or len(heading) > _MAX_PROJECT + len("Notes in "):
        return None
    return Section("note" if named[1] else file.kinds[0], named[2] or "")


def check(text: str, document: Document) -> None:
    """Raise if the file is not one to take facts from. The message has none of its words."""
    for number, raw in enumerate(text.split("\n"), 1):
        if _BINARY.search(raw):
            raise UsageError(f"Line {number} holds bytes that are not text. Save the file as plain text, in UTF-8.")
        if _CONFLICT_MARKER.match(raw):
            raise UsageError(f"Line {number} is the marker of an unfinished merge.")
    if text.startswith("{\\rtf"):
        raise UsageError("It is rich text. Save the file as plain text.")
    for line in document.lines:
        if len(line.text) > _MAX_FACT:
            raise LimitError(f"Line {line.numbers[0]} has more than a fact's {_MAX_FACT:,} characters.")


def without(file: MemoryFile, text: str, erased: Sequence[MirroredFact]) -> str:
    """The file less the lines of these facts, and otherwise as it is."""
    ids = {fact.id for fact in erased}
    texts = {plain(fact.text) for fact in erased}
    lines = parse(file, text).lines
    # A line with another id is another project's fact in the same words, and removing it would retire that.
    doomed = [line for line in lines if line.fact_id in ids or (not line.fact_id and plain(line.text) in texts)]
    numbers = {number for line in doomed for number in line.numbers}
    return "\n".join(raw for number, raw in enumerate(text.split("\n"), 1) if number not in numbers)
