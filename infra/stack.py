"""Starts, stops and describes a home's stack. None of this needs a worker."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from perdure.core import settings as config
from perdure.core.disk import require_room
from perdure.core.errors import PerdureError, SettingsError, UnavailableError
from perdure.core.home import Home, read_json
from perdure.core.secrets import Secrets, redact
from perdure.core.text import printable
from perdure.infra import programs
from perdure.infra.postgres import Postgres
from perdure.infra.supervisor import Supervisor, end_remains, living

_START_SECONDS = 120
_QUIET_SECONDS = 10


def prepare(home: Home) -> dict[str, Any]:
    """Install and initialise whatever is embedded, and return the supervisor's plan."""
    require_room(home)
    secrets = Secrets(home)
    temporal = config.load(home).temporal
    plan = {
        "postgres": not secrets.get("PERDURE_DATABASE_URL"),
        "temporal": not (secrets.get("PERDURE_TEMPORAL_ADDRESS") or temporal.address),
        "ui_port": temporal.ui_port,
    }
    if plan["postgres"]:
        require_room(home, next(filter(Path.exists, Postgres(home).data.parents)))
        Postgres(home).initialise()
    if plan["temporal"]:
        programs.program("temporal-1", "temporal")
    home.host()
    home.stopped_marker.unlink(missing_ok=True)
    return plan


def up(home: Home) -> None:
    """Return once the stack takes work. Of several callers at once, one starts it and the rest wait."""
    with programs.locked(home.run / "start.lock"):
        if home.is_supervised():
            return _wait_until_ready(home, None)
        if _readiness_error(home) is None and not living(home.service("worker")):
            return None  # a `perdure worker` serves this home
        command = [sys.executable, "-P", "-m", "perdure.infra.supervisor", json.dumps(prepare(home))]
        end_remains(home)
        with (home.logs / "supervisor.log").open("ab") as log:
            supervisor = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/", start_new_session=True,
                env=os.environ | {"PERDURE_HOME": str(home.path)},
            )  # fmt: skip
        try:
            return _wait_until_ready(home, supervisor)
        except PerdureError:
            supervisor.terminate()
            supervisor.wait()
            raise


def run_in_foreground(home: Home) -> None:
    """For a service manager. Returns when the supervisor is told to stop."""
    down(home)
    with programs.locked(home.run / "start.lock"):
        plan = prepare(home)
    Supervisor(home, plan).run()


def down(home: Home) -> None:
    """Stop the stack. Commands in sandboxes run on, and unfinished turns resume at the next start."""
    with programs.locked(home.run / "start.lock"):
        home.stopped_marker.touch()
        if supervisor := living(_state(home).get("supervisor", {})):
            supervisor.send_signal(signal.SIGTERM)
        deadline = time.monotonic() + _START_SECONDS
        while home.is_supervised():
            if time.monotonic() > deadline:
                raise PerdureError("The supervisor did not stop. See `perdure logs supervisor`.")
            time.sleep(0.05)
        end_remains(home)


def status(home: Home) -> dict[str, Any]:
    state = _state(home)
    services: dict[str, Any] = {"postgres": {"pid": None}, "temporal": {"pid": None, "address": None, "ui": None}}
    services["worker"] = {"pid": None}
    for name, entry in state.get("services", {}).items():
        facts = {key: entry[key] for key in ("address", "ui", "data", "url") if key in entry}
        services[name] = {"pid": entry["pid"] if living(entry) else None} | facts
    try:
        secrets = Secrets(home)
        temporal = config.load(home).temporal
        if address := secrets.get("PERDURE_TEMPORAL_ADDRESS") or temporal.address:
            services["temporal"] = {"pid": None, "address": address, "ui": temporal.ui or None, "external": True}
        if url := secrets.get("PERDURE_DATABASE_URL"):
            services["postgres"] = {"pid": None, "url": redact(url.partition("?")[0]), "external": True}
    except SettingsError:
        pass  # the stack's state is most needed when something is wrong
    supervisor = living(state.get("supervisor", {}))
    running = _readiness_error(home) is None
    return {
        "home": str(home.path),
        "running": running,
        "supervisor": supervisor and supervisor.pid,
        "services": services,
    }


def database_url(home: Home) -> str:
    return Secrets(home).get("PERDURE_DATABASE_URL") or Postgres(home).url


def log_tail(home: Home, service: str, lines: int) -> str:
    try:
        with (home.logs / f"{service}.log").open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1000 * lines))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])
    except FileNotFoundError:
        return ""


def _state(home: Home) -> dict[str, Any]:
    return read_json(home.stack_state)


def _readiness_error(home: Home) -> str | None:
    """Why the stack takes no work, or None if it does."""
    connection = HTTPConnection("perdure")
    try:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(15)
        connection.sock.connect(str(home.control_socket))
        connection.request("GET", "/v1/health")
        answer = json.loads(connection.getresponse().read())
    except (OSError, HTTPException, ValueError):
        return "The worker is not answering. It may be waiting for Postgres."
    finally:
        connection.close()
    return str(answer["error"]["message"]) if "error" in answer else None


def _wait_until_ready(home: Home, supervisor: "subprocess.Popen[bytes] | None") -> None:
    began = time.monotonic()
    told = False
    while readiness_error := _readiness_error(home):
        require_room(home)
        waited = time.monotonic() - began
        # The worker waits for an external server without end, and only the user can tell a slip from an outage.
        if (
            waited > _QUIET_SECONDS
            and not told
            and readiness_error.startswith("Temporal")
            and not home.service("temporal")
        ):
            print(f"Still waiting. {printable(readiness_error)}", file=sys.stderr)
            told = True
        if supervisor and supervisor.poll() is not None and not home.is_supervised():
            raise PerdureError(f"The stack did not start: {log_tail(home, 'supervisor', 3)}")
        for name, entry in _state(home).get("services", {}).items():
            if name in ("postgres", "temporal", "worker") and entry["failures"]:
                if name == "worker" and entry["exit_code"] == SettingsError.exit_code:
                    raise SettingsError(log_tail(home, name, 1))
                if entry["failures"] >= 4 and (entry["exit_code"] or 0) > 0:
                    raise PerdureError(
                        f"{name} keeps failing. The end of `perdure logs {name}`:\n{log_tail(home, name, 8)}"
                    )
        if waited > _START_SECONDS:
            raise UnavailableError(f"The stack was not ready after {_START_SECONDS} s. {readiness_error}")
        time.sleep(0.05)
