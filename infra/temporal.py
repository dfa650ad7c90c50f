"""The embedded Temporal server and its UI, on loopback."""

import json
import os
import random
import socket
import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from perdure.core.errors import SettingsError
from perdure.core.home import Home, read_json, write_private
from perdure.core.workflow_names import ATTRIBUTES
from perdure.infra import programs

_DYNAMIC = {
    # Together with WAL these take an empty activity from about 100 ms to under 30. Workers rely on the first.
    "system.enableActivityEagerExecution": "true",
    "history.transferProcessorMaxPollRPS": "1000",
    # By default it keeps 128,000 workflows in memory for an hour, ended ones too.
    "history.hostLevelCacheMaxSize": "1500",
    # Otherwise the UI asks temporal.io for the latest version.
    "frontend.enableServerVersionCheck": "false",
}


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def free_port() -> int:
    """Below the range of outgoing connections, so that none takes the port while its server restarts."""
    return next(port for port in random.sample(range(20_000, 32_000), 500) if is_free(port))


def reused_or_free_port(earlier: int | None) -> int:
    if earlier is not None and is_free(earlier):
        return earlier
    return free_port()


@dataclass(frozen=True)
class Temporal:
    """A home's embedded Temporal server."""

    home: Home
    port: int
    ui_port: int

    @classmethod
    def on_free_ports(cls, home: Home, ui_port: int) -> "Temporal":
        """A home keeps its ports while they are free, so that links to the UI last."""
        record = home.folder("stack") / "ports.json"
        saved = read_json(record)
        if ui_port and not is_free(ui_port):
            raise SettingsError(f"Port {ui_port}, set as temporal.ui_port, is in use.")
        port = reused_or_free_port(saved.get("port"))
        default_ui_port = reused_or_free_port(saved.get("ui_port"))
        write_private(record, json.dumps({"port": port, "ui_port": default_ui_port}))
        return cls(home, port, ui_port or default_ui_port)

    def has_free_ports(self) -> bool:
        return is_free(self.port) and is_free(self.ui_port)

    def moved(self) -> "Temporal":
        """With other ports in place of those that were taken while it was down."""
        moved = self.on_free_ports(self.home, 0)
        return replace(moved, ui_port=self.ui_port) if is_free(self.ui_port) else moved

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    @property
    def ui(self) -> str:
        return f"http://127.0.0.1:{self.ui_port}"

    @property
    def database(self) -> Path:
        return self.home.folder("stack/temporal") / "temporal.db"

    @property
    def environment(self) -> dict[str, str]:
        return {
            "HOME": str(self.database.parent),
            "TEMPORAL_VERSION_CHECK_DISABLED": "true",
            # SQLite takes one write at a time, so further threads mostly spin, on cores that the worker needs.
            "GOMAXPROCS": str(max(1, (os.cpu_count() or 1) // 2)),
        }

    def command(self) -> list[str]:
        if not self._database_is_usable():  # its log goes too, or it would be replayed into the new one
            for leftover in self.database.parent.glob("temporal.db*"):
                leftover.unlink()
        return [
            str(programs.program("temporal-1", "temporal")),
            "server",
            "start-dev",
            "--log-level=error",
            "--ip=127.0.0.1",
            f"--port={self.port}",
            f"--ui-port={self.ui_port}",
            f"--db-filename={self.database}",
            # A power cut may then lose the last commits, which the reconciler makes up for from Postgres.
            "--sqlite-pragma=journal_mode=WAL",
            "--sqlite-pragma=synchronous=NORMAL",
            *(f"--search-attribute={name}={kind}" for name, kind in ATTRIBUTES.items()),
            *(f"--dynamic-config-value={name}={value}" for name, value in _DYNAMIC.items()),
        ]

    def _database_is_usable(self) -> bool:
        """Temporal never finishes a database that it was killed while making. A new one is filled from Postgres."""
        try:
            with closing(sqlite3.connect(self.database)) as db:
                # The server writes this row once every table is there.
                return bool(db.execute("SELECT 1 FROM cluster_metadata_info").fetchone())
        except sqlite3.DatabaseError as error:
            return error.sqlite_errorcode not in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
