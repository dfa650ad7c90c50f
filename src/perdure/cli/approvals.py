"""approvals, approve, deny and answer."""

from typing import Any

from perdure.cli.output import Json, print_json, print_rows, say
from perdure.client import SyncClient
from perdure.core.errors import UsageError
from perdure.core.text import one_line


def approvals(*, json: Json = False) -> None:
    """List the approvals and questions that wait for you."""
    with SyncClient() as client:
        print_rows(client.approvals(), ["id", "kind", "subject", "reason", "expires_at"], json, "Nothing is waiting.")


def approve(approval: str | None = None, *, json: Json = False) -> None:
    """Let a risky action go ahead, or grant a budget again. The id may be left out if only one waits."""
    with SyncClient() as client:
        _report(client.approve(approval or _only(client)), json)


def deny(approval: str | None = None, *, reason: str = "", json: Json = False) -> None:
    """Refuse a risky action. The model is told the reason. At a budget, this stops the turn."""
    with SyncClient() as client:
        _report(client.deny(approval or _only(client), reason), json)


def answer(question: str, text: str, *, json: Json = False) -> None:
    """Answer a question that the agent asked."""
    with SyncClient() as client:
        _report(client.answer(question, text), json)


def _only(client: SyncClient) -> str:
    waiting = [each["id"] for each in client.approvals() if each["kind"] != "question"]
    if not waiting:
        raise UsageError("No approval is waiting.")
    if len(waiting) > 1:
        raise UsageError(f"{len(waiting)} approvals are waiting. Name one from `perdure approvals`.")
    return str(waiting[0])


def _report(decided: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(decided)
    if decided["kind"] == "budget":
        return say(f"{decided['state'].title()}: more money, since this {decided['reason']}.")
    return say(
        f"{'Answered' if decided['kind'] == 'question' else decided['state'].title()}: {one_line(decided['subject'])}"
    )
