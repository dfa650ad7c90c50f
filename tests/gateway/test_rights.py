"""What makes an account the owner's, and what a guest cannot reach."""

import re

import pytest

from tests.gateway.platforms.base import eventually
from tests.support.model import say

pytestmark = pytest.mark.parametrize("name", ["telegram"])
GUEST = "2002"


async def pair(rig, platform, account, as_owner):
    code = re.search(r"approve (\w+)", await rig.ask(platform, "hello", account))[1]
    admitted = await rig.client.request("POST", "/v1/pairing/approve", {"code": code, "as_owner": as_owner})
    await rig.texts(platform, 2, account)
    return admitted


async def roles(rig):
    return {(row["platform"], row["account"]): row["role"] for row in await rig.client.get("/v1/pairing")}


async def test_beside_a_paired_owner_the_only_allowed_account_is_a_guest(rig, platform):
    rig.agent.configure(gateway={"telegram": {"owner": []}})
    await pair(rig, platform, platform.user, as_owner=True)
    await rig.ask(platform, "my pin is 4711")
    rig.agent.configure(gateway={"telegram": {"allow": [GUEST]}})
    await rig.ask(platform, "who am I?", GUEST)
    assert "terminal" not in rig.model.requests[-1].tools
    assert "4711" not in str(rig.model.requests[-1])
    await rig.client.request("POST", "/v1/pairing/revoke", {"platform": "telegram", "account": platform.user})
    assert await roles(rig) == {("telegram", GUEST): "guest"}


async def test_an_owner_paired_on_one_platform_ends_the_rule_on_the_others(rig, platform):
    rig.agent.configure(gateway={"telegram": {"owner": []}})
    await rig.add("signal", owner=[], allow=["+15550002"])
    assert await roles(rig) == {("signal", "+15550002"): "owner"}
    assert (await pair(rig, platform, platform.user, as_owner=True))["demoted"] == "signal +15550002"
    assert await roles(rig) == {("signal", "+15550002"): "guest", ("telegram", platform.user): "owner"}
    rig.model.script(say("private"))
    await rig.client.run("report", profile={"extra": {"deliver": "signal"}})
    await eventually(lambda: rig.rows("gateway_outbox", "error = 'No chat for signal.'"))


async def test_the_only_allowed_account_stays_the_owners_when_it_links_another(rig, platform):
    rig.agent.configure(gateway={"telegram": {"owner": [], "allow": [platform.user]}})
    await pair(rig, platform, GUEST, as_owner=False)
    code = re.search(r"/link \w+", await rig.ask(platform, "/link"))[0]
    await rig.ask(platform, code, GUEST)
    assert await roles(rig) == {("telegram", platform.user): "owner", ("telegram", GUEST): "owner"}
    rig.agent.configure(gateway={"telegram": {"allow": ["3003"]}})
    assert await roles(rig) == {("telegram", "3003"): "guest", ("telegram", GUEST): "owner"}
