"""The turn in which a session hears how its background work has ended."""

from perdure.schemas.submission import Submission
from perdure.store import sessions, turns
from perdure.store.database import Transaction
from perdure.store.turn_records import TurnRecord


async def queue(tx: Transaction, starter: TurnRecord, text: str) -> None:
    """With the rights and the account of the turn that started the work, and the settings of the session's latest."""
    session = await sessions.get(tx, starter.session_id)
    latest = await turns.get(tx, await turns.latest_id(tx, session.id))
    profile = starter.profile.for_report()
    report = Submission(text=text, source="background", profile=profile, environment=starter.environment)
    await turns.add(tx, session, report, latest.settings, paid_by=starter)
