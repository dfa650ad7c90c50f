"""What was found in another agent's home, in Perdure's terms."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, TypedDict

from pydantic import ValidationError

from perdure.core.errors import UsageError
from perdure.core.settings import describe
from perdure.schemas.jobs import JobOptions
from perdure.schemas.memory import FactKind
from perdure.schemas.skills import SkillVerb

Table = dict[str, Any]  # as it was read from a file
WORKSPACE = "\0workspace\0"  # stands for the owner's workspace in a job's text, quoted for a shell


class PlannedFact(TypedDict):
    text: str
    kind: FactKind
    source: str
    time: str | None


class Skipped(TypedDict):
    what: str
    reason: str


@dataclass(frozen=True)
class PlannedJob:
    """Its values are as the source has them. The service checks them."""

    key: str
    name: str
    schedule: str
    prompt: str
    options: JobOptions
    next_run: datetime | None = None  # with the source's offset from UTC, if `tells_offset`
    tells_offset: bool = False
    is_off: bool = False


@dataclass
class ImportPlan:
    source: str
    path: Path
    persona: str = ""
    facts: list[PlannedFact] = field(default_factory=list)
    skills: dict[str, Path] = field(default_factory=dict)  # by the names that they will have
    skill_marks: dict[str, list[SkillVerb]] = field(default_factory=dict)
    model: Table = field(default_factory=dict)
    model_key: str = ""  # for the address in `model`, and no other
    fallbacks: list[Table] = field(default_factory=list)
    settings: dict[tuple[str, ...], Any] = field(default_factory=dict)  # each arrives whole or not at all
    allowed: list[str] = field(default_factory=list)
    hooks: list[Table] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)  # by their paths in the owner's workspace
    keys: dict[str, str] = field(default_factory=dict)
    jobs: list[PlannedJob] = field(default_factory=list)
    history: Callable[[], Iterator[Table]] = field(default=lambda: iter(()))
    skipped: list[Skipped] = field(default_factory=list)
    unreadable: bool = False

    def skip(self, what: object, reason: str) -> None:
        entry = Skipped(what=str(what), reason=reason)
        if entry not in self.skipped:
            self.skipped.append(entry)

    def skip_rest(self, where: str, table: Table, handled: str) -> None:
        if rest := sorted(str(key) for key, value in table.items() if key not in handled.split() and value is not None):
            self.skip(f"{where}: {', '.join(rest)}", "Perdure has no counterpart, or sets it in another way.")

    def skip_limit(self, what: str, advice: str) -> None:
        self.skip(what, f"This limit is not kept, so the agent can do more than before. {advice}")

    def skip_provider(self, name: str) -> None:
        self.skip(f"provider {name}", "Neither the model nor a fallback uses it. `perdure setup` can choose it.")

    def skip_other_files(self, folder: Path, handled: str, reason: str) -> None:
        names = sorted(each.name for each in folder.glob("*") if not any(map(each.match, handled.split())))
        if names:
            self.skip(f"{folder}: {', '.join(names)}", reason)

    @contextmanager
    def reading(self, what: object) -> Iterator[None]:
        """A part that cannot be read is listed with the cause, and the rest still comes."""
        try:
            yield
        except ValidationError as error:
            reason = describe(error)
        except KeyError as error:
            reason = f"It lacks {error}."
        except (UsageError, OSError, sqlite3.Error) as error:
            reason = str(error)
        except (ValueError, TypeError, AttributeError, OverflowError, RuntimeError) as error:
            reason = f"It does not have the expected form ({type(error).__name__})."
        else:
            return
        self.unreadable = True
        self.skip(what, reason)
