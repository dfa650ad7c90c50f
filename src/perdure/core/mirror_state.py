"""What a home's workers last saw of the Markdown mirror. Losing it costs only a second reading of the files."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from perdure.core.home import Home, write_private


class Seen(BaseModel):
    """A memory file or a skill's folder."""

    stamp: str = ""  # of its files' sizes and times
    revision: str = ""  # what the database then held for it
    digest: str = ""  # of a memory file as it was written
    problem: str = ""  # why it cannot be read or written


class MirrorState(BaseModel):
    seen: dict[str, Seen] = {}  # by path in the home

    @classmethod
    def load(cls, home: Home) -> "MirrorState":
        try:
            return cls.model_validate_json(_path(home).read_bytes())
        except (OSError, ValidationError):
            return cls()

    def save(self, home: Home) -> None:
        write_private(_path(home), self.model_dump_json())

    @property
    def problems(self) -> list[str]:
        return [f"{path}: {each.problem}" for path, each in self.seen.items() if each.problem]


def set_aside(home: Home) -> list[Path]:
    """The memory files that could not be read."""
    return sorted((home.path / "memory").glob("*.md.unread*"))


def _path(home: Home) -> Path:
    return home.path / "run/mirror.json"
