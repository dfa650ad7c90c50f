"""What every platform must do."""

import base64
import re

import pytest

from perdure.gateway import platforms
from perdure.gateway.adapter import Outgoing
from perdure.gateway.faults import RateLimitedError
from tests.gateway.media import PNG
from tests.gateway.platforms.base import Said, eventually
from tests.gateway.rig import on
from tests.support.model import Raw, call, delta, echo_results, say, sh


@on()
async def test_messages_are_answered_in_order_and_a_redelivery_is_not(rig, platform):
    first = await platform.say("one")
    await platform.say("two")
    await rig.texts(platform, 2)
    rig.agent.sql("UPDATE gateway_inbox SET created_at = created_at - interval '7 minutes'")
    await platform.push(first)
    await platform.say("three")
    await rig.texts(platform, 3)
    await rig.settled()
    assert await platform.texts() == ["Heard one", "Heard two", "Heard three"]
    assert len({row["session_id"] for row in rig.rows("turns")}) == 1


@on()
async def test_a_long_reply_arrives_whole_in_pieces_that_fit(rig, platform, name):
    count = max(platforms.load(name).limit // 8, 300)
    code = "\n".join(f"n{number} < 1" for number in range(count))
    rig.model.script(say(f"{'!' * 4096}\n\n{'😀' * 2100}\n\n```py\n{code}\n```\n\n@everyone <!channel> <at id=all>"))
    await platform.say("go")
    await rig.texts(platform, 2)
    await rig.settled()
    texts = await platform.texts()
    whole = "".join(texts)
    assert (whole.count("!"), whole.count("😀")) == (4097, 2100)
    assert re.findall(r"n(\d+)", whole) == [str(number) for number in range(count)]
    assert all(text.count("```") % 2 == 0 for text in texts)
    assert "@everyone" not in whole


@on()
async def test_a_stranger_gets_one_pairing_code_and_no_turn(rig, platform):
    offer = await rig.ask(platform, "hello", platform.stranger)
    await platform.say("hello?", platform.stranger)
    assert await rig.ask(platform, "mine") == "Heard mine"
    assert len(await platform.texts(platform.stranger)) == len(rig.model.requests) == 1
    await rig.client.request("POST", "/v1/pairing/approve", {"code": re.search(r"approve (\w+)", offer)[1]})
    await rig.texts(platform, 2, platform.stranger)
    assert await rig.ask(platform, "thanks", platform.stranger) == "Heard thanks"


@on()
async def test_a_broken_connection_is_made_again(rig, platform, name):
    assert await rig.ask(platform, "before") == "Heard before"
    await rig.settled()
    before = rig.gateway.connections[name].adapter
    platform.cut()
    platform.mend()
    if name == "homeassistant":  # an event that nobody listens to is gone
        await eventually(lambda: rig.gateway.connections[name].adapter not in (before, None))
    assert await rig.ask(platform, "after") == "Heard after"


@on()
async def test_a_reply_that_is_pending_at_a_restart_is_sent_once(rig, platform):
    rig.model.script(lambda _: rig.release.wait(60) and say("Late"))
    await platform.say("go")
    await eventually(lambda: rig.model.requests)
    platform.cut()
    rig.release.set()
    await eventually(lambda: rig.rows("gateway_outbox", "state = 'pending'"))
    await rig.stop()
    assert await platform.texts() == []
    platform.mend()
    await rig.start()
    await rig.settled()
    assert await rig.texts(platform, 1) == ["Late"]
    assert len(rig.model.requests) == 1


@on(lambda kind: kind.throttles)
async def test_too_many_requests_is_a_wait_and_not_a_refusal(rig, platform, name):
    await rig.ask(platform, "hello")
    await rig.settled()
    platform.throttle, adapter = 1, rig.gateway.connections[name].adapter
    try:
        await adapter.send(Outgoing(rig.rows("gateway_chats")[0]["chat"], "0" * 32, "again"))
    except Exception as error:
        assert isinstance(adapter.fault(error), RateLimitedError)
    else:  # the library waited by itself
        assert (platform.throttle, (await platform.texts())[-1]) == (0, "again")


@on(lambda kind: kind.groups)
async def test_in_a_group_only_a_mention_is_answered_and_nothing_private_is_at_hand(rig, platform):
    await platform.say("chatter", group=True)
    assert "question" in await rig.ask(platform, "question", group=True, mention=True)
    [turn] = rig.rows("turns")
    assert turn["owner"] != rig.agent.owner and not turn["profile"]["recall"]
    assert not {"terminal", "read_file", "memory"} & set(rig.model.requests[0].tools)


@on(lambda kind: kind.gives_files)
async def test_an_image_reaches_the_model(rig, platform):
    assert await rig.ask(platform, "look", file=("a.png", "image/png", PNG)) == "Heard look"
    assert base64.b64encode(PNG).decode() in str(rig.model.requests[0].messages)


@on(lambda kind: kind.takes_files)
async def test_the_agent_sends_a_file(rig, platform):
    folder = rig.agent.workspace
    (folder / "chart.png").write_bytes(PNG)
    rig.model.script(call("send_message", file=str(folder / "chart.png")), echo_results)
    assert "Queued" in await rig.ask(platform, "the chart, please")
    await platform.refresh()
    assert platform.files == [PNG]


@pytest.mark.parametrize("name", ["telegram", "discord", "slack", "matrix", "mattermost"])
async def test_a_streamed_draft_becomes_the_final_text(rig, platform, monkeypatch):
    monkeypatch.setattr("perdure.gateway.progress.DRAFT_SECONDS", 0.3)
    words = [delta(content="more "), lambda: rig.release.wait(0.1)] * 300
    rig.model.script(Raw([delta(content="Start "), *words, delta(content="end"), delta("stop"), "[DONE]"]))
    assert "end" not in await rig.ask(platform, "go")
    rig.release.set()
    await rig.settled()
    await platform.refresh()
    [message] = platform.shown
    assert message.text == f"Start {'more ' * 300}end" and message.edits >= 1


@on(lambda kind: hasattr(kind, "press"))
async def test_a_button_approves_a_command(rig, platform):
    (doomed := rig.agent.workspace / "old").mkdir()
    rig.model.script(sh(f"rm -rf {doomed}"), say("Gone"))
    assert "rm -rf" in await rig.ask(platform, "tidy")
    assert doomed.exists()
    await platform.press(platform.shown[0].buttons[0], platform.user)
    assert "Gone" in await rig.texts(platform, 3)
    assert not doomed.exists()


@on(lambda kind: hasattr(kind, "post"))
async def test_a_webhook_with_a_wrong_signature_is_refused(rig, platform):
    assert await platform.post(Said(1, "forged", platform.user), "another-key") == 403
    assert (await platform.hook(data=b"\xff{"))[0] in (400, 403)
    assert not rig.rows("gateway_inbox")
