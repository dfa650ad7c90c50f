"""What a running gateway says of itself."""

from typing import TypedDict

from perdure.core.home import Home, is_locked, read_json


class GatewayStatus(TypedDict):
    """What it keeps in gateway.json."""

    pid: int | None
    platforms: dict[str, str]  # the state of each


def running(home: Home) -> GatewayStatus | None:
    """The pid and the platforms' states of the home's gateway, if it runs."""
    if not is_locked(home.run / "gateway.lock"):
        return None
    published = read_json(home.run / "gateway.json")
    return GatewayStatus(pid=published.get("pid"), platforms=published.get("platforms", {}))
