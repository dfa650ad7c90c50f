"""A real stack in a scratch home, and one test's view of it."""

import asyncio
import contextlib
import copy
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import uuid

import psutil
import psycopg
import tomlkit
from psycopg.rows import dict_row

from perdure import SyncClient
from perdure.core.home import Home
from perdure.core.secrets import is_secret
from perdure.infra import stack
from perdure.infra.postgres import Postgres
from perdure.infra.service import is_alive
from perdure.infra.temporal import is_free
from tests.support.model import call, echo_results


def forget_callers_settings():
    """No test may find a real key or an outside service in the environment."""
    for name, value in list(os.environ.items()):
        own = name.startswith("PERDURE_") and name not in ("PERDURE_CACHE", "PERDURE_SYSTEM_DIR")
        if (own or is_secret(name, value)) and not os.environ.get("PERDURE_TEST_LIVE"):
            del os.environ[name]
    os.environ["PERDURE_EMBEDDINGS"] = "off"  # unless a test sets embeddings.enabled


def soon(condition, seconds=4, pause=0.05):
    """The condition's value, once it holds or the time is up."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(pause)
    return value


def until(condition, timeout=60):
    """Wait for a condition and return its value. The timeout only ends a hang; it asserts nothing about speed."""
    value = soon(condition, timeout)
    assert value, "the condition never held"
    return value


def is_gone(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return not is_alive(psutil.Process(pid))
    return True


def merged(base, changes):
    both = {key: merged(base[key], value) for key, value in changes.items() if isinstance(base.get(key), dict)}
    return base | changes | both


class Stack:
    def __init__(self, path):
        self.home = Home.find(path)
        self.home.folder(".")
        self._kept = threading.local()

    def up(self):
        stack.up(self.home)
        return self

    def down(self):
        stack.down(self.home)

    def remove(self):
        self.down()
        if hasattr(self._kept, "link"):
            self._kept.link.close()
        for home in (self.home, *map(Home, self.home.path.glob("before-restore-*"))):
            shutil.rmtree(Postgres(home).folder, ignore_errors=True)

    @property
    def services(self):
        return stack.services(self.home)

    def kill(self, *names):
        """kill -9, then wait until they are gone."""
        services = self.services
        pids = {name: services[name]["pid"] or until(lambda name=name: self.services[name]["pid"]) for name in names}
        for pid in pids.values():
            os.kill(pid, signal.SIGKILL)
        until(lambda: all(self.services[name]["pid"] != pid for name, pid in pids.items()))

    def erase_temporal(self):
        """It starts again with no workflow and no Schedule."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.services["temporal"]["data"])
        self.kill("temporal")
        self.up()

    @contextlib.contextmanager
    def frozen(self, name):
        process = psutil.Process(self.services[name]["pid"])
        process.suspend()
        try:
            yield
        finally:
            process.resume()

    def take_temporals_port(self):
        """Kill Temporal, and listen on its port before it is back. Returns the socket, for the caller to close."""
        temporal = self.home.service("temporal")
        supervisor = psutil.Process(self.home.stack()["supervisor"]["pid"])
        supervisor.suspend()
        try:
            os.kill(temporal["pid"], signal.SIGKILL)
            port = int(temporal["address"].rpartition(":")[2])
            until(lambda: is_free(port))
            return socket.create_server(("127.0.0.1", port))
        finally:
            supervisor.resume()

    def sql(self, statement, *parameters):
        """On a connection that each thread keeps, since tests poll, and a new one costs Postgres a process."""
        url = stack.database_url(self.home)
        if not self._is_connected_to(url):
            self._kept.link = psycopg.connect(url, autocommit=True, row_factory=dict_row, prepare_threshold=None)
            self._kept.url = url
        cursor = self._kept.link.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description is not None else []

    def _is_connected_to(self, url):
        if not hasattr(self._kept, "link"):
            return False
        with contextlib.suppress(psycopg.Error):
            if self._kept.url == url and self._kept.link.execute("SELECT 1"):
                return True
        self._kept.link.close()
        return False

    def reconcile(self):
        """Have the reconciler look now."""
        self.sql("SELECT pg_notify('perdure', 'reconcile')")

    async def temporal(self):
        from temporalio.client import Client

        return await Client.connect(self.home.service("temporal")["address"])

    def trigger(self, name):
        """Fire one of this home's Schedules now, and return it."""

        async def fire():
            handle = await self.schedule(name)
            with contextlib.suppress(RPCError):  # a new stack has yet to make it
                await handle.trigger()
                return (await handle.describe()).schedule

        from temporalio.service import RPCError

        return until(lambda: asyncio.run(fire()))

    async def schedule(self, name):
        """One of this home's own: other tests' homes leave theirs in the same Temporal."""
        installation = self.sql("SELECT id FROM installation")[0]["id"]
        return (await self.temporal()).get_schedule_handle(f"perdure-{installation}-{name}")


class Agent:
    """A stack with one test's own model, workspace, settings and owner."""

    def __init__(self, running, model, workspace, owner=None):
        self.stack, self.home, self.model, self.workspace = running, running.home, model, workspace
        self.owner = owner or f"test-{uuid.uuid4().hex[:8]}"
        self.client = SyncClient(self.home.path, owner=self.owner)
        self.sql = running.sql
        self.settings = {
            "model": {"provider": "custom", "base_url": model.url, "name": "scripted", "context_window": 200_000},
            # The curator's Schedule would otherwise call whichever test's model is set at that hour.
            "learning": {"review": "off", "bundled_skills": False, "curator": False},
        }
        workspace.mkdir(exist_ok=True)
        self.configure()

    def for_owner(self, owner):
        """The same home, model and settings, seen by another owner. Close its client."""
        other = copy.copy(self)
        other.owner = owner
        other.client = SyncClient(self.home.path, owner=owner)
        return other

    def configure(self, **tables):
        self.settings = merged(self.settings, tables)
        self.home.config.write_text(tomlkit.dumps(self.settings))

    def submit(self, text="go", **options):
        return self.client.submit(text, **{"directory": str(self.workspace)} | options)

    def wait(self, turn):
        ended = self.client.wait(turn.turn, timeout=150)
        assert ended.ended, f"still {ended.status}\n{stack.log_tail(self.home, 'worker', 40)}"
        return ended

    def run(self, text="go", **options):
        return self.wait(self.submit(text, **options))

    def use(self, *steps, **options):
        """Have the model make these calls in one turn, and return what each step's first call returned."""
        self.model.script(*steps, echo_results)
        turn = self.run(**options)
        assert turn.status == "completed", turn.error
        sent = [m["content"] for m in self.model.requests[-1].messages if m["role"] == "tool"]
        return sent[-len(steps) :]

    def tool(self, name, /, **arguments):
        """What the model gets back from one call."""
        return self.use(call(name, **arguments))[0]

    def events(self, turn, kind=None):
        return [event for event in self.client.follow(turn.turn) if event.id and kind in (None, event.kind)]

    def approval(self):
        return until(self.client.approvals)[0]

    def environment(self, **more):
        return os.environ | {"PERDURE_HOME": str(self.home.path), "PERDURE_OWNER": self.owner} | more

    def cli(self, *arguments, code=0, env=None, **options):
        done = subprocess.run(
            [sys.executable, "-m", "perdure", *map(str, arguments)],
            **{"cwd": self.workspace, "input": "", "timeout": 200} | options,
            env=self.environment(**env or {}),
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def close(self):
        if self.home.is_supervised():
            for row in self.sql("SELECT id FROM turns WHERE owner = %s AND finished_at IS NULL LIMIT 50", self.owner):
                self.client.request("POST", f"/v1/turns/{row['id']}/stop", repeatable=True)
        self.client.close()
        for path in (self.home.config, self.home.dotenv, self.home.soul, self.home.run / "keys.json"):
            path.unlink(missing_ok=True)
