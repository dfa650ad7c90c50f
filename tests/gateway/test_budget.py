"""A budget's approval in a chat."""

import re

import pytest

from tests.runtime.test_budgets import paying  # noqa: F401

pytestmark = pytest.mark.parametrize("name", ["telegram"])
GUEST = "2002"


async def test_the_owner_is_asked_in_the_chat_and_a_guest_learns_only_that_it_waits(rig, platform, paying):  # noqa: F811
    rig.agent.configure(budget={"day": 1}, gateway={"telegram": {"allow": [GUEST]}})
    assert await rig.ask(platform, "one") == "Heard one"
    waits = await rig.ask(platform, "two", GUEST)
    assert "spending limit" in waits and "$" not in waits
    asked = (await rig.texts(platform, 2))[1]
    assert "budget of $1.00" in asked and "$1.00 on conversation" in asked
    approval = re.search(r"/approve (\w+)", asked)[1]
    assert "Only the owner" in await rig.ask(platform, f"/approve {approval}", GUEST)
    assert await rig.ask(platform, "/approve") == "Approved: more money"
    assert (await rig.texts(platform, 3, GUEST))[2] == "Heard two"
    assert "Today: $2.00 of a budget of $2.00" in await rig.ask(platform, "/usage")
    assert "Heard two" not in await platform.texts()
