"""What the experiment has measured so far. It is kept in the home, so that a run resumes and can be reported on."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from perdure.core.home import read_json, write_private
from perdure.core.ids import token
from perdure.research.sql.dataset import Database, Question

ArmName = Literal["off", "control", "full"]
ARMS: tuple[ArmName, ...] = ("off", "control", "full")


class Shown(BaseModel, frozen=True):
    """The learned text that was in front of the model."""

    in_prompt: str = ""
    in_messages: str = ""

    @property
    def characters(self) -> int:
        return len(self.in_prompt) + len(self.in_messages)


class Trial(BaseModel):
    """The first attempt at a question."""

    question: str  # its id
    session: str
    query: str  # the one that was judged
    success: bool
    steps: int
    tokens: int
    shown: Shown


class Lesson(BaseModel):
    """A question of the experience phase."""

    trial: Trial
    tokens: int  # of the attempt, the feedback and the review
    review: str  # its status
    changes: int


class Record(BaseModel):
    """Of one arm on one database. Both tables are by the question's id."""

    owner: str
    lessons: dict[str, Lesson] = {}
    trials: dict[str, Trial] = {}

    def trials_of(self, questions: list[Question]) -> list[Trial]:
        return [self.trials[question.id] for question in questions if question.id in self.trials]


def digest(*identity: object) -> str:
    return hashlib.sha256(repr(identity).encode(errors="replace")).hexdigest()[:8]


@dataclass
class Records:
    folder: Path
    run: str

    @classmethod
    def open(cls, folder: Path, identity: str, fresh: bool) -> "Records":
        """After a fresh start, the same experiment means the new run."""
        pointer = folder / f"{identity}.run"
        if fresh:
            write_private(pointer, token(8))
        if pointer.is_file():
            return cls(folder, pointer.read_text())
        return cls(folder, identity)

    def read(self, arm: ArmName, database: Database, lender: Database) -> Record:
        """An arm's owner depends on all that it could have learned, and on nothing else."""
        identity: list[object] = [database.name, database.digest]
        if arm == "full":
            identity.append([question.id for question in database.experience])
        if arm == "control":
            identity.append(self.read("full", lender, lender).owner)
        owner = f"eval-{self.run}-{digest(*identity)}-{arm}"
        return Record.model_validate({"owner": owner} | read_json(self.folder / f"{owner}.json"))

    def write(self, record: Record) -> None:
        write_private(self.folder / f"{record.owner}.json", record.model_dump_json())
