"""Finds a project's instructions for agents, such as AGENTS.md, in a sandbox."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

from perdure.agent import mentions
from perdure.backends.files import Files
from perdure.core.ids import token
from perdure.core.media import is_binary
from perdure.core.text import decode, storable
from perdure.tools import risk

# In each folder, the first of these that has any text counts.
NAMES = (
    "AGENTS.override.md",
    "AGENTS.md",
    "CLAUDE.md",
    ".claude/CLAUDE.md",
    "AGENT.md",
    "GEMINI.md",
    ".hermes.md",
    "HERMES.md",
    ".cursorrules",
    ".windsurfrules",
    ".clinerules",
    ".github/copilot-instructions.md",
)
_WITH_IMPORTS = ("CLAUDE.md", "GEMINI.md")
_MOST_BYTES = 200_000  # more than any room holds, so that `rendered` is what cuts a file, and says so
_MOST_IMPORTS = 20
_DEEPEST_IMPORT = 5
_KEY_FILE = re.compile(
    r"(\.(pem|key|p12|pfx)|(^|/)(\.npmrc|\.envrc|\.git/config|(credentials|secrets?)\.(json|ya?ml|toml)))$"
)

# Shell functions. They start no program unless there is a file. $mark, which no file holds, ends each field.
FUNCTIONS = rf"""
print_file() {{
    [ -f "$1" ] || return 0
    printf '%s%s%s%s%s%s' "$2" "$mark" "$1" "$mark" "$(readlink -f "$1")" "$mark"
    head -c {_MOST_BYTES + 1} <"$1"
    printf %s "$mark"
}}
print_folder() {{ for name in {" ".join(NAMES)}; do print_file "${{1%/}}/$name" "$1"; done; }}
# The folders below $1, down to $2.
print_down() {{
    at=${{1%/}} rest=${{2#"${{1%/}}"}}/
    while rest=${{rest#/}}; [ -n "$rest" ]; do
        at=$at/${{rest%%/*}} rest=${{rest#*/}}
        print_folder "$at"
    done
}}
# Sets $root to the user's own repository around $1, or else to $1. The search stops below $2.
find_root() {{
    root=$1
    until [ -O "$root/.git" ]; do
        root=${{root%/*}}
        [ -n "$root" ] && [ "$root" != "$2" ] || {{ root=$1; return; }}
    done
}}
print_places() {{ printf '%s%s%s%s' "$root" "$mark" "$1" "$mark"; }}
"""
# Arguments: the mark, Perdure's home, and the path of a file or folder.
_BELOW = (
    FUNCTIONS
    + r"""mark=$1 path=$3
case $path in "~/"*) path=$HOME/${path#??} ;; /*) ;; *) path=$here/$path ;; esac
until [ -d "${path:-/}" ]; do path=${path%/*}; done
cd -P "$workspace" && base=$PWD && cd -P "${path:-/}" || exit
case $PWD/ in "${base%/}"/?*) ;; *) exit ;; esac
case ${PWD#"$base"}/ in */node_modules/* | */.venv/* | */.git/*) exit ;; esac
find_root "$base" "$2"
print_places "$base"
print_down "$base" "$PWD"
"""
)
_IMPORTS = FUNCTIONS + 'mark=$1; shift; for path; do print_file "$path" ""; done'


@dataclass(frozen=True)
class Document:
    folder: str  # whose instructions it holds; empty for one that is imported
    path: str
    real: str  # where its links lead
    text: str


@dataclass(frozen=True)
class Instructions:
    workspace: str
    documents: list[Document]  # from the outermost folder down, each followed by what it imports


def may_hold_secrets(path: str) -> bool:
    """Wider than what needs approval, since nobody is asked before these files are shown."""
    return risk.is_secret_path(path) or bool(_KEY_FILE.search(path))


def new_mark() -> str:
    return token(24)


async def below_workspace(files: Files, home: str, path: str) -> Instructions:
    """Those of the folders between the workspace and a path inside it."""
    mark = new_mark()
    done = await files.sh(_BELOW, mark, home, path)
    return await from_output(files, done.stdout, mark)


async def from_output(files: Files, output: bytes, mark: str) -> Instructions:
    """Read what `print_places` and `print_folder` wrote, and fetch the imports."""
    fields = output.split(mark.encode())
    if len(fields) < 3:
        return Instructions("", [])
    root, workspace = (field.decode(errors="replace") for field in fields[:2])
    chosen: dict[str, Document] = {}
    for document in _documents(fields[2:]):
        if _is_safe_link(document, root):
            chosen.setdefault(document.folder, document)
    by_text: dict[str, Document] = {}
    for document in chosen.values():
        for each in [document, *await _imports(files, document, root)]:
            by_text.setdefault(each.text, each)
    return Instructions(workspace, list(by_text.values()))


def rendered(documents: list[Document], heading: Callable[[Document], str], room: int) -> str:
    """Each under its heading. Short ones leave their share of the room to the long ones."""
    texts = {}
    for done, document in enumerate(sorted(documents, key=lambda each: len(each.text))):
        share = room // (len(documents) - done) - len(heading(document)) - 100
        texts[document] = _within(document.text, max(share, 0))
        room -= len(heading(document)) + len(texts[document]) + 3
    return "\n\n".join(f"{heading(document)}\n{texts[document]}" for document in documents)


def _within(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    lines = text[:room].split("\n")[:-1]
    return "\n".join([*lines, f"[There is no room for the rest. Read that file from line {len(lines) + 1}.]"])


def _documents(fields: list[bytes]) -> list[Document]:
    documents = []
    for at in range(0, len(fields) - 3, 4):
        folder, path, real = (field.decode(errors="replace") for field in fields[at : at + 3])
        content = fields[at + 3]
        if len(content) > _MOST_BYTES:  # a cut inside a character would make it look like another encoding
            content = content[: content.rfind(b"\n") + 1] or content
        text = "" if is_binary(content) else storable(decode(content)).rstrip()
        if text and real and not may_hold_secrets(real):
            documents.append(Document(folder, path, real, text))
    return documents


def _is_safe_link(document: Document, root: str) -> bool:
    """A repository may come from anyone, so a link counts only if it leads to prose."""
    real = PurePosixPath(document.real)
    if real.suffix == ".md" or real.name in NAMES:
        return True
    return real.suffix in (".txt", ".rst", ".mdc", ".markdown") and real.is_relative_to(root)


async def _imports(files: Files, document: Document, root: str) -> list[Document]:
    if not {posixpath.basename(document.path), posixpath.basename(document.real)} & {*_WITH_IMPORTS}:
        return []
    found = {document.real: document}
    latest = [document]
    for _ in range(_DEEPEST_IMPORT):
        paths = [path for each in latest for path in _imported_by(each) if PurePosixPath(path).is_relative_to(root)]
        if not paths or len(found) > _MOST_IMPORTS:
            break
        mark = new_mark()
        done = await files.sh(_IMPORTS, mark, *list(dict.fromkeys(paths))[: 5 * _MOST_IMPORTS])
        read = _documents(done.stdout.split(mark.encode()))
        latest = [each for each in read if PurePosixPath(each.real).is_relative_to(root) and each.real not in found]
        found |= {each.real: each for each in latest}
    return list(found.values())[1 : _MOST_IMPORTS + 1]


def _imported_by(document: Document) -> list[str]:
    folder = posixpath.dirname(document.real)
    written = [mention.path for readings in mentions.in_text(document.text) for mention in readings]
    return [posixpath.normpath(posixpath.join(folder, path)) for path in written]
