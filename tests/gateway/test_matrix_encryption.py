"""Encrypted rooms, on a real Synapse."""

import asyncio
import base64
import shutil

import nio
import pytest

from tests.gateway.media import PNG
from tests.support.model import say, sh

pytestmark = pytest.mark.parametrize("name", ["matrix"])


@pytest.fixture(autouse=True)
def encrypted(platform):
    platform.encrypts = True


async def test_text_and_files_go_both_ways_across_a_restart_and_the_server_reads_none(rig, platform):
    first = await platform.say("a secret")
    assert await rig.texts(platform, 1) == ["Heard a secret"]
    await rig.settled()
    await rig.stop()
    rig.model.script(sh("echo private > notes.txt"), say("See notes.txt"))
    await platform.say("look", file=("a.png", "image/png", PNG), reply_to=first)
    await rig.start()
    await rig.texts(platform, 2)
    await rig.settled()
    await platform.refresh()
    request = rig.model.requests[1]
    assert base64.b64encode(PNG).decode() in str(request.messages) and "a secret" in request.user
    assert platform.files == [b"private\n"]
    stored = str(await platform.events(rig.rows("gateway_chats")[0]["chat"]))
    assert "secret" not in stored and "notes" not in stored


async def test_a_message_waits_for_a_key_that_comes_after_it(rig, platform, monkeypatch):
    held = []
    to_device = nio.Api.to_device

    def withhold(token, kind, content, transaction):
        held.append((kind, content))
        return to_device(token, kind, {"messages": {}}, transaction)

    with monkeypatch.context() as patch:
        patch.setattr(nio.Api, "to_device", withhold)
        await platform.say("late key")
    await asyncio.sleep(0.5)
    [(kind, content)] = held
    await platform.call(platform.user, "PUT", f"client/v3/sendToDevice/{kind}/late", json=content)
    assert await rig.texts(platform, 1) == ["Heard late key"]


async def test_the_agents_device_is_signed_by_its_account(rig, platform):
    keys = await platform.call(platform.user, "POST", "client/v3/keys/query", json={"device_keys": {platform.bot: []}})
    [signer] = keys["self_signing_keys"][platform.bot]["keys"]
    [device] = keys["device_keys"][platform.bot].values()
    assert signer in device["signatures"][platform.bot]


async def test_a_token_whose_keys_are_elsewhere_still_serves_plain_rooms(rig, platform, caplog):
    await rig.stop()
    shutil.rmtree(rig.agent.home.path / "gateway" / "matrix")
    await rig.start()
    platform.encrypts = False
    assert await rig.ask(platform, "plain") == "Heard plain"
    assert "Log in for a new one" in caplog.text
