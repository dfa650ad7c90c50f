"""Makes a past step's request again from the rows, and checks it against the digest of what was sent."""

from dataclasses import asdict

from perdure.agent.context_window import View, Views, request_for
from perdure.core.errors import NotFoundError
from perdure.core.settings.model import ModelChoice
from perdure.llm.models import digest_of
from perdure.llm.transcript import Refusals
from perdure.runtime.process import Runtime
from perdure.schemas.timeline import ModelCall, SentRequest
from perdure.store import messages, past_requests, sessions
from perdure.store.past_requests import PastCall, RequestParts
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord


def parts_of(view: View, session: SessionRecord, overflows: int, fallback: int) -> RequestParts:
    return RequestParts(
        prefix=view.origin.prefix,
        after=session.compacted_through,
        through=view.last_id,
        hidden=list(view.hidden),
        refusals={name: value for name, value in asdict(view.transcript.refusals).items() if value},
        overflows=overflows,
        fallback=fallback,
    )


async def sent_by(runtime: Runtime, owner: str, call_id: int) -> SentRequest:
    call = await past_requests.call(runtime.db, owner, call_id)
    turn = await runtime.turn(call.turn_id)
    model: ModelChoice = turn.settings.model
    if call.request.fallback:
        model = await runtime.models.describe(turn.settings.model.fallbacks[call.request.fallback - 1], load=False)
    request = request_for(turn, await _view_of(runtime, turn, model, call), call.request.overflows)
    body = await runtime.models.body_of(model, request)
    if model.protocol == "responses" and digest_of(body) != call.request_digest:
        # A server that only has chat completions is found out in the first call to it.
        other = await runtime.models.body_of(model.model_copy(update={"api": "chat"}), request)
        if digest_of(other) == call.request_digest:
            body = other
    shown = runtime.secrets.redact(body.decode())
    return SentRequest(
        call=ModelCall.of(call),
        turn=turn.id,
        session=turn.session_id,
        body=shown,
        is_exact=digest_of(shown.encode()) == call.request_digest,
    )


async def _view_of(runtime: Runtime, turn: TurnRecord, model: ModelChoice, call: PastCall) -> View:
    parts = call.request
    session = await sessions.get(runtime.db, turn.session_id)
    earlier = [session.model_copy(update=dict(each)) for each in await past_requests.prompts(runtime.db, session.id)]
    for candidate in (session, *earlier):
        view = await runtime.shared(Views).opening(turn, candidate, model, Refusals(**parts.refusals))
        if view.origin.prefix == parts.prefix:
            rows = await messages.between(runtime.db, session.id, parts.after, parts.through)
            return view.plus([row for row in rows if not any(low <= row["id"] <= high for low, high in parts.hidden)])
    raise NotFoundError(
        "That request's system prompt is gone: it held a fact that was forgotten, or is older than "
        "retention.detail_days."
    )
