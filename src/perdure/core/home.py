"""Where a Perdure home keeps its files."""

import fcntl
import hashlib
import json
import os
import re
import socket
import stat
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, cast

from perdure.core.errors import DiskFullError, SettingsError, is_disk_full

# A socket's path ends at 103 bytes on macOS and 107 on Linux; its name takes up to 20 of them.
_LONGEST_SOCKET_FOLDER = 80
UPGRADE_BACKUPS = "upgrade-backups"
SCRATCH = "scratch"  # confined commands' temporary files and caches
CHECKPOINTS = "checkpoints"


class ServiceState(TypedDict, total=False):
    """What the supervisor's state file says of one process."""

    pid: int | None
    born: float  # the process's start time, which tells it from a later one with the same pid
    failures: int  # in a row, each soon after a start
    exit_code: int | None
    address: str
    ui: str
    data: str
    url: str


class Code(TypedDict):
    """One installation of Perdure."""

    version: str
    migration: int  # its latest
    python: str
    package: str
    stamp: str  # changes with any of its files


class StackState(TypedDict, total=False):
    """The supervisor's state file. That of 0.1.0 names no home and no code."""

    supervisor: ServiceState
    services: dict[str, ServiceState]
    home: str
    code: Code


class ServiceRequest(TypedDict):
    """A Python module that the supervisor is asked to keep running."""

    module: str
    arguments: list[str]


@dataclass(frozen=True)
class Home:
    """The folder that holds one agent's settings, keys and data."""

    path: Path

    @classmethod
    def find(cls, path: str | os.PathLike[str] | None = None) -> "Home":
        chosen = path or os.environ.get("PERDURE_HOME") or "~/.perdure"
        return cls(Path(chosen).expanduser().resolve())

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def dotenv(self) -> Path:
        return self.path / ".env"

    @property
    def soul(self) -> Path:
        return self.path / "SOUL.md"

    @property
    def run(self) -> Path:
        """What belongs to the running stack, and to no backup."""
        return self.folder("run")

    @property
    def logs(self) -> Path:
        return self.folder("logs")

    @property
    def stopped_marker(self) -> Path:
        """Left by `perdure down`, so that a client that follows a turn does not start the stack again."""
        return self.run / "stopped"

    @property
    def new_marker(self) -> Path:
        """Keeps a home new once it has settings or a stack, until it has got its default settings."""
        return self.path / "needs-defaults"

    @property
    def is_new(self) -> bool:
        """One from 0.1.0 is not, and nor is one that began with a hand-written config.toml."""
        return self.new_marker.exists() or not (self.config.exists() or (self.path / "stack").exists())

    @property
    def sockets(self) -> Path:
        """A private folder whose path is short enough for a Unix socket."""
        if len(os.fsencode(self.run)) <= _LONGEST_SOCKET_FOLDER:
            return self.run
        digest = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:12]
        short = Path("/tmp") / f"perdure-{os.getuid()}-{digest}"
        short.mkdir(mode=0o700, exist_ok=True)
        found = short.lstat()
        is_private = found.st_uid == os.getuid() and stat.S_IMODE(found.st_mode) == 0o700
        if not is_private or not stat.S_ISDIR(found.st_mode):
            raise SettingsError(f"{short} is not private to you. Remove it, or use a shorter PERDURE_HOME.")
        return short

    @property
    def control_socket(self) -> Path:
        return self.sockets / "control.sock"

    def folder(self, name: str) -> Path:
        """A private folder in the home, made on first use."""
        folder = self.path / name
        if not folder.is_dir():
            try:
                self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            except OSError as error:
                if is_disk_full(error):
                    raise DiskFullError.at(self.path) from error
                raise SettingsError(f"Cannot create {folder}: {error.strerror}. Check PERDURE_HOME.") from error
        return folder

    def locate(self, setting: str) -> Path:
        """The file that a setting names. A relative path starts at the home, where config.toml is."""
        return self.path / os.path.expanduser(setting)

    @property
    def supervisor_lock(self) -> Path:
        return self.run / "supervisor.lock"

    @property
    def stack_state(self) -> Path:
        """Where the supervisor says what it runs. Asking makes no folder, so it works on a full disk."""
        return self.path / "run/stack.json"

    def stack(self) -> StackState:
        """What the supervisor last said. A copy of a running home has the original's file, which does not count."""
        state = cast(StackState, read_json(self.stack_state))
        its_home = Home(Path(state.get("home", self.path)))
        if its_home != self and os.path.exists(its_home.stack_state):
            return {}
        return state

    def services(self) -> dict[str, ServiceState]:
        """What the supervisor last said of its services, in the order in which it starts them."""
        return self.stack().get("services", {})

    def service(self, name: str) -> ServiceState:
        """What the supervisor last said of a service; empty if it runs none of that name."""
        return self.services().get(name, {})

    def is_supervised(self) -> bool:
        return is_locked(self.supervisor_lock)

    def upgrade_backups(self) -> list[Path]:
        """Those taken before a migration, the oldest first."""
        return sorted((self.path / UPGRADE_BACKUPS).glob("before-*.tar.gz"))

    def note_start(self, waits_for: str) -> None:
        """For a worker that does not serve its socket yet."""
        with suppress(OSError):
            (self.run / "starting").write_text(waits_for)

    def silence(self) -> str:
        """What is known of why the control socket does not answer."""
        return _read_note(self.path / "run/starting") or "The worker is not answering."

    def note_location(self, path: str) -> None:
        """Where the home was when its paths were stored. The note moves with it."""
        write_private(self.folder("stack") / "location", os.fsencode(path))

    def last_location(self) -> str:
        return _read_note(self.path / "stack/location")

    def note_queue(self, queue: str) -> None:
        if self.queue() != queue:
            with suppress(OSError):
                (self.run / "queue").write_text(queue)

    def queue(self) -> str:
        """The task queue that the home's worker last served."""
        return _read_note(self.path / "run/queue")

    def host(self) -> str:
        """The name under which this machine takes host-bound work. Kept, since host names change."""
        if name := os.environ.get("PERDURE_HOST"):
            return name
        record = self.folder("stack") / "host"
        if not record.exists():
            write_private(record, re.sub(r"[^\w.-]", "-", socket.gethostname()) or "localhost")
        return record.read_text().strip()

    def service_request(self, name: str) -> Path:
        return self.folder("stack/services") / f"{name}.json"

    def request_service(self, name: str, module: str, *arguments: str) -> None:
        """Have the supervisor keep `python -m module arguments` running, until the request file is removed."""
        wanted = ServiceRequest(module=module, arguments=list(arguments))
        if read_json(self.service_request(name)) != wanted:
            write_private(self.service_request(name), json.dumps(wanted))

    def requested_services(self) -> dict[str, ServiceRequest]:
        """The requests that stand, by the service's name. A damaged file asks for nothing."""
        requests = {}
        for path in self.folder("stack/services").glob("*.json"):
            if request := read_json(path):
                requests[path.stem] = cast(ServiceRequest, request)
        return requests


def is_locked(path: Path) -> bool:
    with path.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _read_note(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def write_private(path: Path, content: str | bytes) -> None:
    """Replace a file in one step, readable by its owner alone."""
    if isinstance(content, str):
        content = content.encode()
    path = path.resolve()
    descriptor, staged = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(staged, path)
    except OSError as error:
        error.filename = str(path)  # a failed write names no file
        raise
    finally:
        Path(staged).unlink(missing_ok=True)


def read_json(path: Path) -> dict[str, Any]:
    """One of Perdure's own state files; empty if it is missing or damaged."""
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}
