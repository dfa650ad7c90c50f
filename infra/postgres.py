"""The embedded Postgres: on a private socket only, and never as root."""

import os
import pwd
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypedDict
from urllib.parse import quote

import psutil

from perdure.core.errors import PerdureError
from perdure.core.home import Home, write_private
from perdure.core.ids import token
from perdure.infra import programs

_ACCOUNT = "perdure"
_SETTINGS = {
    "listen_addresses": "",
    "shared_buffers": "128MB",
    "max_wal_size": "512MB",
    "io_method": "sync",
    # Statements and their parameters hold what users said.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_checkpoints": "off",
}
_INITDB_OPTIONS = (
    "--username=perdure",
    "--auth=trust",
    "--encoding=UTF8",
    "--locale=C",
    "--locale-provider=builtin",
    "--builtin-locale=C.UTF-8",
)


class Identity(TypedDict, total=False):
    """The arguments that make a subprocess run under another account. Empty for the user's own."""

    user: int
    group: int
    extra_groups: list[int]


@dataclass
class Postgres:
    """A home's embedded Postgres server."""

    home: Home

    @cached_property
    def folder(self) -> Path:
        if os.geteuid() != 0:
            return self.home.folder("stack") / "postgres"
        # Named by an id and not by the home's path, so a home keeps its data when it moves and loses it when removed.
        record = self.home.folder("stack") / "postgres-id"
        if not record.exists():
            write_private(record, token(12))
        return programs.system_folder() / "homes" / record.read_text().strip()

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def sockets(self) -> Path:
        if os.geteuid() == 0:
            return self.folder
        return self.home.sockets

    @property
    def url(self) -> str:
        return f"postgresql://perdure@/postgres?host={quote(str(self.sockets), safe='')}"

    def program(self, name: str) -> Path:
        return programs.program("postgres-18", name)

    @cached_property
    def identity(self) -> Identity:
        """The account under which Postgres runs."""
        if os.geteuid() != 0:
            return {}
        account = _system_account()
        return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}

    def command(self) -> list[str]:
        command = [str(self.program("postgres")), "-D", str(self.data), "-k", f'"{self.sockets}"']
        for name, value in _SETTINGS.items():
            command += ["-c", f"{name}={value}"]
        return command

    def initialise(self) -> None:
        initdb = self.program("initdb")
        if (self.data / "PG_VERSION").exists():
            return
        with programs.world_readable():
            self.folder.parent.mkdir(parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        if self.identity:
            os.chown(self.folder, self.identity["user"], self.identity["group"])
        staged = self.folder / "initialising"
        shutil.rmtree(staged, ignore_errors=True)
        command = [str(initdb), "-D", str(staged), *_INITDB_OPTIONS]
        try:
            done = subprocess.run(command, capture_output=True, text=True, cwd="/", env={}, **self.identity)
        except PermissionError as error:
            raise PerdureError(
                f"Postgres's account cannot run {initdb}. As root, keep PERDURE_CACHE outside private folders."
            ) from error
        if done.returncode:
            raise PerdureError(f"Could not initialise Postgres in {self.folder}: {done.stderr.strip()}")
        staged.rename(self.data)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Run Postgres for a while with no supervisor, so that no worker touches it."""
        self.initialise()
        with (self.home.logs / "postgres.log").open("ab") as log:
            server = subprocess.Popen(self.command(), stdout=log, stderr=log, cwd="/", env={}, **self.identity)
        try:
            while subprocess.run([self.program("pg_isready"), "-q", "-d", self.url]).returncode:
                if server.poll() is not None:
                    raise PerdureError("Postgres did not start. See `perdure logs postgres`.")
                time.sleep(0.05)
            yield
        finally:
            server.send_signal(signal.SIGINT)
            server.wait()

    def clear_remains(self) -> None:
        """Clean up after a killed Postgres, whose children and lock file would keep a new one from starting."""
        lock = self.data / "postmaster.pid"
        if not lock.exists():
            return
        remains = []
        for process in psutil.process_iter(["name", "cwd"]):
            if process.info["name"] == "postgres" and process.info["cwd"] == str(self.data.resolve()):
                with suppress(psutil.Error):
                    process.kill()
                    remains.append(process)
        psutil.wait_procs(remains, timeout=1)
        lock.unlink(missing_ok=True)
        (self.sockets / ".s.PGSQL.5432.lock").unlink(missing_ok=True)


def _system_account() -> pwd.struct_passwd:
    with suppress(KeyError):
        return pwd.getpwnam(_ACCOUNT)
    useradd = shutil.which("useradd", path=f"/usr/sbin:/sbin:{os.defpath}") or "useradd"
    with programs.world_readable():
        programs.system_folder().mkdir(parents=True, exist_ok=True)
    # Of two that run at once, the second would give the account another number.
    with suppress(OSError), programs.locked(programs.system_folder() / "account.lock"):
        subprocess.run(
            [useradd, "--system", "--no-create-home", "--shell", "/bin/false", _ACCOUNT], capture_output=True
        )
    try:
        return pwd.getpwnam(_ACCOUNT)
    except KeyError:
        return pwd.getpwnam("nobody")
