"""The files that a reply hands to its reader: those that it links, and those that it names and has just made."""

import posixpath
import re
from dataclasses import dataclass
from urllib.parse import unquote

from markdown_it import MarkdownIt

from perdure.agent.project_instructions import may_hold_secrets
from perdure.backends.files import Files

_MOST_CANDIDATES = 50
_LONGEST_REPLY = 100_000
_LONGEST_PATH = 1000
# A mere mention attaches only what people open on a phone, and no source code.
_FOR_PEOPLE = "png|jpe?g|gif|webp|svg|pdf|docx|xlsx|pptx|csv|tsv|txt|md|html|ics|zip|ogg|opus|mp3|wav|m4a|mp4"
_IS_FOR_PEOPLE = re.compile(rf"\.(?:{_FOR_PEOPLE})$", re.I)
_WORD = re.compile(r"[\w~./+@-]+")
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
    path: str
    is_link: bool


@dataclass(frozen=True)
class NamedFile:
    path: str
    size: int

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


def mentions(reply: str) -> list[Mention]:
    """Code blocks are left out: a listing is not a delivery."""
    links = []
    words = []
    for block in _PARSER.parse(reply[:_LONGEST_REPLY]):
        for token in block.children or []:
            if target := token.attrs.get("href") or token.attrs.get("src"):
                links.append(re.sub(r"^(?:file://|sandbox:)", "", unquote(str(target))))
            elif token.type == "code_inline":
                words.append(token.content)
            elif token.type == "text":
                words += [word.rstrip(".") for word in _WORD.findall(re.sub(r"\w{1,10}://\S+", "", token.content))]
    found = [Mention(path, is_link=True) for path in links if not re.match(r"\w+:|#|//", path)]
    found += [Mention(path, is_link=False) for path in words if _IS_FOR_PEOPLE.search(path)]
    usable = [each for each in dict.fromkeys(found) if 0 < len(each.path) <= _LONGEST_PATH and each.path.isprintable()]
    return usable[:_MOST_CANDIDATES]


async def find(files: Files, named: list[Mention], turn_age: float) -> list[NamedFile]:
    """A file that is older than the turn must be linked, and in the workspace."""
    done = await files.sh(_LOOK, *(each.path for each in named))
    found = {}
    for mention, line in zip(named, done.stdout.decode(errors="replace").split("\0"), strict=False):
        if not line:
            continue
        age, size, tracked, path = line.split(" ", 3)
        is_new = int(age) <= turn_age + 1
        if not mention.is_link and (tracked == "1" or not is_new):
            continue
        real = await files.locate(path)
        if (is_new or real.in_workspace) and not (may_hold_secrets(path) or may_hold_secrets(real.path)):
            found[real.path] = NamedFile(real.path, int(size))
    return list(found.values())
