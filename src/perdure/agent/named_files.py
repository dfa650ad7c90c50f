"""The files that a reply hands to its reader: those that it links, and those that it names and has just made."""

import posixpath
import re
from dataclasses import dataclass
from itertools import islice
from urllib.parse import unquote

from markdown_it import MarkdownIt

from perdure.agent.project_instructions import may_hold_secrets
from perdure.backends.files import Files

_MOST_MENTIONS = 50
_LONGEST_REPLY = 100_000
_LONGEST_PATH = 1000
# A mere mention attaches only what people open on a phone, and no source code.
_FOR_PEOPLE = "png|jpe?g|gif|webp|svg|pdf|docx|xlsx|pptx|csv|tsv|txt|md|html|ics|zip|ogg|opus|mp3|wav|m4a|mp4"
_ENDING = re.compile(rf"\.(?:{_FOR_PEOPLE})(?![A-Za-z0-9_/]|\.[A-Za-z0-9])", re.I)
# Prose does not show where a name begins: it may have spaces, and some scripts put none before it.
_MAY_BEGIN = re.compile(r"(?<![A-Za-z0-9_~./+@-])(?=\S)")
_MOST_READINGS = 20
_PARSER = MarkdownIt("commonmark", {"html": False})
_PARSER.validateLink = lambda url: True  # type: ignore[method-assign]  # it would refuse file: links
# For each path: whether it is a file, its age in seconds, its size, whether git tracks it, and where it is.
_LOOK = r"""
now=$(date +%s)
for path; do
    case $path in "~/"*) path=$HOME/${path#??} ;; /*) ;; *) [ -f "./$path" ] || path=$workspace/$path ;; esac
    case $path in /*) ;; *) path=$PWD/$path ;; esac
    if [ -f "$path" ] && [ -r "$path" ]; then
        git -C "${path%/*}" ls-files --error-unmatch -- "$path" >/dev/null 2>&1 && tracked=1 || tracked=0
        printf '%s %s %s %s\0' "$((now - $(date -r "$path" +%s)))" "$(($(wc -c <"$path")))" "$tracked" "$path"
    else
        printf '\0'
    fi
done
"""


@dataclass(frozen=True)
class Mention:
    readings: tuple[str, ...]  # the paths that it may mean, the longest first
    is_link: bool


@dataclass(frozen=True)
class NamedFile:
    path: str
    size: int = 0
    problem: str = ""

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


def mentions(reply: str) -> list[Mention]:
    """Code blocks are left out: a listing is not a delivery."""
    links = []
    named = []
    for block in _PARSER.parse(reply[:_LONGEST_REPLY]):
        for token in block.children or []:
            if target := token.attrs.get("href") or token.attrs.get("src"):
                links.append(re.sub(r"^(?:file://|sandbox:)", "", unquote(str(target))))
            elif token.type in ("text", "code_inline"):
                text = re.sub(r"\w{1,10}://\S+", "", token.content)
                named += [
                    _readings(text[max(0, at.end() - _LONGEST_PATH) : at.end()])
                    for at in islice(_ENDING.finditer(text), _MOST_MENTIONS)
                ]
    found = [Mention((path,), is_link=True) for path in links if not re.match(r"\w+:|#|//|$", path)]
    found += [Mention(readings, is_link=False) for readings in named if readings]
    usable = [
        each
        for each in dict.fromkeys(found)
        if len(each.readings[0]) <= _LONGEST_PATH and each.readings[0].isprintable()
    ]
    return usable[:_MOST_MENTIONS]


def _readings(up_to_its_end: str) -> tuple[str, ...]:
    paths = [up_to_its_end[start.start() :] for start in _MAY_BEGIN.finditer(up_to_its_end)]
    return tuple(path for path in paths if path.isprintable() and not _ENDING.fullmatch(path))[-_MOST_READINGS:]


async def find(files: Files, named: list[Mention], turn_age: float) -> list[NamedFile]:
    """A file that is older than the turn must be linked, and in the workspace."""
    paths = list(dict.fromkeys(path for each in named for path in each.readings))
    done = await files.sh(_LOOK, *paths)
    lines = dict(zip(paths, done.stdout.decode(errors="replace").split("\0"), strict=False))
    found = {}
    for mention in named:
        line = next(filter(None, map(lines.get, mention.readings)), None)
        file = await _allowed(files, mention, line, turn_age)
        # Only a link promises a file, and one to a source file is just a reference.
        if file and (not file.problem or (mention.is_link and _ENDING.search(file.name))):
            found[file.path] = file
    return list(found.values())


async def _allowed(files: Files, mention: Mention, line: str | None, turn_age: float) -> NamedFile | None:
    if not line:
        return NamedFile(mention.readings[0], problem="there is no such file")
    age, size, tracked, path = line.split(" ", 3)
    is_new = int(age) <= turn_age + 1
    if not mention.is_link and (tracked == "1" or not is_new):
        return None
    real = await files.locate(path)
    if may_hold_secrets(path) or may_hold_secrets(real.path):
        return NamedFile(real.path, problem="it may hold secrets")
    if not (is_new or real.in_workspace):
        return NamedFile(real.path, problem="it is outside the workspace")
    return NamedFile(real.path, int(size))
