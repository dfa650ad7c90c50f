"""The gateway as a user runs it."""

import asyncio
import os
import signal
import subprocess
import sys

from perdure.gateway import process
from tests.gateway.platforms.base import eventually
from tests.gateway.rig import KINDS
from tests.support.model import say


async def test_a_killed_gateway_loses_no_reply(rig):
    agent, telegram = rig.agent, await rig.add("telegram", owner=[], allow=["1001"])
    rig.model.script(lambda _: rig.release.wait(100) and say("Late"))
    gateway = subprocess.Popen([sys.executable, "-m", "perdure", "gateway"], env=agent.environment())
    try:
        await telegram.say("go")
        await eventually(lambda: rig.model.requests and telegram.typing)
        assert "terminal" in rig.model.requests[0].tools  # the only allowed account is the owner's
        assert (await asyncio.to_thread(agent.json, "gateway", "status"))["platforms"][0]["state"] == "connected"
        assert "running already" in (await asyncio.to_thread(agent.cli, "gateway", code=2)).stderr
    finally:
        gateway.kill()
        gateway.wait()
    rig.release.set()
    await rig.start()
    await rig.settled()
    assert await telegram.texts() == ["Late"]


async def test_setup_then_pairing_under_the_supervisor(fresh):
    def run(*arguments, **options):
        return asyncio.to_thread(fresh.json, *arguments, **options)

    telegram = KINDS["telegram"]()
    await telegram.open()
    assert "gateway setup" in (await run("gateway", code=2))["error"]["message"]
    await run("gateway", "setup", "telegram", "--set", f"base_url={telegram.url}", env=telegram.keys)
    assert "telegram-token" not in fresh.home.config.read_text()
    await run("gateway", "start")
    await telegram.say("hello")
    await eventually(telegram.texts)
    [waiting] = await run("pairing", "list")
    assert (await run("pairing", "approve", waiting["code"], "--owner"))["role"] == "owner"
    os.kill(process.running(fresh.home)["pid"], signal.SIGKILL)
    await telegram.say("again")
    await eventually(lambda: telegram.shown[-1].text == "ok")
    await run("pairing", "revoke", "telegram", "1001")
    await run("gateway", "stop")
    await eventually(lambda: not process.running(fresh.home))
    await telegram.close()
