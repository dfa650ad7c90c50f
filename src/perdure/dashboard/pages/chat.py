"""Chat. The page is drawn from the rows. A stream says when they change, and carries the text being written."""

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Literal

from fastapi import APIRouter, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from markupsafe import Markup
from pydantic import Base64Bytes, BaseModel, Field

from perdure import slash
from perdure.client import Client
from perdure.client.events import Delta, TextDelta, payload_of
from perdure.client.options import MessageOptions
from perdure.client.preview import Preview
from perdure.core.errors import LimitError, PerdureError, UsageError
from perdure.core.media import as_image
from perdure.core.text import file_name, printable
from perdure.dashboard import approvals
from perdure.dashboard.markdown import to_html
from perdure.dashboard.rendering import page
from perdure.dashboard.site import Done, Owner
from perdure.schemas.processes import Process
from perdure.schemas.submission import MAX_IMAGE_BYTES

router = APIRouter()

SOURCE = "dashboard"
MAX_UPLOAD_BYTES = 40_000_000
_RECENT_SESSIONS = 8
_DRAFT_CHARACTERS = 30_000
_OUTPUT_LINES = 12
_POLL_SECONDS = 20
_CHANGED = ServerSentEvent(event="changed", data="")


class Upload(BaseModel):
    name: str = Field(max_length=1000)
    data: Base64Bytes


class Message(BaseModel):
    key: str = Field(pattern=r"^[0-9a-f]{16,64}$", description="The same for a message that is sent again.")
    text: str
    session: str = ""
    directory: str = ""
    mode: Literal["steer", "queue"] = "steer"
    files: list[Upload] = Field([], max_length=20)


class Sent(Done):
    said: str = ""  # by a slash command, as HTML


@router.get("/chat")
async def new_chat(client: Owner) -> Response:
    return page(
        "new_chat",
        setup=await client.sessions.setup(),
        sessions=await client.sessions.list(limit=_RECENT_SESSIONS),
        commands=slash.commands().values(),
    )


@router.get("/chat/{session}")
async def chat(client: Owner, session: str, before: int | None = None) -> Response:
    timeline = await client.timeline.session(session, before=before)
    running = None
    if any(not turn.finished_at for turn in timeline.turns):
        running = await _running(client, session)
    return page(
        "chat",
        timeline=timeline,
        is_latest=before is None,
        running=running,
        cards=await approvals.cards_of_session(client, session),
        commands=slash.commands().values(),
    )


@router.post("/chat")
async def send(client: Owner, message: Message) -> Sent:
    options = MessageOptions(source=SOURCE, key=f"{SOURCE}:{message.key}", directory=message.directory.strip() or None)
    conversation = slash.Chat(client, message.session or None, options)
    said = ""
    if not message.files and (reply := await slash.dispatch(conversation, message.text)):
        said = to_html(reply.text)
    else:
        images, notes = await _take_files(conversation, message)
        text = "\n\n".join(filter(None, [message.text, *notes]))
        await conversation.send(text, images=images, mode=message.mode)
    if (conversation.session or "") == message.session:
        return Sent(said=said)
    return Sent(said=said, go=f"/chat/{conversation.session or ''}".removesuffix("/"))


async def _take_files(conversation: slash.Chat, message: Message) -> tuple[list[dict[str, str]], list[str]]:
    """Images go to the model. Other files go into the workspace, and each gets a line in the message."""
    if sum(len(file.data) for file in message.files) > MAX_UPLOAD_BYTES:
        raise LimitError(f"A message's files may have {MAX_UPLOAD_BYTES // 1_000_000} MB together.")
    client = conversation.client
    images = []
    notes = []
    paths = set()
    for file in message.files:
        if len(file.data) <= MAX_IMAGE_BYTES and (image := as_image(file.data)):
            images.append(image)
            continue
        name = file_name(file.name)
        path = f"uploads/{message.key[:8]}/{name}"
        if path in paths:
            raise UsageError(f"Two of the files would be saved as {name}. Rename one.")
        paths.add(path)
        if not conversation.session:
            directory = conversation.options["directory"]
            conversation.session = (await client.sessions.open(directory=directory, source=SOURCE, key=message.key)).id
        written = await client.sandboxes.upload(conversation.session, path, file.data)
        notes.append(f"[The file {name} came with this message. It is saved as {written.path}]")
    return images, notes


@router.get("/chat/{session}/events", response_class=EventSourceResponse)
async def events(client: Owner, session: str) -> AsyncIterator[ServerSentEvent]:
    """It ends at any failure. The page then connects again, and is told at once to read the rows."""
    with suppress(PerdureError):
        while True:
            known = (await client.timeline.session(session, turns=1, steps=1)).session.turn_count
            running = await _running(client, session)
            resume_after = running and (await client.timeline.overview(running.turn)).resume_after
            yield _CHANGED
            if running:
                async for event in _events_of(client, running.turn, resume_after or 0):
                    yield event
            else:
                await client.sessions.turns(session, after=known, limit=1, wait=_POLL_SECONDS)


async def _running(client: Client, session: str) -> Process | None:
    return next((each for each in await client.processes.list(session=session) if each.kind == "turn"), None)


async def _events_of(client: Client, turn: str, after: int) -> AsyncIterator[ServerSentEvent]:
    preview = Preview(_DRAFT_CHARACTERS)
    if await _catch_up(client, turn, preview):
        yield _draft(preview)
    async with aclosing(client.follow(turn, after)) as followed:
        async for event in followed:
            payload = payload_of(event)
            if not isinstance(payload, Delta):
                preview.clear()
                yield _CHANGED
                continue
            has_gap = isinstance(payload, TextDelta) and not preview.continues(payload)
            if not (has_gap and await _catch_up(client, turn, preview)):
                preview.add(payload)
            yield _draft(preview)


async def _catch_up(client: Client, turn: str, preview: Preview) -> bool:
    """Returns whether the start of the reply was to be had."""
    draft = await client.timeline.draft(turn)
    if draft.text:
        preview.clear()
        preview.add(TextDelta(draft.text, attempt=draft.attempt))
    return bool(draft.text)


def _draft(preview: Preview) -> ServerSentEvent:
    if preview.is_reply:
        html = to_html(preview.text)
    else:
        last_lines = printable(preview.text[-4000:]).splitlines()[-_OUTPUT_LINES:]
        html = Markup('<pre class="quiet">{}</pre>').format("\n".join(last_lines))
    return ServerSentEvent(event="draft", data=str(html))
