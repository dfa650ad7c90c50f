"""A message's files. Each is saved in the session's sandbox, and as much as can be is put before the model."""

import asyncio
import logging
import re
from dataclasses import dataclass, field
from typing import Any

from perdure import slash
from perdure.client import Client
from perdure.core import quoting
from perdure.core.errors import LimitError, PerdureError, UnavailableError, UsageError
from perdure.core.media import as_image, is_binary, is_document
from perdure.core.settings import Settings
from perdure.core.text import decode
from perdure.gateway import voice
from perdure.gateway.adapter import Adapter, media_type_of
from perdure.gateway.faults import RefusedError
from perdure.schemas.gateway import MAX_ATTACHMENTS, MAX_FILE_BYTES, Attachment, Incoming
from perdure.schemas.submission import MAX_IMAGE_BYTES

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
        return await self._transcribe(_safe_name(attachment), await download(self.adapter, attachment))

    async def file(self, attachment: Attachment, required: bool = True) -> str:
        """What the model is told of it. If one that is `required` cannot be fetched, the message is refused."""
        self._count += 1
        name = _safe_name(attachment)
        came = f"The file {name} came with this message."
        try:
            content = await download(self.adapter, attachment)
        except PerdureError:
            if required:
                raise
            return f"[{came} It could not be fetched.]"
        remarks = [came]
        text = ""
        if len(content) <= MAX_IMAGE_BYTES and (image := as_image(content)):
            self.images.append(image)
            remarks.append(f"It is shown to you as image {len(self.images)}.")
        else:
            try:
                text = await self._text(attachment, name, content)
            except UnavailableError:
                raise
            except PerdureError as error:
                remarks.append(f"It could not be read. {self._reason(error)}".strip())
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


def _safe_name(attachment: Attachment) -> str:
    return re.sub(r"[^\w.-]+", "_", attachment.name)[-60:] or "file"


async def download(adapter: Adapter[Any], attachment: Attachment) -> bytes:
    for pause in (*_RETRY_PAUSES, 0):
        try:
            content = await asyncio.wait_for(adapter.download(attachment), _DOWNLOAD_SECONDS)
        except Exception as error:
            fault = adapter.fault(error)
            if isinstance(fault, RefusedError | UsageError):
                break
            await asyncio.sleep(pause)
        else:
            if len(content) <= MAX_FILE_BYTES:
                return content
            break
    raise PerdureError(
        f"{attachment.name} could not be fetched, so the message was not read. "
        f"A file may have {MAX_FILE_BYTES // 1_000_000} MB. Send it again."
    )
