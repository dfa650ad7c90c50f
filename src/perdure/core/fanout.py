"""What the fan-out workflow and its activities say to each other. See core/requests.py for the rules."""

from dataclasses import dataclass, field

from perdure.core.requests import Activity, Child

FANOUT = "fanout"


@dataclass(frozen=True)
class Page:
    """The next unfinished members. None left means that the fan-out is closed."""

    members: list[Child] = field(default_factory=list)
    width: int = 1
    more: bool = False


NEXT_MEMBERS = Activity("next_members", str, Page)
HAS_ENDED = Activity("has_ended", str, bool)
