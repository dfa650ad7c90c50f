"""A message's files. Each is saved in the session's sandbox, and as much as can be is put before the model."""

import asyncio
import logging
from dataclasses import dataclass, field
from typing import Any

from perdure import slash
from perdure.client import Client
from perdure.core import quoting
from perdure.core.errors import LimitError, PerdureError, UnavailableError, UsageError
from perdure.core.media import as_image, is_binary, is_document
from perdure.core.settings import Settings
from perdure.core.text import decode, file_name
from perdure.gateway import voice
from perdure.gateway.adapter import Adapter, media_type_of
from perdure.gateway.faults import RefusedError
from perdure.schemas.gateway import MAX_ATTACHMENTS, MAX_FILE_BYTES, Attachment, Incoming
from perdure.schemas.submission import MAX_IMAGE_BYTES
from perdure.slash.markdown import plain

log = logging.getLogger(__name__)
_QUOTED_BYTES = 30_000
_RETRY_PAUSES = (1, 5)
_DOWNLOAD_SECONDS = 120


@dataclass
class Unpacker:
    """Of one message. `folder` is in the session's workspace."""

    client: Client
    chat: slash.Chat
    settings: Settings
    adapter: Adapter[Any]
    folder: str
    shows_images: bool = True  # an answer to a question cannot carry any
    problems: list[str] = field(default_factory=list)  # for the sender
    unfetched: list[Attachment] = field(default_factory=list)
    images: list[dict[str, str]] = field(default_factory=list)
    heard_a_memo: bool = False
    _count: int = 0

    @staticmethod
    def require_few(message: Incoming) -> None:
        if len(message.all_attachments) > MAX_ATTACHMENTS:
            raise LimitError(f"A message may have {MAX_ATTACHMENTS} files. Send it again with fewer.")

    async def memo(self, attachment: Attachment) -> str:
        """What the sender said."""
        self.heard_a_memo = True
        return await self._transcribe(file_name(attachment.name), await download(self.adapter, attachment))

    async def file(self, attachment: Attachment) -> str:
        """What the model is told of it."""
        self._count += 1
        name = file_name(attachment.name)
        came = f"The file {name} came with this message."
        try:
            content = await download(self.adapter, attachment)
        except PerdureError as error:
            self.problems.append(str(error))
            self.unfetched.append(attachment)
            return f"[{came} It could not be fetched, and the user has been told.]"
        remarks = [came]
        text = ""
        if self.shows_images and len(content) <= MAX_IMAGE_BYTES and (image := as_image(content)):
            self.images.append(image)
            remarks.append(f"It is shown to you as image {len(self.images)}.")
        elif not content:
            remarks.append("It is empty.")
        else:
            try:
                text = await self._text(attachment, name, content)
            except UnavailableError:
                raise
            except PerdureError as error:
                remarks.append(f"It could not be read. {self._reason(error)}".strip())
        if content and not text and len(remarks) == 1:
            remarks.append(f"Its {len(content):,} bytes are not shown.")
        remarks.append(await self._save(name, content))
        line = f"[{' '.join(filter(None, remarks))}]"
        return f"{line}\n{quoting.quoted(f'the file {name}', '', text)}" if text.strip() else line

    async def _text(self, attachment: Attachment, name: str, content: bytes) -> str:
        if attachment.is_voice or (attachment.media_type or media_type_of(name)).startswith("audio/"):
            return f"[Transcript] {await self._transcribe(name, content)}"
        if is_document(content):
            return await self.client.gateway.read_document(name, content)
        if is_binary(content) or len(content) > _QUOTED_BYTES:
            return ""
        return decode(content)

    async def _transcribe(self, name: str, audio: bytes) -> str:
        return await voice.transcribe(self.client.home, self.settings.gateway.voice, name, audio)

    async def _save(self, name: str, content: bytes) -> str:
        """A guest without tools for files has no sandbox, and must not write to the owner's."""
        tools = self.chat.profile.get("tools")
        if tools is not None and not {"files", "terminal", "read_file"} & set(tools):
            return ""
        try:
            if backend := self.chat.options.get("backend"):
                await self.chat.change(backend=backend)
            path = f"{self.folder}/{self._count}-{name}"
            written = await self.chat.client.sandboxes.upload(self.chat.require_session(), path, content)
        except UnavailableError:
            raise
        except PerdureError as error:
            return f"It could not be saved. {self._reason(error)}".strip()
        return f"It is saved as {written.path}"

    def _reason(self, error: PerdureError) -> str:
        """It may tell of the owner's machines, so nobody else reads it."""
        log.warning("A file from a chat: %s", error)
        return str(error) if self.chat.home_owner else ""


async def download(adapter: Adapter[Any], attachment: Attachment) -> bytes:
    name = plain(attachment.name)
    too_large = LimitError(
        f"{name} is too large, so it was left out. A file may have {MAX_FILE_BYTES // 1_000_000} MB."
    )
    for pause in (*_RETRY_PAUSES, 0):
        try:
            content = await asyncio.wait_for(adapter.download(attachment), _DOWNLOAD_SECONDS)
        except LimitError:
            raise too_large from None
        except Exception as error:
            if isinstance(adapter.fault(error), RefusedError | UsageError):
                break
            await asyncio.sleep(pause)
        else:
            if len(content) > MAX_FILE_BYTES:
                raise too_large
            return content
    raise PerdureError(f"{name} could not be fetched, so it was left out. Send it again.")
