"""What Perdure remembers."""

from datetime import datetime

from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.memory import AddedFact, Fact, FactDetail, FactKind, Forgotten, MemoryAnswer, ProfileRoom


class Memory(Resource[Mode]):
    @operation
    async def add(
        self,
        text: str,
        *,
        kind: FactKind = "fact",
        project: str = "",
        topic: str = "",
        source: str = "",
        confidence: float | None = None,
        time: datetime | str | None = None,
    ) -> AddedFact:
        """`project` is a directory. An importer gives a `source`, which adds a text only once."""
        fact = {"text": text, "kind": kind, "project": project, "topic": topic}
        provenance = {"source": source, "confidence": confidence, "time": time}
        return await self._send(AddedFact, "POST", "/v1/memory", {**fact, **provenance}, repeatable=bool(source))

    @operation
    async def get(self, fact: int) -> FactDetail:
        return await self._get(FactDetail, f"/v1/memory/{fact}")

    @operation
    async def edit(self, fact: int, text: str) -> Fact:
        """The new wording is a fact with an id of its own."""
        return await self._send(Fact, "PUT", f"/v1/memory/{fact}", {"text": text})

    @operation
    async def forget(self, fact: int) -> Forgotten:
        """This cannot be undone."""
        return await self._send(Forgotten, "DELETE", f"/v1/memory/{fact}")

    @operation
    async def ask(self, question: str) -> MemoryAnswer:
        return await self._send(MemoryAnswer, "POST", "/v1/memory/ask", {"question": question})

    @operation
    async def room(self, directory: str = "") -> ProfileRoom:
        """Which facts about the user fit in the prompt."""
        return await self._get(ProfileRoom, "/v1/memory-room", directory=directory)

    @operation
    async def list(self, *, query: str = "", past: bool = False) -> list[Fact]:
        """In the order in which they were learned, or by relevance to `query`. `past` adds those no longer held."""
        return await self._get(list[Fact], "/v1/memory", query=query, past=past)
