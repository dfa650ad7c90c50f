"""What the user did to a skill's folder: the difference, file by file, from the version that it began as."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from perdure.core.errors import LimitError, UsageError
from perdure.core.skills import format
from perdure.core.skills.format import MAIN_FILE, Skill
from perdure.core.text import decode, normalised
from perdure.learning.mirror import disk
from perdure.learning.mirror.disk import Listing
from perdure.learning.skills import library
from perdure.store.skill_records import VersionRecord

_MAX_MAIN_BYTES = 4 * format.MAX_MAIN_BYTES  # the format's limit is in characters


@dataclass(frozen=True)
class Folder:
    main: str  # the name of SKILL.md, in the case that it has there
    text: str
    files: dict[str, bytes]
    links: list[str]

    @property
    def revision(self) -> str:
        return format.revision_in(self.text)


@dataclass
class Edits:
    base: VersionRecord | None = None
    skill: Skill | None = None  # what SKILL.md says, unless it is missing, empty or cut short
    paths: list[str] = field(default_factory=list)  # of the files that were changed, added or removed


def read(listing: Listing) -> Folder:
    if "" in listing.entries:
        raise UsageError("It is a link or a file, not a folder. Move it away; .agents/skills is the place for links.")
    sizes = {name: listing.entries[name].st_size for name in listing.files}
    main = min((name for name in listing.entries if name.lower() == MAIN_FILE.lower()), default=MAIN_FILE)
    if sizes.pop(main, 0) > _MAX_MAIN_BYTES:
        raise LimitError(f"{MAIN_FILE} may have {format.MAX_MAIN_BYTES:,} characters.")
    if sum(sizes.values()) > format.MAX_SKILL_BYTES:
        raise LimitError(f"A skill may have {format.MAX_SKILL_BYTES:,} bytes.")
    text = ""
    if main in listing.files:
        text = decode((listing.path / main).read_bytes())
    files = {name: (listing.path / name).read_bytes() for name in sizes}
    return Folder(main, text, files, sorted(listing.entries.keys() - listing.files))


def revision_of(version: int, digest: str) -> str:
    return f"{version}-{digest[:12]}"


def written(version: VersionRecord, name: str) -> str:
    """A version's SKILL.md, as the mirror writes it."""
    return format.with_revision(_text(version, name), revision_of(version.version, version.digest))


def says(skill: Skill, version: VersionRecord) -> bool:
    """Whether a SKILL.md is that version's, apart from how it was saved."""
    own = format.render(skill)
    stored = _text(version, skill.name)
    return own == stored or ("\r" in stored and own == format.render(format.parse(normalised(stored))))


def find(name: str, folder: Folder, versions: Sequence[VersionRecord], current: VersionRecord | None) -> Edits:
    """`current` is None for a skill that is not in use."""
    base = next((each for each in versions if revision_of(each.version, each.digest) == folder.revision), None)
    is_damaged = not folder.revision and _is_cut_short(name, folder.text, versions)
    if is_damaged:
        expected = [*versions]
    else:
        # A crash can leave the files of several versions side by side, and none of them is an edit.
        ends = [each.version for each in (base, current) if each]
        expected = [each for each in versions if ends and min(ends) <= each.version <= max(ends)]

    edits = Edits(base or current)
    if not is_damaged:
        edits.skill = _parsed(name, folder.text)
        if not any(says(edits.skill, each) for each in expected):
            edits.paths.append(MAIN_FILE)
    elif not current:
        return edits

    for path, content in folder.files.items():
        hashes = {each.files[path] for each in expected if path in each.files}
        was_emptied = bool(hashes) and not content
        if hash_of(content) not in hashes and not was_emptied:
            edits.paths.append(path)
    if expected and not is_damaged:
        always_there = set.intersection(*({*each.files} for each in expected))
        edits.paths += sorted(path for path in always_there - folder.files.keys() if not disk.is_litter(path))
    return edits


def merged(folder: Folder, edits: Edits, present: Skill) -> Skill:
    """The edited files, and the others as they are in the version in use."""
    files = {path: content for path, content in present.files.items() if path not in edits.paths}
    files |= {path: content for path, content in folder.files.items() if path in edits.paths}
    if edits.skill and MAIN_FILE in edits.paths:
        return replace(edits.skill, files=files)
    return replace(present, files=files)


def changed_on_both_sides(name: str, edits: Edits, current: VersionRecord) -> list[str]:
    base = edits.base or current
    others = {path for path in base.files | current.files if base.files.get(path) != current.files.get(path)}
    if _text(base, name) != _text(current, name):
        others.add(MAIN_FILE)
    return [path for path in edits.paths if path in others]


def hash_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _text(version: VersionRecord, name: str) -> str:
    return format.render(library.text_of(version, name))


def _is_cut_short(name: str, text: str, versions: Sequence[VersionRecord]) -> bool:
    start = text.strip("\0").strip().rstrip("\ufffd")
    if not start:
        return True
    if any(start == _text(each, name).strip() for each in versions):
        return False
    return any(written(each, name).startswith(start) for each in versions)


def _parsed(name: str, text: str) -> Skill:
    if "\0" in text:
        raise UsageError(f"{MAIN_FILE} holds bytes that are not text. Save it as plain text, in UTF-8.")
    skill = format.parse(text, name)
    if skill.name != name:
        raise UsageError(f"{MAIN_FILE} names the skill {skill.name}. Give the skill and its folder the same name.")
    return skill
