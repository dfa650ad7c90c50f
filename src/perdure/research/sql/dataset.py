"""Reads a folder of databases and questions, and splits each database's questions."""

import hashlib
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field, field_validator

from perdure.core.errors import UsageError
from perdure.core.settings.section import suggest
from perdure.research.batches import read_lines
from perdure.research.sql import judge

QUESTIONS = "questions.jsonl"
_SUFFIXES = (".sqlite", ".sqlite3", ".db")
_HEADER = b"SQLite format 3\0"


class Question(BaseModel, frozen=True, str_strip_whitespace=True):
    db: str = Field(pattern=r"^\w[\w .-]{0,99}$", description="The database's file name, without its suffix.")
    question: str = Field(min_length=1, max_length=20_000)
    sql: str = Field(min_length=1, max_length=20_000, description="The right query.")

    @field_validator("sql")
    @classmethod
    def _without_semicolon(cls, sql: str) -> str:
        return sql.rstrip("; \n")

    @property
    def id(self) -> str:
        return hashlib.sha256(f"{self.question}\0{self.sql}".encode(errors="replace")).hexdigest()[:12]


@dataclass(frozen=True)
class Database:
    name: str
    path: Path
    digest: str  # of the file
    experience: list[Question]
    unseen: list[Question]

    def accepts(self, question: Question, sql: str, parameters: Sequence[judge.Value] = ()) -> bool:
        """Whether `sql` gives the right query's rows. A constant, such as SELECT 3, is a guess and no answer."""
        right = judge.run(self.path, question.sql)
        try:
            given = judge.run(self.path, sql, parameters)
        except judge.QueryError:
            return False
        if right.reads_a_table and not given.reads_a_table:
            return False
        return judge.same_rows(given.rows, right.rows, judge.is_ordered(question.sql))


@dataclass(frozen=True)
class Split:
    seed: int
    experience: int
    unseen: int  # at most


def load(folder: Path, names: list[str], split: Split) -> list[Database]:
    """The named databases in that order, or else all by name."""
    if not (folder / QUESTIONS).is_file():
        raise UsageError(f"There is no file {folder / QUESTIONS}. Give a folder that has it beside SQLite databases.")
    questions: dict[str, list[Question]] = {}
    for question in read_lines(folder / QUESTIONS, Question):
        questions.setdefault(question.db, []).append(question)
    for name in names:
        if name not in questions:
            raise UsageError(f"{folder / QUESTIONS} has no database {name!r}; {suggest(name, sorted(questions))}")
    chosen = dict.fromkeys(names or sorted(questions))
    return [_database(folder, name, questions[name], split) for name in chosen]


def _database(folder: Path, name: str, given: list[Question], split: Split) -> Database:
    path = _file_of(folder, name)
    questions = _distinct(given)
    if len(questions) <= split.experience:
        raise UsageError(
            f"{name} has {len(questions)} different questions, so none is left for the test after {split.experience}. "
            "Lower --experience, or leave it out with --databases."
        )
    for question in questions:
        try:
            judge.run(path, question.sql)
        except judge.QueryError as error:
            raise UsageError(f"The right query for {question.question!r} fails on {path}: {error}.") from error
    # The test is taken from one end and the experience from the other, so a larger test keeps the trials made so far.
    random.Random(f"{split.seed} {name}").shuffle(questions)
    experience = questions[-split.experience :]
    unseen = questions[: -split.experience][: split.unseen]
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return Database(name, path, digest, experience, unseen)


def _distinct(questions: list[Question]) -> list[Question]:
    """Of those that share their words or their query, the first. The others would not be unseen."""
    kept = []
    seen: set[str] = set()
    for question in questions:
        forms = {" ".join(text.lower().split()) for text in (question.question, question.sql)}
        if seen.isdisjoint(forms):
            kept.append(question)
        seen |= forms
    return kept


def _file_of(folder: Path, name: str) -> Path:
    candidates = [folder / f"{name}{suffix}" for suffix in ("", *_SUFFIXES)]
    path = next((each for each in candidates if each.is_file()), None)
    if not path:
        raise UsageError(f"{QUESTIONS} names the database {name!r}, but there is no file {folder / name}.sqlite.")
    try:
        with path.open("rb") as file:
            header = file.read(len(_HEADER))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if header != _HEADER:
        raise UsageError(f"{path} is not a SQLite database.")
    return path


def groups(databases: list[Database]) -> list[list[Database]]:
    """Pairs, in order; an odd one joins the last pair. The control borrows within a group."""
    pairs = [databases[start : start + 2] for start in range(0, len(databases), 2)]
    if len(pairs) > 1 and len(pairs[-1]) == 1:
        odd = pairs.pop()
        pairs[-1] += odd
    return pairs
