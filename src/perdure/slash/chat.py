"""One conversation, as a command sees it."""

from dataclasses import dataclass, field
from typing import Any

from perdure.client import Client, Turn, segment
from perdure.core.errors import UsageError


@dataclass(frozen=True)
class Reply:
    """Markdown to show, and the turn that the command started, if it did."""

    text: str = ""
    turn: Turn | None = None


@dataclass
class Chat:
    """`options` go with every message: fields of `Submission`, such as source, profile, directory and key."""

    client: Client
    session: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    home_owner: bool = True

    @property
    def private(self) -> bool:
        """Whether the user's memory and history may be shown here. In a group they may not."""
        return bool(self.options.get("profile", {}).get("recall", True))

    @property
    def path(self) -> str:
        if not self.session:
            raise UsageError("There is no session yet. Send a message first.")
        return f"/v1/sessions/{segment(self.session)}"

    async def send(self, text: str, **options: Any) -> Turn:
        turn = await self.client.submit(text, session=self.session, **self.options | options)
        self.session = turn.session
        return turn

    async def change(self, **columns: str) -> dict[str, Any]:
        """Set the session's model, backend or title. With no session yet, one is opened to keep them."""
        self.client.hand_over_keys()
        if self.session:
            return dict(await self.client.request("PATCH", self.path, columns, repeatable=True))
        place = {name: self.options[name] for name in ("directory", "source") if name in self.options}
        opened = await self.client.request("POST", "/v1/sessions", place | columns)
        self.session = opened["id"]
        return dict(opened)

    async def unfinished(self) -> list[str]:
        """The session's running turn, then those that wait."""
        turns = (await self.client.session(self.session, transcript=False))["turns"] if self.session else []
        return [turn["turn"] for turn in turns if not turn["finished_at"]]
