"""A gateway in the test's own event loop, on the shared stack, with the platforms that the test adds."""

import asyncio
import importlib
import threading

import psycopg
import pytest
from psycopg.rows import dict_row

from perdure import Client
from perdure.core.secrets import save_key
from perdure.core.settings.gateway import PLATFORMS
from perdure.gateway.process import Gateway
from perdure.infra import stack
from tests.gateway.platforms.base import eventually
from tests.support.model import say


def _kind(name):
    module = importlib.import_module(f"tests.gateway.platforms.{name}")
    return next(each for label, each in vars(module).items() if label.lower() == name and isinstance(each, type))


KINDS = {name: _kind(name) for name in PLATFORMS}
# The first would slow every test, and the second would add a message to one on a slow machine.
UNHURRIED = {"gather_seconds": 0, "acknowledge_after": 600}


def on(condition=lambda kind: True):
    """Run a test on each platform that meets a condition or has a feature. Home Assistant is large, and so slow."""
    chosen = [
        name for name, kind in KINDS.items() if (condition(kind) if callable(condition) else condition in kind.has)
    ]
    assert chosen
    return pytest.mark.parametrize(
        "name", [pytest.param(n, marks=[pytest.mark.slow] * (n == "homeassistant")) for n in chosen]
    )


class Rig:
    def __init__(self, agent, monkeypatch):
        self.agent, self.model, self.platforms = agent, agent.model, {}
        self.client = Client(agent.home.path, owner=agent.owner)
        self.release = threading.Event()  # for a reply that the model holds back
        self._monkeypatch, self._task = monkeypatch, None
        # Rows are polled, and Postgres would start a process for each new connection.
        self._database = psycopg.connect(stack.database_url(agent.home), autocommit=True, row_factory=dict_row)
        agent.configure(gateway=UNHURRIED)
        self.model.respond = lambda request: say(f"Heard {request.user.splitlines()[0]}")

    async def add(self, name, *server, **table):
        self.platforms[name] = platform = KINDS[name](*server)
        await platform.open()
        if name == "wecom":
            self._monkeypatch.setattr("aibot.ws._SSL_CONTEXT", platform.trust)
        for key, value in platform.keys.items():
            save_key(self.agent.home, key, value)
        self.agent.configure(gateway={name: platform.table | {"owner": [platform.user]} | table})
        return platform

    async def start(self):
        self.gateway = Gateway(self.client)
        self._task = asyncio.create_task(self.gateway.run())
        await self.connected()

    async def connected(self):
        def ready():
            states = {self.state(name) for name in self.platforms}
            assert states <= {None, "connecting", "connected"}
            return states == {"connected"}

        await eventually(ready)

    def state(self, name):
        return getattr(self.gateway.connections.get(name), "state", None)

    async def stop(self):
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def ask(self, platform, text, account=None, **more):
        """Say something, and return the next message that the chat is sent."""
        to = "group" if more.get("group") else account
        count = len(await platform.texts(to))
        await platform.say(text, account, **more)
        return (await self.texts(platform, count + 1, to))[count]

    async def texts(self, platform, count, to=None):
        async def enough():
            assert not platform.faults
            return len(found := await platform.texts(to)) >= count and found

        return await eventually(enough)

    async def hurry(self, count):
        """Once that many messages have arrived, end the wait for more. So no test depends on how fast they come."""
        await eventually(lambda: len(self.rows("gateway_inbox")) >= count)
        self.agent.sql("UPDATE gateway_inbox SET ready_at = now() WHERE owner = %s", self.agent.owner)

    def rows(self, table, where="true"):
        query = f"SELECT * FROM {table} WHERE starts_with(owner, %s) AND {where}"
        return self._database.execute(query, [self.agent.owner]).fetchall()

    async def settled(self):
        """Wait until every message has been handled, answered and sent."""
        busy = {"gateway_inbox": "message IS NOT NULL", "gateway_outbox": "state IN ('expected', 'pending')"}
        busy["turns"] = (
            "NOT EXISTS (SELECT FROM gateway_outbox WHERE turn_id = turns.id AND state IN ('sent', 'failed'))"
        )
        await eventually(lambda: not any(self.rows(*each) for each in busy.items()))

    async def close(self):
        self.release.set()
        await self.stop()
        await self.client.close()
        self._database.close()
        for platform in self.platforms.values():
            await platform.close()
        assert not [fault for platform in self.platforms.values() for fault in platform.faults]
