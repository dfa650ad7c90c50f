"""Sessions and their transcripts."""

from collections.abc import Sequence
from typing import Any

from perdure.client.connection import segment
from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.batches import Trajectory
from perdure.schemas.checkpoints import Rewind, SessionDiff
from perdure.schemas.history import ImportReport, PastMessage
from perdure.schemas.sessions import (
    AgentTurn,
    Compaction,
    EarlierMessage,
    RemovedSessions,
    Session,
    SessionDetail,
    SessionTurn,
    Setup,
    UndoneMessage,
)


class Sessions(Resource[Mode]):
    @operation
    async def __call__(self, limit: int = 1000, every_kind: bool = False) -> list[dict[str, Any]]:
        """`list` as plain JSON."""
        return await self._get(list[dict[str, Any]], "/v1/sessions", limit=limit, every_kind=every_kind)

    @operation
    async def open(
        self,
        *,
        title: str | None = None,
        model: str | None = None,
        backend: str | None = None,
        directory: str | None = None,
        source: str = "api",
        messages: Sequence[EarlierMessage] = (),
        key: str | None = None,
    ) -> Session:
        """A session with no turn yet. The same `key` again gives the first one."""
        choices = {"title": title, "model": model, "backend": backend, "directory": directory}
        body = {**choices, "source": source, "messages": list(messages), "key": key}
        return await self._send(Session, "POST", "/v1/sessions", body, repeatable=bool(key))

    @operation
    async def get(self, session: str, *, transcript: bool = True) -> SessionDetail:
        return await self._get(SessionDetail, _path(session), transcript=transcript)

    @operation
    async def turns(self, session: str, *, after: int = 0, limit: int = 1000, wait: float = 0) -> list[SessionTurn]:
        """Those with a number above `after`, waiting up to `wait` seconds for there to be one."""
        return await self._get(list[SessionTurn], f"{_path(session)}/turns", after=after, limit=limit, wait=wait)

    @operation
    async def change(
        self, session: str, *, title: str | None = None, model: str | None = None, backend: str | None = None
    ) -> Session:
        body = {"title": title, "model": model, "backend": backend}
        return await self._send(Session, "PATCH", _path(session), body, repeatable=True)

    @operation
    async def remove(self, session: str) -> list[str]:
        """With its sub-agents and reviews. Returns the ids of all."""
        return (await self._send(RemovedSessions, "DELETE", _path(session))).removed

    @operation
    async def undo(self, session: str) -> UndoneMessage:
        """Hide the last message and its answer from the model. Files stay as they are."""
        return await self._send(UndoneMessage, "POST", f"{_path(session)}/undo")

    @operation
    async def diff(self, session: str) -> SessionDiff:
        """What the session's turns have changed in its workspace."""
        return await self._get(SessionDiff, f"{_path(session)}/diff")

    @operation
    async def rewind(
        self, session: str, to: str | None = None, *, force: bool = False, dry_run: bool = False
    ) -> Rewind:
        """Put the files and the conversation back as they were before a turn, by default the last."""
        body = {"to": to, "force": force, "dry_run": dry_run}
        return await self._send(Rewind, "POST", f"{_path(session)}/rewind", body)

    @operation
    async def undo_rewind(self, session: str, *, force: bool = False, dry_run: bool = False) -> Rewind:
        return await self._send(Rewind, "POST", f"{_path(session)}/rewind/undo", {"force": force, "dry_run": dry_run})

    @operation
    async def branch(self, session: str, title: str = "") -> Session:
        return await self._send(Session, "POST", f"{_path(session)}/branch", {"title": title})

    @operation
    async def compress(self, session: str) -> Compaction:
        return await self._send(Compaction, "POST", f"{_path(session)}/compress", repeatable=True)

    @operation
    async def trajectory(self, session: str) -> Trajectory:
        return await self._get(Trajectory, f"{_path(session)}/trajectory")

    @operation
    async def import_messages(self, messages: Sequence[PastMessage], *, dry_run: bool = False) -> ImportReport:
        """All or none. Those that are there already are skipped."""
        body = {"messages": [message.model_dump(exclude_defaults=True) for message in messages], "dry_run": dry_run}
        return await self._send(ImportReport, "POST", "/v1/sessions/import", body, repeatable=True)

    @operation
    async def setup(self, session: str | None = None) -> Setup:
        """The model and backend that the next turn would use, in a session or in a new one."""
        return await self._get(Setup, "/v1/setup", session=session)

    @operation
    async def agents(self, *, turn: str | None = None, session: str | None = None) -> list[AgentTurn]:
        """Turns with their sub-agents, each parent before its children: those at work, or else the latest."""
        return await self._get(list[AgentTurn], "/v1/agents", turn=turn, session=session)

    @operation
    async def list(self, *, limit: int = 1000, every_kind: bool = False, offset: int = 0) -> list[Session]:
        """The latest first. Those of sub-agents, reviews and jobs come only with `every_kind`."""
        return await self._get(list[Session], "/v1/sessions", limit=limit, every_kind=every_kind, offset=offset)


def _path(session: str) -> str:
    return f"/v1/sessions/{segment(session)}"
