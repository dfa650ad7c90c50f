"""Reads a shell command for what it would do."""

import posixpath
import re
from dataclasses import dataclass, field, replace
from itertools import takewhile

from perdure.tools.risk import programs
from perdure.tools.risk.effects import Change, Effects, Reach, Risk, Surroundings
from perdure.tools.risk.paths import DOWNLOADED, UNKNOWN, absolute, is_secret_path
from perdure.tools.risk.syntax import Invocation, Shell, Values

_DEEPEST = 8
_MOST_PROGRAMS = 20_000
_TOO_DEEP = Risk("data", "is nested too deeply, or is too long, to be checked")
_PYTHON = re.compile(r"python[\d.]*")
_PERDURE_ONLY_SHOWS = re.compile(
    r"(--version|--help|-h|status|logs|doctor|usage|search|agents|diff|ps)\b|(approvals|tools)( --json)?$"
    r"|(sessions|memory|skills|cron|mcp|backends|sandboxes|config) (list|show|get)\b"
)
_PERDURE_SOCKET = re.compile(r"control\.sock|/tmp/perdure-\d+-|/var/lib/perdure/homes")


def read_command(command: str, around: Surroundings) -> Effects:
    reader = _Reader(around)
    try:
        reader.read(command, [around.directory])
    except RecursionError:
        reader.effects.add(Effects([_TOO_DEEP], may_write=True))
    return reader.effects


@dataclass
class _Reader:
    around: Surroundings
    effects: Effects = field(default_factory=Effects)
    variables: dict[str, Values] = field(default_factory=dict)
    depth: int = 0
    programs_seen: int = 0

    def read(self, command: str, directories: Values, given: Values | None = None) -> Values:
        if command.startswith(DOWNLOADED):
            self._note("remote", "runs a downloaded script")
        if UNKNOWN in command:
            self.effects.may_write = True
        self.depth += 1
        if self.depth > _DEEPEST:
            raise RecursionError
        known = {"HOME": [self.around.home], "TMPDIR": ["/tmp"], "$": ["*"], "RANDOM": ["*"], "USER": ["*"]}
        self.variables = known | self.variables
        printed = Shell(self._run, directories, self.variables).read(command.replace(UNKNOWN, "${_}"), given)
        self.depth -= 1
        return printed

    def _run(self, call: Invocation) -> Values:
        self.programs_seen += 1
        if self.programs_seen > _MOST_PROGRAMS:
            raise RecursionError
        self._note_changes([path for path in call.written if not re.fullmatch(r"/dev/(null|std\w+)", path)], call)
        self._note_secrets(call.read, call)
        if not call.words:
            return []
        program = posixpath.basename(call.words[0])
        arguments = call.words[1:]
        if (inner := programs.wrapped_by(program, arguments)) is not None:
            return self._run_wrapped(program, inner, call)
        if program in (*programs.SHELLS, "eval"):
            return self._run_script(program, arguments, call)
        if program == "git":
            folder, arguments = programs.git_parts(arguments)
            call = replace(call, directories=self._places([folder], call))
        self._judge(program, arguments, call)
        return programs.printed_by(program, arguments, call.input, call.directories)

    def _run_wrapped(self, wrapper: str, inner: Values, call: Invocation) -> Values:
        if wrapper == "ssh":
            self._run_remotely(" ".join(inner), call)
            return [UNKNOWN]
        if wrapper in ("xargs", "parallel") and inner:
            inner = _filled(inner, call.words, call.input or [UNKNOWN])
            if posixpath.basename(inner[0]) in ("rm", "unlink"):
                self._note("files", "deletes many files in a way that cannot be undone", self._places(inner[1:], call))
        return self._run(replace(call, words=inner))

    def _run_script(self, shell: str, arguments: Values, call: Invocation) -> Values:
        operands = programs.operands_of(arguments)
        if shell == "eval":
            return self.read(" ".join(arguments), call.directories, call.input)
        if given := next((at for at, word in enumerate(arguments, 1) if re.fullmatch(r"-\w*c", word)), None):
            script, *parameters = programs.operands_of(arguments[given:]) or [""]
            self.variables |= {str(number): [value] for number, value in enumerate(parameters[:10])}
            return self.read(script, call.directories, call.input)
        if DOWNLOADED in operands[:1]:
            return self.read(DOWNLOADED, call.directories)
        if operands and "-s" not in arguments:
            self._judge(shell, arguments, call)
            return [UNKNOWN]
        return [path for script in call.input for path in self.read(script, call.directories)]

    def _run_remotely(self, command: str, call: Invocation) -> None:
        remote = _Reader(Surroundings("/~"), depth=self.depth)
        remote.read(command or "sh", ["/~"], call.input)
        reasons = [risk.reason for risk in remote.effects.risks if not risk.only_if_there]
        reasons += [f"removes {change.named}" for change in remote.effects.changes if change.removes]
        if reasons:
            self._note("remote", f"{reasons[0].replace(UNKNOWN, '…')}, on another machine")

    def _judge(self, program: str, arguments: Values, call: Invocation) -> None:
        changed = programs.changed_by(program, arguments)
        self._note_changes(changed, call, removes=program in programs.REMOVERS)
        self.effects.may_write |= not programs.only_reads(program, arguments)
        if program in programs.PRIVILEGED:
            self._note("machine", f"runs {program}, which is privileged")
        if reach := programs.harm_of(program, arguments):
            reached = changed or programs.operands_of(arguments[1:])
            paths = tuple(self._places(reached, call))
            reason = f"uses {program} in a way that cannot be undone"
            self.effects.risks.append(Risk(reach, reason, paths, removes=program == "rm"))
        elif program == "git" and arguments[:1] == ["checkout"] and not {"-b", "-B", "--orphan"} & {*arguments}:
            paths = tuple(self._places(programs.operands_of(arguments[1:]), call))
            self.effects.risks.append(Risk("files", "uses git to discard changes to files", paths, only_if_there=True))
        if program not in programs.SHOWS_NO_CONTENT:
            self._note_secrets(arguments, call)
        if program == "find":
            self._run_for_each_found(arguments, call)
        if _PYTHON.fullmatch(program):
            self._run_python(arguments, call)
        self._note_perdure(program, arguments, call)

    def _run_for_each_found(self, arguments: Values, call: Invocation) -> None:
        found = programs.printed_by("find", arguments, [], call.directories)
        for position, word in enumerate(arguments, 1):
            if word in ("-exec", "-execdir", "-ok"):
                inner = list(takewhile(lambda each: each not in (";", "+"), arguments[position:]))
                self._run(replace(call, words=_filled(inner, [], found)))

    def _run_python(self, arguments: Values, call: Invocation) -> None:
        from perdure.tools.risk.python_code import read_python  # Python starts commands, and so imports this module

        sources = call.input
        if "-c" in arguments:
            sources = arguments[arguments.index("-c") + 1 :][:1]
        for source in sources:
            self.effects.add(read_python(source, replace(self.around, directory=call.directories[0])))
        if DOWNLOADED in sources and not programs.operands_of(arguments):
            self._note("remote", "runs a downloaded script")

    def _note_perdure(self, program: str, arguments: Values, call: Invocation) -> None:
        line = " ".join(arguments)[:10_000]
        if _PYTHON.fullmatch(program) and (module := re.search(r"(?:^| )-m ?perdure[\w.]*(?: |$)", line)):
            program = "perdure"
            line = line[module.end() :]
        if program == "perdure" and not _PERDURE_ONLY_SHOWS.match(line):
            self._note("perdure", "gives orders to Perdure itself")
        home = self.around.perdure_home
        names_socket = _PERDURE_SOCKET.search(line) or (home and f"{home}/run" in line)
        if names_socket and program not in programs.SHOWS_NO_CONTENT:
            self._note("perdure", "reaches Perdure's own sockets or data")

    def _note_changes(self, paths: Values, call: Invocation, removes: bool = False) -> None:
        for named in dict.fromkeys(paths):
            self.effects.add(Effects(may_write=True, uses_paths=True))
            self.effects.changes += [Change(path, named, removes) for path in self._places([named], call)]

    def _note_secrets(self, words: Values, call: Invocation) -> None:
        # Seen from a folder such as ~/.aws, a plain name is a secret's too.
        for word in dict.fromkeys(words):
            self.effects.uses_paths = True
            paths = self._places([word], call)
            if is_secret_path(word) or (not word.startswith("-") and any(map(is_secret_path, paths))):
                self._note("secret", f"reads {word.replace(UNKNOWN, '…')}, which may hold secrets", paths)

    def _places(self, paths: Values, call: Invocation) -> Values:
        return [absolute(path, directory) for path in paths for directory in call.directories]

    def _note(self, reach: Reach, reason: str, paths: Values | None = None) -> None:
        self.effects.risks.append(Risk(reach, reason, tuple(paths or ())))


def _filled(command: Values, wrapper: Values, found: Values) -> Values:
    """A command of xargs or find, with the paths that it gets in place of its mark, or else at its end."""
    mark = "{}"
    if option := re.search(r" -I ?(\S+)", " ".join(wrapper)):
        mark = option[1]
    if not any(mark in word for word in command):
        return [*command, *found]
    filled = []
    for word in command:
        filled += [word.replace(mark, path) for path in found] if mark in word else [word]
    return filled
