"""When a server refuses a request, finds the part that it objects to. A refused request is not billed."""

import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import pairwise

from perdure.agent.context_window import View, Views
from perdure.core.errors import UnavailableError
from perdure.llm.errors import RefusedError
from perdure.llm.transcript import Refusals
from perdure.llm.types import AssistantMessage, Reply, ToolResult, UserMessage
from perdure.runtime.process import Runtime
from perdure.store import events, sessions
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord


@dataclass(frozen=True)
class _Remedy:
    symptom: re.Pattern[str]
    applies: Callable[[View], bool]
    applied: Callable[[Refusals, int], Refusals]
    notice: str


_REMEDIES = (
    _Remedy(
        re.compile(r"signature|thinking|reasoning|encrypted", re.I),
        lambda view: any(isinstance(each, AssistantMessage) and each.has_reasoning for each in view.request.messages),
        lambda known, last: replace(known, reasoning_through=last),
        "The request was sent again without the model's earlier reasoning, after {error}",
    ),
    _Remedy(
        re.compile(r"alternat|role", re.I),
        lambda view: any(
            isinstance(before, ToolResult) and isinstance(after, UserMessage)
            for before, after in pairwise(view.request.messages)
        ),
        lambda known, _: replace(known, user_after_result=True),
        "",
    ),
    _Remedy(
        re.compile(r"image|vision|multi-?modal", re.I),
        lambda view: view.image_bytes > 0,
        lambda known, last: replace(known, images_through=last),
        "The request was sent again without its images, so the model has not seen them. {error}",
    ),
)


async def ask_around(
    runtime: Runtime, turn: TurnRecord, session: SessionRecord, view: View, ask: Callable[[View], Awaitable[Reply]]
) -> Reply:
    """The reply to the view, or to the least changed one that the server takes. The session keeps to that change."""
    try:
        return await ask(view)
    except RefusedError as error:
        refused = error
    model = view.origin.model
    for remedies in _to_try(view, str(refused)):
        refusals = view.transcript.refusals
        for remedy in remedies:
            refusals = remedy.applied(refusals, view.last_id)
        try:
            reply = await ask(await runtime.shared(Views).of(turn, session, model, refusals))
        except RefusedError:
            continue
        with suppress(UnavailableError):  # the reply has been paid for
            await sessions.change(runtime.db, session.id, refusals=session.refusals | {model.label: asdict(refusals)})
            for notice in filter(None, (remedy.notice for remedy in remedies)):
                await events.notice(runtime.db, turn.id, notice.format(error=refused))
        return reply
    raise refused


def _to_try(view: View, said: str) -> Iterator[list[_Remedy]]:
    """Each that could help, those that the server hints at first. Then all of them together."""
    possible = [remedy for remedy in _REMEDIES if remedy.applies(view)]
    for remedy in sorted(possible, key=lambda remedy: not remedy.symptom.search(said)):
        yield [remedy]
    if len(possible) > 1:
        yield possible
