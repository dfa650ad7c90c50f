"""What reading a command finds."""

from dataclasses import dataclass, field
from typing import Literal

from perdure.tools.risk.paths import UNKNOWN

# What a risk reaches: files that a checkpoint may hold, data that none holds, the machine, another machine, a file of
# keys, or Perdure itself.
Reach = Literal["files", "data", "machine", "remote", "secret", "perdure"]


@dataclass(frozen=True)
class Surroundings:
    """Where a command starts."""

    directory: str
    home: str = "/~"  # the user's
    perdure_home: str = ""


@dataclass(frozen=True)
class Risk:
    reach: Reach
    reason: str  # to follow the word "this"
    paths: tuple[str, ...] = ()  # absolute
    removes: bool = False  # the paths themselves, with all that is in them
    only_if_there: bool = False  # the words may name a branch just as well as a file


@dataclass(frozen=True)
class Change:
    path: str  # absolute, or UNKNOWN
    named: str  # as the command has it
    removes: bool = False  # then a link is itself the target

    @property
    def reason(self) -> str:
        if self.path == UNKNOWN:
            return "changes files that are named only when it runs"
        return f"changes {self.path}, outside the workspace"


@dataclass
class Effects:
    risks: list[Risk] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    may_write: bool = False  # False only if every program in it is known to change no file
    uses_paths: bool = False  # whether it matters where it starts

    @property
    def written(self) -> list[str]:
        """The files that it says it changes."""
        discarded = [path for risk in self.risks if risk.reach == "files" for path in risk.paths]
        return [path for path in (*(change.path for change in self.changes), *discarded) if path != UNKNOWN]

    def add(self, other: "Effects") -> None:
        self.risks += other.risks
        self.changes += other.changes
        self.may_write |= other.may_write
        self.uses_paths |= other.uses_paths
