import os
import socket
from contextlib import ExitStack
from functools import cache

import pytest

from perdure.core.secrets import save_key
from perdure.gateway import platforms, progress
from tests.gateway import servers
from tests.gateway.media import MediaEndpoint
from tests.gateway.rig import Rig

SERVERS = {"matrix": servers.synapse, "email": servers.dovecot, "homeassistant": servers.home_assistant}


@pytest.fixture(scope="session")
def real_servers(tmp_path_factory):
    with ExitStack() as running:
        yield cache(lambda name: running.enter_context(SERVERS[name](tmp_path_factory.mktemp(name))))


@pytest.fixture
def server(name, real_servers):
    return [real_servers(name)] if name in SERVERS else []


@pytest.fixture
async def rig(agent, monkeypatch):
    """While it lasts, a library that still points at a real platform cannot find it."""
    resolve = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        assert host in ("127.0.0.1", b"127.0.0.1", "localhost"), f"a test tried to reach {host}"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    for variable in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)
    monkeypatch.setattr(progress, "DRAFT_SECONDS", 600)  # or a test could take a draft for the reply
    made = Rig(agent, monkeypatch)
    yield made
    await made.close()


@pytest.fixture
async def platform(name, server, rig, monkeypatch):
    """The platform that the test's `name` parameter names, connected, with `user` as the owner."""
    monkeypatch.setattr(platforms.load(name), "pace", 0)
    added = await rig.add(name, *server)
    await rig.start()
    return added


@pytest.fixture
async def endpoint(rig):
    """It transcribes voice memos. A test switches on speech or images with its `table`."""
    made = MediaEndpoint()
    await made.open()
    for name in ("VOICE_API_KEY", "SPEECH_API_KEY", "IMAGES_API_KEY"):
        save_key(rig.agent.home, name, "media-key")
    rig.agent.configure(gateway={"voice": {"provider": "openai", **made.table}})
    yield made
    await made.close()
    assert not made.faults
