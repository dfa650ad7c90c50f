"""Finds the `@path` in a text. Whether one names a file is for the sandbox to say."""

import re
from dataclasses import dataclass

_MOST_MENTIONS = 50
# Code and quoted lines are somebody else's words, and are full of decorators and handles.
_NOT_PROSE = re.compile(r"^[ \t]*(```|~~~)(?s:.*?)(?:^[ \t]*\1|\Z)|`[^`\n]*`|^>.*", re.M)
_MENTION = re.compile(r"""(?<![^\s(\[,"'*])@(?:"([^"\n]{1,1000})"(:[\d-]{1,20})?|((?:\\ |\S){1,1000}))""")
_LINES = re.compile(r"(.+):([1-9]\d{0,8})(?:-([1-9]\d{0,8}))?")
_PUNCTUATION = ".,;:!?)]}\"'*”’…。，"


@dataclass(frozen=True)
class Mention:
    path: str
    lines: tuple[int, int] | None = None


def in_text(text: str) -> list[list[Mention]]:
    """For each mention, what it may mean, the most literal first: `@a.py,` is seldom a file with a comma."""
    found: dict[str, list[Mention]] = {}
    for match in _MENTION.finditer(_NOT_PROSE.sub(" ", text)):
        written = match[1] + (match[2] or "") if match[1] else match[3].replace("\\ ", " ")
        if re.search(r"\w|^\./", written):
            found[written] = _readings(written)
        if len(found) == _MOST_MENTIONS:
            break
    return list(found.values())


def _readings(written: str) -> list[Mention]:
    bare = re.sub(r"['’]s$", "", written.rstrip(_PUNCTUATION))
    readings = [Mention(path) for path in dict.fromkeys([written, bare]) if path]
    if numbered := _LINES.fullmatch(bare):
        first, last = sorted([int(numbered[2]), int(numbered[3] or numbered[2])])
        readings.append(Mention(numbered[1], (first, last)))
    return readings
