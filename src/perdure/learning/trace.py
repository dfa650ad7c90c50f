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
_CORRECTION = re.compile(
    r"""^\W*(?:no(?:pe)?\s*[,.!:;—-](?!\s*(?:thank|that'?s\ (?:all|it|fine)))
            |no\ (?:use|run|do|it|that|you|i\ (?:said|meant))\b|not\ (?:like\ )?th(?:at|is)\b|not\ quite|actually\b
            |wrong\b|incorrect\b|don'?t\ (?!worry)|do\ not\b|stop\ \w+ing|不对|错了)
        |\b(?:(?:that|this|it)(?:'s|\ is|\ was)\ (?:wrong|incorrect|not\ (?:right|correct|it|how|what|the))
            |(?:that|this|it)\ (?:did|does)(?:n'?t|\ not)\ work|that\ failed|should\ have|instead
            |(?:right|correct)\ (?:command|way|one|form|format|syntax)|i\ (?:said|meant|told\ you|asked\ for))\b""",
    re.I | re.X,
)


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
            command = wording.squeeze(self.command)
            flat = wording.squeeze(text)
            # A bare word such as `make` may be prose, and `tally put` is not shown by `tally put-all`.
            edge = (r"(?<![\w-])", r"(?![\w-])") if " " in command else (r"(?:(?<=`)|(?<=` )|(?<=sh ))", r"(?= ?`)")
            return command in flat and bool(re.search(re.escape(command).join(edge), flat))
        values = [value for value in self.arguments.values() if isinstance(value, str) and len(value) > 3]
        return self.name in text and any(value in text for value in values)

    def cited(self) -> SkillEvidence:
        return SkillEvidence(call=self.id, step=self.written[:500], ok=self.succeeded)


@dataclass(frozen=True)
class Trace:
    turn_id: str
    said: tuple[UserMessage, ...] = ()
    steps: tuple[Step, ...] = ()

    def steps_of(self, turn_id: str) -> list[Step]:
        return [step for step in self.steps if step.turn_id == turn_id]

    def correction(self) -> tuple[UserMessage, list[UserMessage]] | None:
        """If the turn holds a correction: the request that went wrong, and the corrections since."""
        at = max((n for n, said in enumerate(self.said) if said.turn_id == self.turn_id), default=0)
        end = at + 1
        while at > 0 and self._corrects(self.said[at], self.said[at - 1]):
            at -= 1
        return (self.said[at], [*self.said[at + 1 : end]]) if at + 1 < end else None

    def _corrects(self, said: UserMessage, before: UserMessage) -> bool:
        if _CORRECTION.search(said.text[:300].replace("’", "'")):
            return True
        # After a failure, handing over the command is a correction in any language.
        failed = any(not step.ok for step in self.steps_of(before.turn_id)[-1:])
        return failed and any(
            s.command and s.succeeded and s.appears_in(said.text) for s in self.steps_of(said.turn_id)
        )

    def recovery(self) -> Step | None:
        """The last step of the turn that got a program to work after it had failed."""
        steps = self.steps_of(self.turn_id)
        for at, step in reversed([*enumerate(steps)]):
            earlier = [each for each in steps[:at] if each.program == step.program]
            failed = {each.written for each in earlier if not each.ok}
            if step.command and not step.ok:
                return None
            if step.command and step.succeeded and not asks_for_help(step) and failed - {step.written}:
                return step
        return None


def asks_for_help(step: Step) -> bool:
    return bool(re.search(r"^(?:man|which|type)\s|\s(?:--help|-h|help|--version)(?:\s*$|\s+[|2])", step.command))


async def read(db: Query, turn: TurnRecord) -> Trace:
    """A sub-agent's messages come from another model, so the user's words are those of the turn that started it."""
    spoken = await turns.get(db, turn.root_id) if turn.parent_id else turn
    said = await traces.user_messages(db, UserMessage, spoken.session_id, spoken.number)
    steps = await traces.steps(db, Step, turn.session_id, turn.number)
    return Trace(turn.id, tuple(said), tuple(step for step in steps if step.name not in _BOOKKEEPING))
