"""The protocol's methods. An editor's session is a Perdure session, under the same id."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import acp
from acp import schema as s
from pydantic_core import to_jsonable_python

from perdure import __version__
from perdure.acp.content import agent_says, message_of, replay, user_says
from perdure.acp.following import follow
from perdure.acp.servers import EditorOptions, servers_of
from perdure.client import Client, Turn
from perdure.core.errors import PerdureError, UsageError
from perdure.schemas.sessions import Session, SessionTurn
from perdure.schemas.submission import Risky, SessionServer
from perdure.slash import Chat, Reply, commands, dispatch, parse

_INVALID_PARAMS = -32602
_INTERNAL_ERROR = -32603
# The editor keeps the list of sessions, so it must be the one to move between them.
_LEFT_TO_EDITOR = ("new", "resume", "branch")


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise acp.RequestError(_INVALID_PARAMS, str(error)) from error
    except PerdureError as error:
        raise acp.RequestError(_INTERNAL_ERROR, str(error)) from error


class EditorAgent:
    _editor: acp.Client

    def __init__(self, client: Client, risky: Risky) -> None:
        self._client = client
        # The protocol has no settled way to ask a question, so the model asks in its reply.
        self._options: EditorOptions = {"source": "acp", "profile": {"risky": risky, "attended": False}}
        self._servers: dict[str, list[SessionServer]] = {}
        self._cancelled: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def on_connect(self, conn: acp.Client) -> None:
        self._editor = conn

    async def initialize(self, protocol_version: int, **_: Any) -> s.InitializeResponse:
        capabilities = s.AgentCapabilities(
            load_session=True,
            prompt_capabilities=s.PromptCapabilities(image=True, embedded_context=True),
            mcp_capabilities=s.McpCapabilities(http=True, sse=True),
            session_capabilities=s.SessionCapabilities(list=s.SessionListCapabilities()),
        )
        about = s.Implementation(name="perdure", title="Perdure", version=__version__)
        return s.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION, agent_capabilities=capabilities, agent_info=about
        )

    async def new_session(self, cwd: str, mcp_servers: list[Any] | None = None, **_: Any) -> s.NewSessionResponse:
        with _reported():
            servers = servers_of(mcp_servers or [])
            session = await self._client.sessions.open(directory=cwd, source="acp")
        self._servers[session.id] = servers
        self._afterwards(session.id, [])
        return s.NewSessionResponse(session_id=session.id)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> s.LoadSessionResponse:
        with _reported():
            session = await self._client.sessions.get(session_id)
            self._servers[session_id] = servers_of(mcp_servers or [])
        running = [turn for turn in session.turns if not turn.finished_at]
        running_ids = {turn.turn for turn in running}
        past = [message for message in session.messages if message.turn_id not in running_ids]
        for update in replay(past):
            await self._editor.session_update(session_id, update)
        self._afterwards(session_id, running)
        return s.LoadSessionResponse()

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> s.ListSessionsResponse:
        with _reported():
            sessions = await self._client.sessions.list()
        if cwd:
            sessions = [session for session in sessions if session.directory == os.path.realpath(cwd)]
        return s.ListSessionsResponse(sessions=[_info(session) for session in sessions if session.directory])

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> s.PromptResponse:
        self._cancelled.discard(session_id)
        options = self._options.copy()
        options["mcp_servers"] = [server.model_dump() for server in self._servers.get(session_id, [])]
        chat = Chat(self._client, session_id, options)
        with _reported():
            text, images = message_of(prompt)
            command = parse(text)
            if command and command[0] in _LEFT_TO_EDITOR:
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

    def _afterwards(self, session: str, running: list[SessionTurn]) -> None:
        """Once the editor knows the session: offer the commands, and pick up what still runs."""

        async def go_on() -> None:
            await asyncio.sleep(0.05)  # lets the response go out first
            with suppress(PerdureError, ConnectionError):
                await self._editor.session_update(session, _offered_commands())
                for turn in running:
                    await self._editor.session_update(session, user_says(turn.text))
                    await follow(self._client, self._editor, session, turn.turn)

        task = asyncio.create_task(go_on())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _info(session: Session) -> s.SessionInfo:
    updated_at = to_jsonable_python(session.updated_at)
    return s.SessionInfo(session_id=session.id, cwd=session.directory, title=session.title, updated_at=updated_at)


def _offered_commands() -> s.AvailableCommandsUpdate:
    offered = []
    for name, command in commands().items():
        if name not in _LEFT_TO_EDITOR:
            hint = {"hint": command.usage} if command.usage else None
            offered.append(
                s.AvailableCommand.model_validate({"name": name, "description": command.summary, "input": hint})
            )
    return s.AvailableCommandsUpdate(available_commands=offered)


def _response(turn: Turn) -> s.PromptResponse:
    if turn.status == "failed":
        raise PerdureError(turn.error or "The turn failed.")
    if turn.status == "cancelled":
        return s.PromptResponse(stop_reason="cancelled")
    return s.PromptResponse(stop_reason="end_turn")
