"""approvals, approve, deny and answer."""

from perdure.cli.output import Flag, Json, print_list, print_result
from perdure.client import SyncClient
from perdure.core.errors import UsageError
from perdure.core.text import one_line
from perdure.schemas.approvals import Approval


def approvals(*, json: Json = False) -> None:
    """List the approvals and questions that wait for you."""
    with SyncClient() as client:
        waiting = client.approvals.list()
    rows = [
        {"id": each.id, "kind": each.kind, "subject": each.subject, "reason": each.reason, "expires": each.expires_at}
        for each in waiting
    ]
    print_list(waiting, rows, json, "Nothing is waiting.")


def approve(approval: str | None = None, *, always: Flag = False, json: Json = False) -> None:
    """Let a risky action go ahead, or grant a budget again. The id may be left out if only one waits.

    Parameters
    ----------
    approval
        An id from `perdure approvals`.
    always
        Also allow exactly this, in this workspace, from now on. `perdure rules` lists and removes those.
    """
    with SyncClient() as client:
        _report(client.approvals.approve(approval or _only(client), always=always), json)


def deny(approval: str | None = None, *, reason: str = "", json: Json = False) -> None:
    """Refuse a risky action. The model is told the reason. At a budget, this stops the turn.

    Parameters
    ----------
    approval
        An id from `perdure approvals`. It may be left out if only one waits.
    reason
        What the model is told, such as what to do instead.
    """
    with SyncClient() as client:
        _report(client.approvals.deny(approval or _only(client), reason), json)


def answer(question: str, text: str, *, json: Json = False) -> None:
    """Answer a question that the agent asked.

    Parameters
    ----------
    question
        An id from `perdure approvals`.
    """
    with SyncClient() as client:
        _report(client.approvals.answer(question, text), json)


def _only(client: SyncClient) -> str:
    waiting = [each.id for each in client.approvals.list() if each.kind != "question"]
    if not waiting:
        raise UsageError("No approval is waiting.")
    if len(waiting) > 1:
        raise UsageError(f"{len(waiting)} approvals are waiting. Name one from `perdure approvals`.")
    return waiting[0]


def _report(decided: Approval, as_json: bool) -> None:
    if decided.kind == "budget":
        text = f"{decided.state.title()}: more money, since this {decided.reason}."
    elif decided.kind == "question":
        text = f"Answered: {one_line(decided.subject)}"
    else:
        text = f"{decided.state.title()}: {one_line(decided.subject)}"
    print_result(decided, text, as_json)
