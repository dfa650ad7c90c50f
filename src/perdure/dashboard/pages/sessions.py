"""Sessions: the list, a session's timeline and diff, rewinding and branching, and the request behind a step."""

import base64
import json

from fastapi import APIRouter, Response
from pydantic import BaseModel

from perdure.dashboard import approvals
from perdure.dashboard.rendering import page
from perdure.dashboard.site import Done, Owner

router = APIRouter()

_SESSIONS_A_PAGE = 50
_TURNS_A_PAGE = 5
_STEPS_A_PAGE = 100


class Rewinding(BaseModel):
    to: str
    force: bool = False


@router.get("/sessions")
async def sessions(client: Owner, offset: int = 0, all: bool = False) -> Response:
    found = await client.sessions.list(limit=_SESSIONS_A_PAGE + 1, offset=offset, every_kind=all)
    return page("sessions", sessions=found, offset=offset, size=_SESSIONS_A_PAGE, every_kind=all)


@router.get("/sessions/{session}")
async def session(client: Owner, session: str, before: int | None = None) -> Response:
    timeline = await client.timeline.session(session, before=before, turns=_TURNS_A_PAGE)
    running = next((turn for turn in timeline.turns if not turn.finished_at), None)
    return page(
        "session",
        timeline=timeline,
        is_latest=before is None,
        overview=running and await client.timeline.overview(running.turn),
        cards=await approvals.cards_of_session(client, session),
        total=(await client.usage.report(session=session)).total,
    )


@router.get("/turns/{turn}")
async def turn(client: Owner, turn: str, before: int | None = None) -> Response:
    return page("turn", turn=await client.timeline.turn(turn, before=before, steps=_STEPS_A_PAGE))


@router.get("/calls/{call}")
async def tool_call(client: Owner, call: str) -> Response:
    return page("call", call=await client.timeline.tool_call(call))


@router.get("/requests/{call}")
async def request(client: Owner, call: int, download: bool = False) -> Response:
    sent = await client.timeline.request(call)
    if download:
        headers = {"content-disposition": f'attachment; filename="request-{call}.json"'}
        return Response(sent.body, media_type="application/json", headers=headers)
    body = json.loads(sent.body)
    lists = {name: value for name, value in body.items() if isinstance(value, list)}
    return page("request", sent=sent, lists=lists, rest={name: body[name] for name in body if name not in lists})


@router.get("/images/{message}/{position}")
async def image(client: Owner, message: int, position: int) -> Response:
    found = await client.timeline.image(message, position)
    return Response(base64.b64decode(found.data), media_type=found.media_type)


@router.get("/sessions/{session}/diff")
async def diff(client: Owner, session: str) -> Response:
    return page("diff", diff=await client.sessions.diff(session))


@router.get("/sessions/{session}/rewind")
async def preview_rewind(client: Owner, session: str, to: str) -> Response:
    return page("rewind", rewind=await client.sessions.rewind(session, to, dry_run=True))


@router.post("/sessions/{session}/rewind")
async def rewind(client: Owner, session: str, wanted: Rewinding) -> Done:
    done = await client.sessions.rewind(session, wanted.to, force=wanted.force)
    return Done(note=" ".join(done.described()), go=f"/sessions/{done.session}")


@router.post("/sessions/{session}/undo-rewind")
async def undo_rewind(client: Owner, session: str) -> Done:
    return Done(note=" ".join((await client.sessions.undo_rewind(session)).described()))


@router.post("/sessions/{session}/branch")
async def branch(client: Owner, session: str) -> Done:
    return Done(note="This is the branch.", go=f"/chat/{(await client.sessions.branch(session)).id}")
