"""The protocol's methods. An editor's session is a Perdure session, under the same id."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import acp
from acp import schema as s

from perdure import __version__
from perdure.acp.content import agent_says, message_of, replay, user_says
from perdure.acp.following import follow
from perdure.client import Client, Turn
from perdure.core.errors import PerdureError, UsageError
from perdure.slash import Chat, Reply, commands, dispatch, parse

_INVALID_PARAMS = -32602
_INTERNAL_ERROR = -32603
# The editor keeps the list of sessions, so it must be the one to move between them.
_LEFT_TO_EDITOR = ("new", "resume", "branch")


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except PerdureError as error:
        raise acp.RequestError(
            _INVALID_PARAMS if isinstance(error, UsageError) else _INTERNAL_ERROR, str(error)
        ) from error


class EditorAgent:
    _editor: acp.Client

    def __init__(self, client: Client, risky: str) -> None:
        self._client = client
        # The protocol has no settled way to ask a question, so the model asks in its reply.
        self._options = {"source": "acp", "profile": {"risky": risky, "attended": False}}
        self._cancelled: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def on_connect(self, conn: acp.Client) -> None:
        self._editor = conn

    async def initialize(self, protocol_version: int, **_: Any) -> s.InitializeResponse:
        capabilities = s.AgentCapabilities(
            load_session=True,
            prompt_capabilities=s.PromptCapabilities(image=True, embedded_context=True),
            session_capabilities=s.SessionCapabilities(list=s.SessionListCapabilities()),
        )
        about = s.Implementation(name="perdure", title="Perdure", version=__version__)
        return s.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION, agent_capabilities=capabilities, agent_info=about
        )

    async def new_session(self, cwd: str, **_: Any) -> s.NewSessionResponse:
        with _reported():
            opened = await self._client.request("POST", "/v1/sessions", {"directory": cwd, "source": "acp"})
        self._afterwards(opened["id"], [])
        return s.NewSessionResponse(session_id=opened["id"])

    async def load_session(self, cwd: str, session_id: str, **_: Any) -> s.LoadSessionResponse:
        with _reported():
            found = await self._client.session(session_id)
        running = [turn for turn in found["turns"] if not turn["finished_at"]]
        ahead = {turn["turn"] for turn in running}
        for update in replay([message for message in found["messages"] if message["turn_id"] not in ahead]):
            await self._editor.session_update(session_id, update)
        self._afterwards(session_id, running)
        return s.LoadSessionResponse()

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> s.ListSessionsResponse:
        with _reported():
            rows = await self._client.sessions()
        return s.ListSessionsResponse(
            sessions=[
                s.SessionInfo(
                    session_id=row["id"], cwd=row["directory"], title=row["title"], updated_at=row["updated_at"]
                )
                for row in rows
                if row["directory"] and (not cwd or row["directory"] == os.path.realpath(cwd))
            ]
        )

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> s.PromptResponse:
        self._cancelled.discard(session_id)
        chat = Chat(self._client, session_id, self._options)
        with _reported():
            text, images = message_of(prompt)
            if (parse(text) or [""])[0] in _LEFT_TO_EDITOR:
                raise UsageError("Use the editor to start or switch sessions.")
            reply = await dispatch(chat, text) or Reply(turn=await chat.send(text, images=images))
            if reply.text:
                await self._editor.session_update(session_id, agent_says(reply.text))
            if not reply.turn:
                return s.PromptResponse(stop_reason="end_turn")
            if session_id in self._cancelled:  # before the turn was there to stop
                await self._client.stop(reply.turn.turn)
            return _response(await follow(self._client, self._editor, session_id, reply.turn.turn))

    async def cancel(self, session_id: str, **_: Any) -> None:
        self._cancelled.add(session_id)
        with _reported():
            await dispatch(Chat(self._client, session_id), "/stop")

    def _afterwards(self, session: str, running: list[dict[str, Any]]) -> None:
        """Once the editor knows the session: offer the commands, and pick up what still runs."""

        async def go_on() -> None:
            await asyncio.sleep(0.05)  # lets the response go out first
            offered = [
                s.AvailableCommand.model_validate(
                    {"name": name, "description": each.summary, "input": {"hint": each.usage} if each.usage else None}
                )
                for name, each in commands().items()
                if name not in _LEFT_TO_EDITOR
            ]
            with suppress(PerdureError, ConnectionError):
                await self._editor.session_update(session, s.AvailableCommandsUpdate(available_commands=offered))
                for turn in running:
                    await self._editor.session_update(session, user_says(turn["text"]))
                    await follow(self._client, self._editor, session, turn["turn"])

        self._tasks.add(task := asyncio.create_task(go_on()))
        task.add_done_callback(self._tasks.discard)


def _response(turn: Turn) -> s.PromptResponse:
    if turn.status == "failed":
        raise PerdureError(turn.error or "The turn failed.")
    return s.PromptResponse(stop_reason="cancelled" if turn.status == "cancelled" else "end_turn")
