"""Replaces a running stack that is outdated. Its model calls finish first, and its commands run on."""

import json
import os
import signal
import sys
import time
from contextlib import suppress

import psutil

from perdure.core.code import why_outdated
from perdure.core.errors import PerdureError
from perdure.core.home import Home, write_private
from perdure.core.secrets import Secrets
from perdure.infra.progress import Progress, tell
from perdure.infra.service import DRAIN_SECONDS, is_alive, living
from perdure.infra.supervisor import UPGRADE_SIGNAL, Successor, successor_file
from perdure.infra.units import unit_for

_LULL_SECONDS = 60
_STOP_SECONDS = 120
_DRAINING = "The old worker is finishing its model calls and tools. `perdure down` cuts that short."


def replace_if_outdated(home: Home) -> None:
    """Returns when the old stack is gone. A new one may be starting in its place."""
    why = why_outdated(home)
    state = home.stack()
    supervisor = living(state.get("supervisor", {}))
    if not why or not supervisor:
        return
    tell(f"{why} Replacing the stack; running commands go on.")
    if state.get("home") == str(home.path):
        _have_it_restart(home, supervisor)
    else:
        _stop(home, supervisor)
    if advice := unit_for(home).advice_if_outdated():
        tell(advice)


def _have_it_restart(home: Home, supervisor: psutil.Process) -> None:
    """It keeps its process and its environment, so a service manager notices nothing."""
    before = home.stack().get("code")
    successor = Successor(python=sys.executable, python_path=os.environ.get("PYTHONPATH", ""))
    write_private(successor_file(home), json.dumps(successor))
    supervisor.send_signal(UPGRADE_SIGNAL)
    progress = Progress(DRAIN_SECONDS + _STOP_SECONDS)
    while home.stack().get("code", before) == before and is_alive(supervisor):
        _pause(progress, _DRAINING)


def _stop(home: Home, supervisor: psutil.Process) -> None:
    """For 0.1.0, which cannot restart itself, and for a stack that has lost its home and is stopping already."""
    with suppress(psutil.Error):
        # The shell that started it may have named a database, a proxy or keys that this one does not.
        for name, value in supervisor.environ().items():
            if not name.startswith("PYTHON"):
                os.environ.setdefault(name, value)
        was_a_service = "--foreground" in supervisor.cmdline()
        if "code" not in home.stack():
            _wait_for_a_lull(home)
        supervisor.send_signal(signal.SIGTERM)
        if was_a_service:
            tell("The new stack runs outside the service manager until you run `perdure service install`.")
    progress = Progress(_STOP_SECONDS)
    while is_alive(supervisor):
        _pause(progress, "The old stack is stopping.")


def _wait_for_a_lull(home: Home) -> None:
    """0.1.0 gives a model call 2 s to finish, so it is stopped at a moment when it makes none."""
    import psycopg

    url = Secrets(home).get("PERDURE_DATABASE_URL") or home.service("postgres").get("url", "")
    asking = """SELECT FROM turns t WHERE finished_at IS NULL AND status = 'running'
                AND NOT EXISTS (SELECT FROM tool_calls WHERE turn_id = t.id AND ok IS NULL)"""
    progress = Progress(_LULL_SECONDS)
    with suppress(psycopg.Error), psycopg.connect(url, autocommit=True, connect_timeout=5) as db:
        while db.execute(asking).rowcount and not progress.is_late:
            progress.waits_for("The old worker is finishing its model calls.")
            time.sleep(0.1)


def _pause(progress: Progress, what: str) -> None:
    if progress.is_late:
        raise PerdureError("The old stack did not stop. Run `perdure down`, and see `perdure logs supervisor`.")
    progress.waits_for(what)
    time.sleep(0.05)
