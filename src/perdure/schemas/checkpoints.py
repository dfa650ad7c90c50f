"""What a session has changed in its workspace, and taking that back."""

from pydantic import Field

from perdure.core.text import one_line
from perdure.schemas.base import Name, RequestBody, Schema

_NAMED = 10


class SessionDiff(Schema):
    session: str
    diff: str = Field(description="A unified diff, as git writes it.")
    files: list[str]
    notes: list[str] = Field(description="What the diff does not cover, and why.")


class UndoRewind(RequestBody):
    force: bool = Field(False, description="Overwrite files that were edited since.")
    dry_run: bool = Field(False, description="Only say what would be done.")


class NewRewind(UndoRewind):
    to: Name | None = Field(None, description="The id or number of the first turn to take back; by default the last.")


class Rewind(Schema):
    session: str
    turn: str = Field(description="The first turn that was taken back.")
    text: str = Field(description="The start of its message.")
    restored: list[str] = []
    removed: list[str] = []
    kept: list[str] = Field([], description="Left as they are, since they were edited since.")
    notes: list[str] = Field([], description="What was not covered, and why.")

    def described(self) -> list[str]:
        """What happened to the files, a line for each kind."""
        kinds = {"Restored": self.restored, "Removed": self.removed, "Kept, since they were edited since": self.kept}
        lines = [f"{label}: {named(paths)}" for label, paths in kinds.items() if paths]
        return [*(lines or ["No file changes."]), *self.notes]


def named(paths: list[str]) -> str:
    listed = ", ".join(map(one_line, paths[:_NAMED]))
    if len(paths) > _NAMED:
        return f"{listed} and {len(paths) - _NAMED:,} more"
    return listed
