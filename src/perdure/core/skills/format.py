"""SKILL.md, as agentskills.io defines it. It is read leniently and written strictly."""

import hashlib
import json
import re
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import yaml

from perdure.core.errors import LimitError, UsageError
from perdure.core.text import plain, printable, squeeze, storable, without_colours

MAIN_FILE = "SKILL.md"
MAX_MAIN_BYTES = 1_000_000
MAX_FILES = 1000
MAX_SKILL_BYTES = 30_000_000
_MAX_FRONT_CHARACTERS = 64_000
_MAX_DESCRIPTION = 1024
_OPTIONAL = {"license": _MAX_FRONT_CHARACTERS, "compatibility": 500, "allowed-tools": _MAX_FRONT_CHARACTERS}
_FENCE = re.compile(r"^---[ \t]*$", re.M)
_REVISION = re.compile(r"^[ \t]*<!--\s+Keep\s+this\s+line:\s+perdure\s+revision\s+(\d+-[0-9a-f]{12})\s+-->", re.M)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    front: dict[str, Any] = field(default_factory=dict)  # license, compatibility, allowed-tools and metadata
    files: dict[str, bytes] = field(default_factory=dict)

    @property
    def metadata(self) -> dict[str, str]:
        return dict(self.front.get("metadata", {}))

    @property
    def triggers(self) -> list[str]:
        return [line.strip() for line in self.metadata.get("triggers", "").splitlines() if line.strip()]

    def parameters(self, script: str) -> list[str]:
        return self.metadata.get(f"parameters.{script}", "").split()

    def noting(self, key: str, value: str) -> "Skill":
        return replace(self, front=self.front | {"metadata": self.metadata | {key: value}}) if value else self

    def triggered_by(self, *phrases: str) -> "Skill":
        return self.noting("triggers", "\n".join(dict.fromkeys([*self.triggers, *map(squeeze, phrases)])))

    @property
    def digest(self) -> str:
        hashes = sorted((path, hashlib.sha256(content).hexdigest()) for path, content in self.files.items())
        return hashlib.sha256(json.dumps([render(self), hashes]).encode()).hexdigest()


def slug(text: str) -> str:
    """A valid name, or ''."""
    return "-".join(re.findall(r"[^\W_]+", plain(text)))[:64].strip("-")


def checked_path(path: str) -> str:
    """A file's path inside a skill, which cannot lead out of it on any system."""
    parts = path.split("/")
    if len(path) > 500 or re.search(r"[\\\x00-\x1f\ud800-\udfff]|^\w:", path) or {"", ".", "..", ".git"} & {*parts}:
        raise UsageError(f"{path!r} is not a plain path inside the skill.")
    return path


def checked(skill: Skill) -> Skill:
    if len(skill.files) > MAX_FILES or sum(map(len, skill.files.values())) > MAX_SKILL_BYTES:
        raise LimitError(f"A skill may have {MAX_FILES:,} files and {MAX_SKILL_BYTES:,} bytes.")
    for path in map(checked_path, skill.files):
        above = {path[: slash.start()] for slash in re.finditer("/", path)}
        if path.split("/")[0].lower() == MAIN_FILE.lower() or above & skill.files.keys():
            raise UsageError(f"{path} clashes with another of the skill's files.")
    return skill


def parse(text: str, folder: str = "") -> Skill:
    """`folder` names a skill that does not name itself. Fields that the format lacks move into `metadata`."""
    if len(text) > MAX_MAIN_BYTES:
        raise LimitError(f"{MAIN_FILE} may have {MAX_MAIN_BYTES:,} characters.")
    text = _REVISION.sub("", without_colours(storable(text)))
    head, body = _split(text.replace("\r\n", "\n").lstrip("\ufeff \t\n"))
    fields = {str(key).strip().lower(): value for key, value in _fields(head).items() if value}
    name = slug(_text(fields.pop("name", ""))) or slug(folder)
    prose = (line for line in body.splitlines() if line.strip() and not line.startswith(("#", "`", "<", "-")))
    described = (squeeze(printable(line)) for line in chain([_text(fields.pop("description", ""))], prose))
    description = next(filter(None, described), "")
    if not name or not description:
        raise UsageError(f"{MAIN_FILE} has no {'description' if name else 'name'}. Add one to its front matter.")
    front: dict[str, Any] = {
        key: _text(fields.pop(key), " ")
        for key, most in _OPTIONAL.items()
        if 0 < len(_text(fields.get(key, ""))) <= most
    }
    nested = fields.pop("metadata") if isinstance(fields.get("metadata"), dict) else {}
    metadata = {str(key)[:200]: _text(value) for key, value in (fields | nested).items() if key and _text(value)}
    if len(description) > _MAX_DESCRIPTION:
        metadata["full-description"] = description
        description = description[: _MAX_DESCRIPTION - 1] + "…"
    return Skill(name, description, body.strip("\n").rstrip(), front | ({"metadata": metadata} if metadata else {}))


def render(skill: Skill) -> str:
    lines = [f"name: {_scalar(skill.name)}", f"description: {_scalar(skill.description)}"]
    lines += [f"{key}: {_scalar(skill.front[key])}" for key in _OPTIONAL if key in skill.front]
    if skill.metadata:
        lines += ["metadata:", *(f"  {_scalar(k)}: {_scalar(v)}" for k, v in sorted(skill.metadata.items()))]
    return "\n".join(["---", *lines, "---", "", skill.body, ""])


def with_revision(text: str, revision: str) -> str:
    """A SKILL.md with the last line by which the mirror knows its version. That line is no part of the skill."""
    return f"{_REVISION.sub('', text).rstrip()}\n\n<!-- Keep this line: perdure revision {revision} -->\n"


def revision_in(text: str) -> str:
    found = _REVISION.search(text)
    return found[1] if found else ""


def _scalar(text: str) -> str:
    if re.fullmatch(r"[a-z]\w*(?:[-.]\w+)*", text, re.A) and yaml.safe_load(text) == text:
        return text
    # The reference validator ends the front matter at the first three hyphens, even inside a value.
    quoted = yaml.safe_dump(text, default_style='"', allow_unicode=True, width=float("inf")).strip()
    return re.sub("-(?=--)", r"\\x2d", quoted)


def _split(text: str) -> tuple[str, str]:
    if not _FENCE.match(text):
        return "", text
    parts = _FENCE.split(text, maxsplit=2)
    if len(parts) < 3:
        raise UsageError(f"The front matter of {MAIN_FILE} does not end. Close it with a line of three hyphens.")
    if len(parts[1]) > _MAX_FRONT_CHARACTERS:
        raise LimitError(f"The front matter of {MAIN_FILE} may have {_MAX_FRONT_CHARACTERS:,} characters.")
    return parts[1], parts[2]


def _fields(head: str) -> dict[str, Any]:
    """Each top-level field is read alone, so that one that is not valid YAML spoils no other."""
    fields: dict[str, Any] = {}
    for entry in re.split(r"\n(?=[\w\"'-]+[\"']?[ \t]*:)", head):
        try:
            # Aliases can blow a few lines up to gigabytes, and scanning deep nesting takes minutes.
            if max(map(entry.count, "[{")) > 200 or any(isinstance(t, yaml.AliasToken) for t in yaml.scan(entry)):
                raise yaml.YAMLError
            found = yaml.load(entry, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError, ValueError):
            found = None
        if not isinstance(found, dict):
            key, colon, value = entry.strip().partition(":")
            found = {key: squeeze(value)} if colon and not key.startswith("#") else {}
        fields |= found
    return fields


def _text(value: Any, separator: str = "\n") -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = separator.join(value)
    return storable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).strip()
