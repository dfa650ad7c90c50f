"""What follows a turn's reply into a chat: its files, and its text as a voice note."""

import asyncio
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from perdure import sandboxes
from perdure.agent import named_files
from perdure.backends.files import Files
from perdure.core.errors import PerdureError, UnavailableError
from perdure.core.media import is_binary
from perdure.core.settings.gateway import PlatformSettings
from perdure.core.text import one_line
from perdure.messaging.roster import is_guest
from perdure.runtime.process import Runtime
from perdure.store import outbox, sessions
from perdure.store.outbox import Reply
from perdure.store.turn_records import TurnRecord
from perdure.tools import registry
from perdure.tools.media import speech

MOST_FILES = 10


@dataclass(frozen=True)
class _Enclosing:
    runtime: Runtime
    owner: str
    reply: Reply
    turn: TurnRecord
    platform: PlatformSettings

    def key(self, part: str) -> str:
        return f"with:{self.turn.id}:{part}"

    async def post(self, part: str, **content: Any) -> None:
        chat = (self.reply.platform, self.reply.chat)
        columns = {"answers": self.reply.answers, "quiet": True} | content
        await outbox.post(self.runtime.db, self.owner, *chat, self.key(part), **columns)


async def queue(runtime: Runtime, owner: str, message: UUID) -> None:
    """Safe to repeat. What cannot be sent gets a line in its place."""
    reply = await outbox.reply(runtime.db, owner, message)
    if not reply or not reply.text:
        return
    turn = await runtime.turn(reply.turn_id)
    if not (platform := turn.settings.gateway.platforms().get(reply.platform)):
        return
    enclosing = _Enclosing(runtime, owner, reply, turn, platform)
    for part, add, failure in (
        ("voice", _voice, "I could not say that aloud."),
        ("files", _files, "No file is attached."),
    ):
        try:
            await add(enclosing)
        except UnavailableError:
            raise
        except PerdureError as error:
            reason = "" if is_guest(turn.owner) else str(error)  # it tells of the owner's settings
            await enclosing.post(part, text=f"{failure} {reason}".strip())


async def _voice(enclosing: _Enclosing) -> None:
    turn = enclosing.turn
    is_wanted = turn.profile.extra.by_voice and turn.settings.speech.provider != "off" and enclosing.platform.file_bytes
    words = speech.for_the_ear(enclosing.reply.text) if is_wanted else ""
    if words and not await outbox.has(enclosing.runtime.db, enclosing.owner, enclosing.key("voice")):
        await enclosing.post("voice", file=await speech.speak(enclosing.runtime, turn, words), file_name="reply.ogg")


async def _files(enclosing: _Enclosing) -> None:
    runtime = enclosing.runtime
    turn = enclosing.turn
    used_tools = enclosing.reply.steps > 1
    named = [each for each in named_files.mentions(enclosing.reply.text) if each.is_link or used_tools]
    if not named or not registry.permitted(registry.built_in()["read_file"], turn):
        return
    session = await sessions.get(runtime.db, turn.session_id)
    if sandboxes.host_bound(turn) and session.host != runtime.host:
        return
    files = Files(await sandboxes.open_runner(runtime, turn, session, []))
    found = await named_files.find(files, named, enclosing.reply.age)
    found = [file for file in found if file.name not in enclosing.reply.files_sent]
    for file in found[:MOST_FILES]:
        problem = file.problem or enclosing.platform.file_problem(file.size)
        content = b"" if problem else await files.read(file.path) or b""
        if not is_binary(content) and await asyncio.to_thread(
            runtime.secrets.occur_in, content.decode(errors="ignore")
        ):
            problem = "it holds one of your keys"
        if problem:
            await enclosing.post(file.path, text=f"{one_line(file.name, 200)} is not attached: {problem}.")
        else:
            await enclosing.post(file.path, file=content, file_name=file.name)
    if rest := found[MOST_FILES:]:
        await enclosing.post("files", text=f"{len(rest)} more files are not attached: a reply brings {MOST_FILES}.")
