"""What a user is shown of sessions: one in full, its tree of sub-agents, and its next turn's set-up."""

from collections import defaultdict
from collections.abc import Iterator

from perdure.core import settings as config
from perdure.core.errors import SettingsError
from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.schemas.sessions import AgentTurn, SessionDetail, Setup
from perdure.store import fanouts, messages, sessions, turns
from perdure.store.database import Query


async def detail(db: Query, owner: str, session_id: str, with_transcript: bool) -> SessionDetail:
    session = await sessions.get(db, session_id, owner)
    transcript = []
    if with_transcript:
        transcript = await messages.visible(db, session_id)
    return SessionDetail.of(session, turns=await turns.of_session(db, session_id), messages=transcript)


async def agent_tree(db: Query, owner: str, turn_id: str | None, session_id: str | None) -> list[AgentTurn]:
    if turn_id:
        await turns.progress(db, turn_id, owner)
    family = await fanouts.tree(db, owner, turn_id, session_id)
    known = {member.turn for member in family}
    children: defaultdict[str | None, list[AgentTurn]] = defaultdict(list)
    for member in family:
        children[member.parent if member.parent in known else None].append(member)

    def below(parent: str | None) -> Iterator[AgentTurn]:
        for child in children[parent]:
            yield child
            yield from below(child.turn)

    return list(below(None))


async def setup(runtime: Runtime, owner: str, session_id: str | None) -> Setup:
    settings = config.load(runtime.home)
    found = Setup(
        model=None,
        context_window=0,
        problem=None,
        backend=settings.agent.backend,
        backends=sorted({"local", *settings.backends}),
        context_tokens=0,
    )
    model_name = ""
    if session_id:
        session = await sessions.get(runtime.db, session_id, owner)
        model_name = session.model
        found = Setup.of(found, backend=session.backend or found.backend, context_tokens=session.context_tokens)

    try:
        chosen = intake.settings_for(runtime, model_name, settings).model
    except SettingsError as error:
        return Setup.of(found, problem=str(error))
    model = await runtime.models.describe(chosen, load=False)
    return Setup.of(found, model=model.label, context_window=model.context_window)
