"""Which scripts a session's record shows to have run, and with what text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from perdure.learning.trace import Step

_SHEBANG = re.compile(r"\A#!.*\n")
_HERE_DOCUMENT = re.compile(r">\s*(?:\S*/)?([\w.-]+)\s*<<|<< ?\S+\s*>\s*(?:\S*/)?([\w.-]+)$", re.M)
# Where a program is named: first in a command, or after an interpreter and its options.
_START = r"(?:(?:^|[;&|]) *(?:\w+=\S* +)*|(?:sh|python[\d.]*|node|ruby|perl|run) +(?:-\S+ +)*)[\"']?"


@dataclass
class _File:
    """What the steps so far show of one file."""

    text: str | None = None  # if all of it is known
    patches: list[tuple[str, str]] = field(default_factory=list)  # since it was last written whole


def run_of(steps: Sequence[Step], content: str) -> Step | None:
    """The step that ran this very script with success."""
    wanted = content.strip()
    for step in steps:
        if wanted and step.succeeded and _SHEBANG.sub("", wanted).strip() == step.command:
            return step
    for step, name, file in _runs(steps):
        if file.text is not None:
            is_same = file.text.strip() == wanted
        else:
            is_same = _fits(wanted, file, _seen_of(name, steps[: steps.index(step) + 1]))
        if wanted and is_same:
            return step
    return None


def text_of(steps: Sequence[Step], name: str) -> str:
    """The script of that name as it last ran with success, or '' if the record does not hold all of it."""
    texts = [file.text for _, ran, file in _runs(steps) if ran == name]
    return next(reversed(texts), "") or ""


def _runs(steps: Sequence[Step]) -> Iterator[tuple[Step, str, _File]]:
    files: dict[str, _File] = {}
    for step in steps:
        if not step.succeeded:
            continue
        name = str(step.arguments.get("path", "")).rpartition("/")[2]
        if step.name == "write_file":
            files[name] = _File(str(step.arguments.get("content", "")))
        elif step.name == "patch":
            _patch(files.setdefault(name, _File()), step)
        for written in _HERE_DOCUMENT.findall(step.command):
            files["".join(written)] = _File()
        for known, file in files.items():
            if known and re.search(rf"{_START}(?:\S*/)?{re.escape(known)}(?![\w.])", step.command, re.M):
                yield step, known, file


def _patch(file: _File, step: Step) -> None:
    old = str(step.arguments.get("old_string", ""))
    new = str(step.arguments.get("new_string", ""))
    file.patches.append((old, new))
    if file.text is not None and old in file.text:
        file.text = file.text.replace(old, new)
    else:
        file.text = None


def _seen_of(name: str, steps: Sequence[Step]) -> str:
    about = [step for step in steps if name in step.written]
    return "\n".join(text for step in about for text in (step.output, *map(str, step.arguments.values())))


def _fits(script: str, file: _File, seen: str) -> bool:
    """A file that was only read and patched: each of its lines was seen, and it has the patches."""
    for old, new in file.patches:
        seen = seen.replace(old, new)
    has_last_patch = all(new.strip() in script for _, new in file.patches[-1:])
    return has_last_patch and all(line.strip() in seen for line in script.splitlines())
