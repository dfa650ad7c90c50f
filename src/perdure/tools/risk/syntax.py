"""Walks a shell command's syntax tree, following `cd`, variables, pipes and loops, to the programs that it runs.

A word may have several values, as a loop's variable does. All of them are kept, up to a limit.
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import islice, product

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from perdure.tools.risk.paths import DOWNLOADED, LONGEST_PATH, UNKNOWN, absolute

Values = list[str]

_MOST_VALUES = 64
_LONGEST_PIPELINE = 500  # the parser takes quadratic time over one
# It does so over many malformed commands too, so a long one is handed over in pieces, between which it can be given up.
_PIECE_BYTES = 1000
_PARSE_SECONDS = 2
_WORDS = {"word", "number", "string", "raw_string", "ansi_c_string", "concatenation", "simple_expansion", "expansion"}
_WRITING = {">", ">>", ">|", "&>", "&>>", ">&"}
_MAY_BE_SKIPPED = {"if_statement", "case_statement", "while_statement", "function_definition"}


@dataclass(frozen=True)
class Invocation:
    """One program, as the shell would start it. A lone redirection has no words."""

    words: Values
    directories: Values  # where it may run
    input: Values = field(default_factory=list)  # what a pipe or a here-document gives it
    written: Values = field(default_factory=list)
    read: Values = field(default_factory=list)


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


@dataclass
class Shell:
    run: Callable[[Invocation], Values]  # is told of each program, and says what it may print
    directories: Values
    variables: dict[str, Values]
    _earlier_directories: list[Values] = field(default_factory=list)
    _parse_seconds: float = 0

    def read(self, command: str, given: Values | None = None) -> Values:
        root = self._parse(command)
        printed = self._visit(root, given or [])
        if root.has_error:  # the parser may have passed over a part, and the shell may know better
            for piece in dict.fromkeys(re.split(r"[;&|()`\n]+", command)):
                with self._subshell():
                    self._visit(self._parse(re.sub("['\"]", "", piece)), [])
        return printed

    def _parse(self, command: str) -> Node:
        if any(line.count("|") > _LONGEST_PIPELINE for line in command.split("\n")):
            raise RecursionError
        source = command.replace("\\\n", " ").encode(errors="replace")
        if len(source) > _PIECE_BYTES:
            self._try_in_time(source)
        return Parser(_language()).parse(source).root_node

    def _try_in_time(self, source: bytes) -> None:
        """Raise unless the parser gets through it in the processor time that is left."""
        deadline = time.thread_time() + _PARSE_SECONDS - self._parse_seconds

        def read(offset: int, _: object) -> bytes:
            if time.thread_time() > deadline:
                return b""
            return source[offset : offset + _PIECE_BYTES]

        Parser(_language()).parse(read)
        self._parse_seconds = _PARSE_SECONDS - (deadline - time.thread_time())
        if self._parse_seconds > _PARSE_SECONDS:
            raise RecursionError

    def _visit(self, node: Node, given: Values) -> Values:
        """Returns what the node may print."""
        if node.type == "command":
            return self._command(node, given)
        if node.type == "redirected_statement":
            return self._redirected(node, given)
        if node.type == "pipeline":
            return self._pipeline(node.named_children, given)
        if node.type == "for_statement":
            return self._loop(node, given)
        if node.type == "variable_assignment":
            return self._assign(node)
        if node.type in _WORDS:
            self._values(node)  # for the commands in it
            return []
        if node.type in ("subshell", "command_substitution", "process_substitution"):
            with self._subshell():
                return self._in_order(node.named_children, given)
        if node.type in _MAY_BE_SKIPPED:
            with self._optional():
                return self._in_order(node.named_children, given)
        return self._in_order(node.named_children, given)

    def _in_order(self, nodes: Iterable[Node], given: Values) -> Values:
        printed = []
        for node in nodes:
            printed += self._visit(node, given)
        return _bounded(printed)

    def _pipeline(self, stages: list[Node], given: Values) -> Values:
        for stage in stages:
            with self._subshell():
                given = self._visit(stage, given)
        return given

    def _loop(self, node: Node, given: Values) -> Values:
        values = self._all_values(node.children_by_field_name("value"))
        self.variables[_text(node.child_by_field_name("variable"))] = _bounded(values) or [UNKNOWN]
        return self._in_order(node.children_by_field_name("body"), given)

    def _assign(self, node: Node) -> Values:
        values = self._all_values(node.children_by_field_name("value"))
        self.variables[_text(node.child_by_field_name("name"))] = _bounded(values, LONGEST_PATH) or [""]
        return []

    def _command(self, node: Node, given: Values) -> Values:
        self._in_order((child for child in node.named_children if child.type == "variable_assignment"), [])
        name = node.child_by_field_name("name")
        words = self._all_values([*(name.named_children if name else []), *node.children_by_field_name("argument")])
        redirections = node.children_by_field_name("redirect")
        given = self._input(redirections) or given
        self._files(redirections)
        if words and self._follow_builtin(words[0], words[1:], given):
            return []
        return self.run(Invocation(words, self.directories, given))

    def _follow_builtin(self, name: str, arguments: Values, given: Values) -> bool:
        operands = [word for word in arguments if not word.startswith("-")]
        if name == "popd" or (name == "cd" and "-" in arguments):
            self.directories = self._earlier_directories.pop() if self._earlier_directories else [UNKNOWN]
        elif name in ("cd", "pushd"):
            self._earlier_directories.append(self.directories)
            targets = operands or self.variables["HOME"]
            self.directories = _bounded(absolute(*pair) for pair in product(targets, self.directories))
        elif name == "read":
            self.variables |= dict.fromkeys(operands, given or [UNKNOWN])
        else:
            return False
        return True

    def _redirected(self, node: Node, given: Values) -> Values:
        redirections = [child for child in node.named_children if child.type.endswith("_redirect")]
        printed = self._in_order(node.children_by_field_name("body"), self._input(redirections) or given)
        self._files(redirections)  # afterwards, since the parser gives them the whole of `cd a && b > c`
        for redirection in redirections:
            if redirection.type == "heredoc_redirect":  # it holds the rest of its line
                self._files(redirection.children_by_field_name("redirect"))
                rest = [child for child in redirection.named_children if child.type == "pipeline"]
                printed = self._in_order([*rest, *redirection.children_by_field_name("right")], printed) or printed
        return printed

    def _input(self, redirections: list[Node]) -> Values:
        given = []
        for redirection in redirections:
            if redirection.type == "file_redirect" and _operator(redirection) == "<":
                for source in redirection.children_by_field_name("destination"):
                    given += self._visit(source, []) or [UNKNOWN]
            elif redirection.type == "herestring_redirect":
                given += self._all_values(redirection.named_children)
            for body in redirection.named_children:
                if body.type == "heredoc_body":
                    self._in_order(body.named_children, [])
                    given.append(_text(body))
        return given

    def _files(self, redirections: list[Node]) -> None:
        for redirection in redirections:
            targets = redirection.children_by_field_name("destination")
            operator = _operator(redirection)
            if operator == "<":
                files = self._all_values(target for target in targets if target.type in _WORDS)
                self.run(Invocation([], self.directories, read=files))
            elif operator in _WRITING:
                files = [file for file in self._all_values(targets) if operator != ">&" or not file.isdigit()]
                self.run(Invocation([], self.directories, written=files))

    def _all_values(self, nodes: Iterable[Node]) -> Values:
        return [value for node in nodes for value in self._values(node)]

    def _values(self, node: Node) -> Values:
        text = _text(node)
        if node.type == "word":
            text = re.sub(r"\\(.)", r"\1", text)
            is_first = not (node.parent and node.parent.type == "concatenation" and node.prev_sibling)
            if is_first and re.match(r"~(/|$)", text):
                return [home + text[1:] for home in self.variables["HOME"]]
            return [re.sub("^~", UNKNOWN, text) if is_first else text]
        if node.type in ("raw_string", "ansi_c_string"):
            return [text.removeprefix("$")[1:-1]]
        if node.type == "string":
            return self._quoted(node)
        if node.type == "concatenation":
            return _joined([self._values(part) for part in node.children])
        if node.type in ("simple_expansion", "expansion"):
            return self._expanded(node)
        if node.type == "command_substitution":
            return self._visit(node, []) or [UNKNOWN]
        printed = self._in_order(node.named_children, [])
        if node.type == "process_substitution":
            return [DOWNLOADED if DOWNLOADED in printed else "/dev/fd/63"]
        if node.type == "array":
            return [UNKNOWN]
        return [text]

    def _quoted(self, node: Node) -> Values:
        """From the source, since the parser leaves some white space out of the parts."""
        source = node.text or b""
        parts = []
        position = 1
        for part in node.named_children:
            if part.type != "string_content":
                parts += [[_unescaped(source[position : part.start_byte - node.start_byte])], self._values(part)]
                position = part.end_byte - node.start_byte
        return _joined([*parts, [_unescaped(source[position:-1])]])

    def _expanded(self, node: Node) -> Values:
        self._in_order((part for part in node.named_children if part.type != "variable_name"), [])
        # Cutting off an ending, as in ${file%.txt}, leaves a path in its folder.
        found = re.fullmatch(r"\s*\$\{?([\w$]+?)(%[^/]*|:\?.*)?\}?", _text(node)[:LONGEST_PATH])
        if not found:
            return [UNKNOWN]
        if found[1] == "PWD":
            return self.directories
        return self.variables.get(found[1], [UNKNOWN])

    @contextmanager
    def _subshell(self) -> Iterator[None]:
        directories = self.directories
        yield
        self.directories = directories

    @contextmanager
    def _optional(self) -> Iterator[None]:
        directories = self.directories
        yield
        self.directories = _bounded([*directories, *self.directories])


def _text(node: Node | None) -> str:
    if not node or not node.text:
        return ""
    return node.text.decode(errors="replace")


def _operator(redirection: Node) -> str:
    return next((child.type for child in redirection.children if not child.is_named), "")


def _unescaped(quoted: bytes) -> str:
    return re.sub(r'\\([$`"\\])', r"\1", quoted.decode(errors="replace"))


def _joined(parts: list[Values]) -> Values:
    return _bounded(map("".join, islice(product(*parts), _MOST_VALUES + 1)), longest=1_000_000)


def _bounded(values: Iterable[str], longest: int | None = None) -> Values:
    distinct = list(dict.fromkeys(value[:longest] for value in values))
    if len(distinct) > _MOST_VALUES:
        return [*distinct[: _MOST_VALUES - 1], UNKNOWN]
    return distinct
