"""attach."""

from perdure.cli.output import Json, tell
from perdure.cli.turns import wait
from perdure.client import SyncClient
from perdure.core.errors import NotFoundError
from perdure.core.ids import is_turn_id

_SESSIONS_SEARCHED = 50


def attach(subject: str | None = None, *, json: Json = False) -> int:
    """Follow a turn from its start, and answer what it asks. Ctrl-C leaves it running.

    Parameters
    ----------
    subject
        A turn or a session. By default, the latest session with a turn that is running.
    """
    if subject and is_turn_id(subject):
        return wait(subject, all=True, json=json)
    with SyncClient() as client:
        if subject:
            turn = _turn_to_follow(client, [subject])
        else:
            recent = client.sessions.list(limit=_SESSIONS_SEARCHED)
            turn = _turn_to_follow(client, [session.id for session in recent])
    return wait(turn, all=True, json=json)


def _turn_to_follow(client: SyncClient, sessions: list[str]) -> str:
    latest = ""
    for session in sessions:
        turns = client.sessions.get(session, transcript=False).turns
        for turn in turns:
            if not turn.finished_at:
                return turn.turn
        if turns and not latest:
            latest = turns[-1].turn
    if not latest:
        raise NotFoundError("There is no turn to follow. Start one with `perdure run TEXT --detach`.")
    tell(f"Nothing is running. The latest turn was {latest}.")
    return latest
