"""Sessions as trajectories for training."""

from typing import Any

from perdure.llm.chat_format import to_wire
from perdure.llm.stored_replies import reasoning_of
from perdure.llm.transcript import plain_messages
from perdure.runtime.process import Runtime
from perdure.schemas.batches import Trajectory
from perdure.schemas.messages import StoredMessage
from perdure.sessions import batches, following
from perdure.store import fanouts, messages, rewards, sessions, turns
from perdure.store.sessions import SessionRecord

_PAGE = 100


async def of_session(runtime: Runtime, owner: str, session_id: str) -> Trajectory:
    db = runtime.db
    session = await sessions.get(db, session_id, owner)
    trajectory = Trajectory(
        session=session_id,
        messages=_as_chat_completions(session, await messages.visible(db, session_id)),
        tools=session.tools,
        model="",
        timestamp=session.created_at,
        completed=True,
        error="",
        reward=None,
        tool_stats=await rewards.tool_statistics(db, session_id),
    )
    if not session.turn_count:  # it was imported
        return trajectory

    last = await following.answering(db, owner, await turns.latest_id(db, session_id))
    turn = await runtime.turn(last.id)
    reward = 0.0 if turn.profile.check else None
    if verdict := await rewards.of_turn(db, last.id):
        reward = verdict.reward
    return Trajectory.of(
        trajectory,
        model=turn.settings.model.name,
        completed=last.status == "completed",
        error=last.error or "",
        reward=reward,
    )


async def of_batch(runtime: Runtime, owner: str, batch_id: str, offset: int) -> list[Trajectory]:
    batch = await fanouts.get(runtime.db, batch_id, owner)
    page = []
    for number in range(offset, min(len(batch.members), offset + _PAGE)):
        trajectory = await of_session(runtime, owner, batches.session_of_item(batch_id, number))
        page.append(Trajectory.of(trajectory, prompt_index=number))
    return page


def _as_chat_completions(session: SessionRecord, transcript: list[StoredMessage]) -> list[dict[str, Any]]:
    wire = [to_wire(message) for message in plain_messages(transcript)]
    replies = (message for message in wire if message["role"] == "assistant")
    stored_replies = (message for message in transcript if message["role"] == "assistant")
    for reply, stored in zip(replies, stored_replies, strict=True):
        if reasoning := reasoning_of(stored):
            reply["reasoning_content"] = reasoning
    return [{"role": "system", "content": session.system_prompt}, *wire]
