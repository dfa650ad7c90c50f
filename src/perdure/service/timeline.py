"""What sessions and turns did, step by step."""

from typing import Annotated

from pydantic import Field

from perdure.agent import live_text, past_requests
from perdure.schemas.submission import Image
from perdure.schemas.timeline import Draft, Overview, SentRequest, Timeline, ToolCallDetail, TurnTimeline
from perdure.service.parameters import Caller, Position, RowId
from perdure.service.routing import new_router
from perdure.sessions import following, timeline
from perdure.sessions.timeline import LATEST, Detail
from perdure.store import timeline as rows

router = new_router("timeline")

Few = Annotated[int, Field(ge=1, le=200)]
_CALL_CHARACTERS = 1_000_000


@router.get("/sessions/{session}/timeline")
async def of_session(
    caller: Caller, session: str, before: Position = LATEST, turns: Few = 10, steps: Few = 30
) -> Timeline:
    """The latest turns with a number below `before`, each with its latest steps."""
    return caller.exported(await timeline.of_session(caller.db, caller.owner, session, before, turns, Detail(steps)))


@router.get("/turns/{turn}/timeline")
async def of_turn(caller: Caller, turn: str, before: Position = LATEST, steps: Few = 30) -> TurnTimeline:
    """The latest steps with a number below `before`."""
    found = await following.answering(caller.db, caller.owner, turn)
    return caller.exported(await timeline.of_turn(caller.db, found.id, Detail(steps, before)))


@router.get("/turns/{turn}/overview")
async def overview(caller: Caller, turn: str) -> Overview:
    """What it waits for, its task list, its last steps and its cost."""
    return caller.exported(await timeline.overview(caller.db, caller.owner, turn))


@router.get("/turns/{turn}/draft")
async def draft(caller: Caller, turn: str) -> Draft:
    """What a follower who comes in the middle of a reply has missed. It is empty if another worker makes the call."""
    return live_text.draft_of(caller.runtime, (await following.answering(caller.db, caller.owner, turn)).id)


@router.get("/tool-calls/{call}")
async def tool_call(caller: Caller, call: str) -> ToolCallDetail:
    """With up to a million characters of its result, and of each argument."""
    return caller.exported(await rows.tool_call(caller.db, caller.owner, call, _CALL_CHARACTERS))


@router.get("/model-calls/{call}/request")
async def request(caller: Caller, call: RowId) -> SentRequest:
    """The body of a step's request, made again from the rows."""
    return await past_requests.sent_by(caller.runtime, caller.owner, call)


@router.get("/messages/{message}/images/{position}")
async def image(caller: Caller, message: RowId, position: Position) -> Image:
    """One of a message's images, counted from 0."""
    return Image.model_validate(await rows.image(caller.db, caller.owner, message, position))
