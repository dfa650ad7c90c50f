"""Starts, stops and describes a home's stack. None of this needs a worker."""

import fcntl
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import psutil

from perdure.core import settings as config
from perdure.core import unapproved
from perdure.core.code import why_outdated
from perdure.core.disk import require_room
from perdure.core.errors import PerdureError, SettingsError, UnavailableError
from perdure.core.home import Home, is_locked
from perdure.core.secrets import Secrets, redact
from perdure.infra import programs, upgrading
from perdure.infra.embedder import files as embedding_files
from perdure.infra.postgres import Postgres
from perdure.infra.progress import Progress, tell
from perdure.infra.service import living
from perdure.infra.supervisor import Plan, Supervisor, end_remains

_BROWSER_SECONDS = 5
_START_SECONDS = 120
_HEALTH_SECONDS = 4
MIGRATING = "The worker is backing up the database and upgrading it."


class ServiceStatus(TypedDict):
    """One service, as `perdure status --json` shows it."""

    pid: int | None
    address: NotRequired[str | None]
    ui: NotRequired[str | None]
    data: NotRequired[str]
    url: NotRequired[str]
    external: NotRequired[bool]


class Status(TypedDict):
    """What `perdure status --json` prints."""

    home: str
    running: bool
    problem: str | None  # why a stack that was started takes no work
    outdated: str | None  # why the next command will replace it
    supervisor: int | None
    services: Mapping[str, Mapping[str, Any]]  # each a ServiceStatus, whose fields the command line picks by name


def prepare(home: Home) -> Plan:
    """Install and initialise whatever is embedded, and return the supervisor's plan."""
    require_room(home)
    secrets = Secrets(home)
    loaded = config.load(home)
    temporal = loaded.temporal
    plan = Plan(
        postgres=not secrets.get("PERDURE_DATABASE_URL"),
        temporal=not (secrets.get("PERDURE_TEMPORAL_ADDRESS") or temporal.address),
        ui_port=temporal.ui_port,
    )
    if plan.postgres:
        postgres = Postgres(home)
        nearest_folder = next(filter(Path.exists, postgres.data.parents))
        require_room(home, nearest_folder)
        postgres.initialise()
    if plan.temporal:
        programs.program("temporal-1", "temporal")
    if embedding_files.needs_download(loaded.embeddings):
        later = [each.model for each in loaded.embeddings.models[1:] if embedding_files.needs_download(each)]
        tell(embedding_files.announcement(loaded.embeddings.model, later))
    home.host()
    home.stopped_marker.unlink(missing_ok=True)
    return plan


@contextmanager
def start_lock(home: Home) -> Iterator[None]:
    """One command at a time starts, stops or replaces the stack."""
    progress = Progress()
    with (home.run / "start.lock").open("w") as lock:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            progress.waits_for("Another command is starting, stopping or upgrading the stack.")
            time.sleep(0.05)
        yield


def up(home: Home) -> None:
    """Return once a stack that is up to date takes work. Of several callers at once, one starts it."""
    with start_lock(home):
        earlier_backups = set(home.upgrade_backups())
        upgrading.replace_if_outdated(home)
        if not (home.is_supervised() and _wait_until_ready(home, None)):
            _start(home)
        for saved in set(home.upgrade_backups()) - earlier_backups:
            tell(f"The database was upgraded. As it was before, it is in {saved}.")


def _start(home: Home) -> None:
    if not living(home.service("worker")) and _readiness_error(home) is None:
        return  # a `perdure worker` serves this home
    plan = prepare(home)
    end_remains(home)
    supervisor = _start_supervisor(home, plan)
    try:
        _wait_until_ready(home, supervisor)
    except PerdureError:
        supervisor.terminate()
        supervisor.wait()
        raise


def _start_supervisor(home: Home, plan: Plan) -> "subprocess.Popen[bytes]":
    with (home.logs / "supervisor.log").open("ab") as log:
        return subprocess.Popen(
            plan.command(sys.executable),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            start_new_session=True,
            env=os.environ | {"PERDURE_HOME": str(home.path), unapproved.MARK: ""},
        )


def run_in_foreground(home: Home) -> None:
    """Supervise the stack from this process, for a service manager. Returns when it is told to stop."""
    down(home)
    with start_lock(home):
        plan = prepare(home)
    Supervisor(home, plan).run()


def down(home: Home) -> None:
    """Stop the stack. Commands in sandboxes run on, and unfinished turns resume at the next start."""
    with start_lock(home):
        home.stopped_marker.touch()
        if supervisor := _supervisor(home):
            supervisor.send_signal(signal.SIGTERM)
        progress = Progress(_START_SECONDS)
        while home.is_supervised():
            if progress.is_late:
                raise PerdureError("The supervisor did not stop. See `perdure logs supervisor`.")
            progress.waits_for("The stack is stopping.")
            time.sleep(0.05)
        end_remains(home)
        _wait_for_browsers(home)


def _wait_for_browsers(home: Home) -> None:
    """Each ends by itself with its stack, and a restore must not move a profile that is still being written."""
    deadline = time.monotonic() + _BROWSER_SECONDS
    for lock in home.run.glob("browser-*.lock"):
        while is_locked(lock) and time.monotonic() < deadline:
            time.sleep(0.05)


def status(home: Home) -> Status:
    """What is running, and where."""
    supervisor = _supervisor(home)
    problem = _readiness_error(home)
    was_started = supervisor or _is_listening(home)
    return Status(
        home=str(home.path),
        running=problem is None,
        problem=problem if was_started else None,
        outdated=why_outdated(home) if supervisor else None,
        supervisor=supervisor.pid if supervisor else None,
        services=services(home),
    )


def services(home: Home) -> dict[str, ServiceStatus]:
    found = _embedded_services(home)
    with suppress(SettingsError):  # the stack's state is most needed when something is wrong
        found |= external_services(home)
    return found


def _embedded_services(home: Home) -> dict[str, ServiceStatus]:
    services = {
        "postgres": ServiceStatus(pid=None),
        "temporal": ServiceStatus(pid=None, address=None, ui=None),
        "worker": ServiceStatus(pid=None),
    }
    for name, entry in home.services().items():
        service = ServiceStatus(pid=None)
        if process := living(entry):
            service["pid"] = process.pid
        for key in ("address", "ui", "data", "url"):
            if key in entry:
                service[key] = entry[key]
        services[name] = service
    return services


def external_services(home: Home) -> dict[str, ServiceStatus]:
    secrets = Secrets(home)
    temporal = config.load(home).temporal
    services = {}
    if address := secrets.get("PERDURE_TEMPORAL_ADDRESS") or temporal.address:
        services["temporal"] = ServiceStatus(pid=None, address=address, ui=temporal.ui or None, external=True)
    if url := secrets.get("PERDURE_DATABASE_URL"):
        services["postgres"] = ServiceStatus(pid=None, url=redact(url.partition("?")[0]), external=True)
    return services


def database_url(home: Home) -> str:
    return Secrets(home).get("PERDURE_DATABASE_URL") or Postgres(home).url


def log_tail(home: Home, service: str, lines: int) -> str:
    try:
        with (home.logs / f"{service}.log").open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 1000 * lines))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])
    except FileNotFoundError:
        return ""


def _supervisor(home: Home) -> psutil.Process | None:
    return living(home.stack().get("supervisor", {}))


def _is_listening(home: Home) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        return probe.connect_ex(str(home.control_socket)) == 0


def _readiness_error(home: Home) -> str | None:
    """Why the stack takes no work, or None if it does."""
    connection = HTTPConnection("perdure")
    try:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(_HEALTH_SECONDS)
        connection.sock.connect(str(home.control_socket))
        connection.request("GET", "/v1/health")
        answer = json.loads(connection.getresponse().read())
    except (OSError, HTTPException, ValueError):
        return home.silence()
    finally:
        connection.close()
    if "error" in answer:
        return str(answer["error"]["message"])
    return None


def _wait_until_ready(home: Home, supervisor: "subprocess.Popen[bytes] | None") -> bool:
    """False means that a supervisor which this command did not start has ended meanwhile."""
    progress = Progress(_START_SECONDS)
    while readiness_error := _readiness_error(home):
        require_room(home)
        progress.waits_for(readiness_error)
        if readiness_error == MIGRATING:  # it takes as long as the database is large
            progress.renew()
        if not supervisor and not home.is_supervised():
            return False
        if supervisor and supervisor.poll() is not None and not home.is_supervised():
            raise PerdureError(f"The stack did not start: {log_tail(home, 'supervisor', 3)}")
        for name in ("postgres", "temporal", "worker"):
            _raise_if_failing(home, name)
        if progress.is_late:
            raise UnavailableError(f"The stack was not ready after {_START_SECONDS} s. {readiness_error}")
        time.sleep(0.05)
    return True


def _raise_if_failing(home: Home, name: str) -> None:
    service = home.service(name)
    failures = service.get("failures", 0)
    exit_code = service.get("exit_code") or 0
    if failures and name == "worker" and exit_code == SettingsError.exit_code:
        raise SettingsError(log_tail(home, name, 1))
    if failures >= 4 and exit_code > 0:
        raise PerdureError(f"{name} keeps failing. The end of `perdure logs {name}`:\n{log_tail(home, name, 8)}")
