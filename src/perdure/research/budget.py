"""Says when unattended work has stopped at a budget, which would otherwise look like a hang."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from perdure.client import SyncClient
from perdure.core.text import printable
from perdure.schemas.approvals import Approval


@dataclass
class BudgetNotice:
    owner: str = ""  # if the work runs under an owner of its own
    _told: set[str] = field(default_factory=set)

    def tell(self, approvals: Sequence[Approval]) -> None:
        waiting = [each for each in approvals if each.kind == "budget"]
        ids = {each.id for each in waiting}
        if waiting and not ids & self._told:
            first = waiting[0]
            command = f"perdure approve {first.id}"
            if self.owner:
                command = f"PERDURE_OWNER={self.owner} {command}"
            text = f"Waiting for `{command}`, since this {first.reason}.\n{first.subject}"
            print(printable(text), file=sys.stderr, flush=True)
        self._told = ids


class BudgetWatch:
    def __init__(self, client: SyncClient, owner: str = "") -> None:
        self._client = client
        self._notice = BudgetNotice(owner)

    def look(self) -> None:
        self._notice.tell(self._client.approvals.list())
