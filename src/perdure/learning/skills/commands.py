"""The commands that a skill gives, and whether two skills' commands can be those of one task."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from perdure.learning import wording

_FENCED = re.compile(r"^[ \t]*(?:```|~~~).*\n((?:.*\n)*?)[ \t]*(?:```|~~~)", re.M)
_LINES = re.compile(r"^(?:(?:Command|Call): |[ \t]*\$ |(?=\./))(.+)", re.M)
_INLINE = re.compile(r"`([^`\n]+)`")
_OPTION_IN_PROSE = re.compile(r"(?<![\w-])(--[a-z][\w-]*)[= ]([\w./:@-]*\w)")
_PLACEHOLDER = re.compile(r"<[\w -]+>|\$?\{[\w-]+\}")
_TRIMMING = re.compile(r"\s*2>(?:&1|/dev/null)|\s*\|\s*(?:head|tail)\b[^|;&]*")
_WRAPPERS = {"sudo", "env", "time", "nice", "nohup", "exec", "export"}
_SHELLS = {"sh", "bash"}
_LONGEST_LINE = 2000
_MOST_LINES = 200
_SETTING = "="  # stands for the program, where a variable is set


@dataclass(frozen=True)
class Command:
    """Without what makes no difference: quoting, `./`, `sudo`, the order of options, the names of placeholders."""

    program: str
    arguments: tuple[str, ...]


@dataclass(frozen=True)
class Commands:
    given: frozenset[Command]
    options: frozenset[tuple[str, str]]  # with their values, wherever they stand

    @property
    def programs_run(self) -> frozenset[Command]:
        return frozenset(command for command in self.given if command.program not in (_SETTING, "cd"))

    def differ_from(self, other: "Commands") -> bool:
        """One skill may have a further step. But neither may do in one way what the other does in another."""
        if self.programs_run and other.programs_run and not self.programs_run & other.programs_run:
            return True
        if any(command.program == _SETTING for command in self.given ^ other.given):
            return True
        for own, theirs in product(self.given - other.given, other.given - self.given):
            if _name_parts(own.program) & _name_parts(theirs.program):
                return True
        if self.programs_run and other.programs_run:
            return False
        return bool(
            {name for name, _ in self.options - other.options} & {name for name, _ in other.options - self.options}
        )


def of_skill(body: str, evidence: Sequence[str] = ()) -> Commands:
    """`evidence` has the steps that it was saved on, by which a command is found in plain prose."""
    fenced = [line for block in _FENCED.findall(body) for line in block.replace("\\\n", " ").splitlines()]
    prose = _FENCED.sub("", body)
    inline = [span for span in _INLINE.findall(prose) if " " in span.strip() or span.startswith("./")]
    cited = [step.removeprefix("Command: ") for step in evidence if step.startswith("Command: ")]
    lines = [*fenced, *_LINES.findall(prose), *inline, *(command for command in cited if command in prose)]
    given = {command for line in lines[:_MOST_LINES] for command in _parsed(line[:_LONGEST_LINE])}
    return Commands(frozenset(given), frozenset(_OPTION_IN_PROSE.findall(body)))


def _parsed(line: str) -> Iterator[Command]:
    line = re.sub(r"^\s*(?:\$|Command:|Call:) ", "", line)
    for part in re.split(r"&&|\|\||;", _TRIMMING.sub("", _PLACEHOLDER.sub("_", line))):
        try:
            words = shlex.split(re.sub(r"(?:^|\s)#.*", "", part))
        except ValueError:
            words = part.split()
        while words and (words[0] in _WRAPPERS or re.match(r"\w+=", words[0])):
            if (word := words.pop(0)) not in _WRAPPERS:
                yield Command(_SETTING, (word,))
        if len(words) > 1 and words[0] in _SHELLS and not words[1].startswith("-"):
            words.pop(0)
        if words:
            yield Command(words[0].removeprefix("./"), _arranged(words[1:]))


def _arranged(words: list[str]) -> tuple[str, ...]:
    """What comes before any option, and then each option with what follows it, sorted."""
    groups = [""]
    for word in words:
        if word.startswith("-"):
            groups.append(word.replace("=", " ", 1))
        else:
            groups[-1] += f" {word.removeprefix('./')}"
    return (groups[0].strip(), *sorted(groups[1:]))


def _name_parts(program: str) -> set[str]:
    """So that deploy-staging.sh is held against deploy-prod.sh."""
    return {program, *wording.words(re.sub(r"\.\w+$", "", program.rpartition("/")[2]))}
