"""What a review has learned is told in the chat that it came from."""

import json

import pytest

from tests.learning.world import is_form
from tests.support.model import say

pytestmark = pytest.mark.parametrize("name", ["telegram"])


async def test_the_chat_hears_in_one_line_what_was_learned(rig, platform):
    form = {"facts": [{"text": "Wants to be called Sam", "quote": "call me Sam"}]}
    rig.agent.model.respond = lambda request: say(json.dumps(form) if is_form(request) else "Sure, Sam.")
    rig.agent.configure(learning={"review": "auto", "review_after": 0})
    assert await rig.ask(platform, "From now on call me Sam") == "Sure, Sam."
    rig.agent.stack.reconcile()
    told = (await rig.texts(platform, 2))[1]
    assert told.startswith("Learned: “Wants to be called Sam”") and "\n" not in told
