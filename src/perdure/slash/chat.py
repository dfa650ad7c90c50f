"""One conversation, as a command sees it."""

from dataclasses import dataclass, field
from typing import Unpack

from perdure.client import Client, Turn
from perdure.client.options import MessageOptions, ProfileOptions
from perdure.core.errors import UsageError
from perdure.schemas.sessions import Session


@dataclass(frozen=True)
class Reply:
    """Markdown to show, and the turn that the command started, if it did."""

    text: str = ""
    turn: Turn | None = None


@dataclass
class Chat:
    """`options` go with every message."""

    client: Client
    session: str | None = None
    options: MessageOptions = field(default_factory=MessageOptions)
    home_owner: bool = True

    @property
    def profile(self) -> ProfileOptions:
        return self.options.get("profile", {})

    @property
    def private(self) -> bool:
        """Whether the user's memory and history may be shown here. In a group they may not."""
        return self.profile.get("recall", True)

    def require_session(self) -> str:
        if not self.session:
            raise UsageError("There is no session yet. Send a message first.")
        return self.session

    async def send(self, text: str, **options: Unpack[MessageOptions]) -> Turn:
        turn = await self.client.submit(text, session=self.session, **(self.options | options))
        self.session = turn.session
        return turn

    async def change(
        self, *, title: str | None = None, model: str | None = None, backend: str | None = None
    ) -> Session:
        """Set the session's title, model or backend. With no session yet, one is opened to keep them."""
        self.client.hand_over_keys()
        if self.session:
            return await self.client.sessions.change(self.session, title=title, model=model, backend=backend)
        opened = await self.client.sessions.open(
            title=title,
            model=model,
            backend=backend,
            directory=self.options.get("directory"),
            source=self.options.get("source", "api"),
        )
        self.session = opened.id
        return opened

    async def directory(self) -> str | None:
        """Where the next turn works. A session keeps its own directory, wherever it is picked up."""
        if not self.session:
            return self.options.get("directory")
        return (await self.client.sessions.get(self.session, transcript=False)).directory

    async def unfinished(self) -> list[str]:
        """The session's running turn, then those that wait."""
        if not self.session:
            return []
        session = await self.client.sessions.get(self.session, transcript=False)
        return [turn.turn for turn in session.turns if not turn.finished_at]
