"""dashboard."""

import os
import time

from perdure.cli import new_home
from perdure.cli.links import open_in_browser
from perdure.cli.output import Flag, Json, print_json, print_result, say, tell
from perdure.client import SyncClient
from perdure.core import settings
from perdure.core.errors import PerdureError, SettingsError
from perdure.core.home import Home
from perdure.core.settings.dashboard import DashboardSettings
from perdure.core.unapproved import refuse_if_in_turn
from perdure.dashboard import addresses
from perdure.dashboard.logins import LINK_MINUTES, Logins
from perdure.infra import stack

_SERVICE = "dashboard"
_START_SECONDS = 60


def dashboard(*, remote: Flag = False, temporal: Flag = False, stop: Flag = False, json: Json = False) -> None:
    """Have the stack serve the dashboard, and print a link that logs one browser in.

    Parameters
    ----------
    remote
        Make the link for dashboard.url, to open on a phone.
    temporal
        Go on to the Temporal UI.
    stop
        Stop serving it, and log every browser out.
    """
    home = Home.find()
    refuse_if_in_turn(home, os.getpid())  # a link can approve anything
    if stop:
        home.service_request(_SERVICE).unlink(missing_ok=True)
        Logins(home).end_all()
        print_result({"url": None}, "The dashboard is stopped, and every browser is logged out.", json)
        return

    wanted = settings.load(home).dashboard
    if remote and not wanted.url:
        raise SettingsError("Set dashboard.url to the address of your proxy first. docs/dashboard.md has the steps.")
    new_home.write_defaults(home)
    with SyncClient() as client:
        client.hand_over_keys()
        client.stack.health()
    port = _serve(home, wanted)
    base = wanted.url.rstrip("/") if remote else f"http://127.0.0.1:{port}"
    link = f"{base}/login?code={Logins(home).new_code(os.environ.get('PERDURE_OWNER', ''), to_temporal=temporal)}"
    if json:
        print_json({"url": link})
        return
    say(link)
    tell(f"The link works once, within {LINK_MINUTES} minutes. After that, the dashboard is at {base}.")
    if not remote:
        open_in_browser(link)


def _serve(home: Home, wanted: DashboardSettings) -> int:
    """Returns its port, once it listens there."""
    if home.is_supervised():
        home.request_service(_SERVICE, "perdure.dashboard", wanted.model_dump_json())
    elif not addresses.published(home):
        raise SettingsError("No stack supervises this home. Run `python -m perdure.dashboard` beside its worker.")
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        found = addresses.published(home)
        if found and found.settings == wanted:
            if not found.problem:
                return found.port
            home.service_request(_SERVICE).unlink(missing_ok=True)
            addresses.withdraw(home)
            raise SettingsError(found.problem)
        time.sleep(0.05)
    raise PerdureError(f"The dashboard did not start: {stack.log_tail(home, _SERVICE, 3)}")
