"""What happened in a session up to one turn: the user's words and the steps taken. It is all the evidence there is."""

import json
import re
from dataclasses import dataclass
from typing import Any

from perdure.learning import wording
from perdure.schemas.skills import SkillEvidence
from perdure.store import traces, turns
from perdure.store.database import Query
from perdure.store.turn_records import TurnRecord

# Their results only repeat what Perdure holds already, so they prove nothing.
_BOOKKEEPING = frozenset(
    "memory skills_list skill_view skill_manage session_search todo find_tools read_output".split()  # noqa: SIM905
)
_WRAPPERS = {"sudo", "env", "time", "nice", "nohup", "exec", "command"}
_SET_UP = re.compile(r"\A(?:(?:cd|export|source|set|\.) [^;&|\n]*(?:&&|;|\n)\s*)+")
_TRIMMING = re.compile(r"(?:\s*2>(?:&1|/dev/null)|\s*\|\s*(?:head|tail)\b[^|;&]*)+\Z")
_GIVEN = 20  # characters from which a value that the user typed is an answer, and no mere name


@dataclass(frozen=True)
class UserMessage:
    id: int
    session_id: str
    turn_id: str
    text: str


@dataclass(frozen=True)
class Step:
    id: str
    turn_id: str
    name: str
    arguments: dict[str, Any]
    ok: bool
    output: str = ""
    exit_code: int | None = None

    @property
    def command(self) -> str:
        return str(self.arguments.get("command", "")).strip() if self.name == "terminal" else ""

    @property
    def bare_command(self) -> str:
        """Without a `cd … &&` before it, or a `2>&1 | tail` after it."""
        return _TRIMMING.sub("", _SET_UP.sub("", self.command)) or self.command

    @property
    def succeeded(self) -> bool:
        """A command that was only started in the background has not succeeded yet."""
        return self.ok and (not self.command or self.exit_code == 0)

    @property
    def program(self) -> str:
        """The first program that a command runs, past `cd` and variables; for other tools, the tool."""
        for part in re.split(r"&&|[;|\n]", self.command):
            names = [word for word in part.split() if word not in _WRAPPERS and not re.match(r"\w+=", word)]
            if names and names[0] not in ("cd", "export", "set"):
                return names[0].rpartition("/")[2]
        return self.name

    @property
    def written(self) -> str:
        """The step on one line, as a worked example has it."""
        if self.command and len(self.command.splitlines()) == 1:
            return f"Command: {self.command}"
        return f"Call: {self.name} {json.dumps(self.arguments, ensure_ascii=False, sort_keys=True)}"

    def appears_in(self, text: str) -> bool:
        if self.written in text:
            return True
        if self.command:
            flat = wording.squeeze(text)
            parts = self.bare_command.split(" && ")
            return _holds(flat, self.bare_command) or all(_holds(flat, part) for part in parts)
        values = [value for value in self.arguments.values() if isinstance(value, str) and len(value) > 3]
        return self.name in text and any(value in text for value in values)

    def is_given_in(self, message: str) -> bool:
        """Whether the message hands over the command, or the call's longest value, such as a query."""
        values = [self.bare_command, max(map(str, self.arguments.values()), key=len, default="")]
        values += re.findall(r'"([^"]+)"', self.command)
        is_typed = any(len(value) >= _GIVEN and wording.quotes(message, value) for value in values)
        return is_typed or (bool(self.command) and self.appears_in(message))

    def cited(self) -> SkillEvidence:
        return SkillEvidence(call=self.id, step=self.written[:500], ok=self.succeeded)


@dataclass(frozen=True)
class Trace:
    turn_id: str
    said: tuple[UserMessage, ...] = ()
    steps: tuple[Step, ...] = ()

    def steps_of(self, turn_id: str) -> list[Step]:
        return [step for step in self.steps if step.turn_id == turn_id]

    @property
    def users_words(self) -> str:
        return "\n".join(said.text for said in self.said)


def _holds(text: str, command: str) -> bool:
    """A bare word such as `make` may be prose, and `tally put` is not shown by `tally put-all`."""
    command = wording.squeeze(command)
    if command not in text:
        return False
    if " " in command or "/" in command:
        return bool(re.search(rf"(?<![\w-]){re.escape(command)}(?![\w-])", text))
    return bool(re.search(rf"(?:(?<=`)|(?<=` )|(?<=sh )){re.escape(command)}(?= ?`)", text))


def asks_for_help(step: Step) -> bool:
    return bool(re.search(r"^(?:man|which|type)\s|\s(?:--help|-h|help|--version)(?:\s*$|\s+[|2])", step.command))


async def read(db: Query, turn: TurnRecord) -> Trace:
    """A sub-agent's messages come from another model, so the user's words are those of the turn that started it."""
    spoken = await turns.get(db, turn.root_id) if turn.parent_id else turn
    said = await traces.user_messages(db, UserMessage, spoken.session_id, spoken.number)
    steps = await traces.steps(db, Step, turn.session_id, turn.number)
    return Trace(turn.id, tuple(said), tuple(step for step in steps if step.name not in _BOOKKEEPING))
