"""What becomes of a reply when the platform fails, or does not say whether it arrived."""

import asyncio
import socket
from types import SimpleNamespace
from uuid import uuid4

import aiohttp
import aiosmtplib
import httpx
import pytest
import telegram
from pywa.errors import WhatsAppError

from perdure.core.settings.gateway import PLATFORMS, Signal
from perdure.gateway import delivery, faults, platforms, progress
from perdure.gateway.faults import NotSentError, PlatformError, RefusedError
from tests.gateway.platforms.base import eventually
from tests.support.model import Raw, call, delta, say

# The words are those of SendCommand.java and SendMessageResultUtils.java in AsamK/signal-cli, at c26e063, and of
# src/client in bbernhard/signal-cli-rest-api.
OFFLINE = "Failed to send message: java.net.UnknownHostException: chat.signal.org (PushNetworkException)"
SIGNAL_ERRORS = {
    OFFLINE: NotSentError,
    "Failed to send message": NotSentError,
    "write tcp 127.0.0.1:40000->127.0.0.1:6001: write: broken pipe": NotSentError,
    "Specified account does not exist": NotSentError,
    "Number not registered with JSON-RPC": NotSentError,
    "The user +15550009 is not registered.": RefusedError,
    "Unable to complete request due to untrusted recipient keys": RefusedError,
    "Failed to send message due to untrusted identities": RefusedError,
    "Group not found: Zw==": RefusedError,
    "Couldn't process request - please provide a valid number": RefusedError,
    "null (NullPointerException)": PlatformError,
}


def on(*names):
    return pytest.mark.parametrize("name", names)


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(delivery, "UNCONFIRMED_PAUSES", (0.05, 0.05))


async def gateway(rig, *arguments):
    return await asyncio.to_thread(rig.agent.json, "gateway", *arguments)


@pytest.mark.parametrize(("words", "meaning"), SIGNAL_ERRORS.items())
def test_signals_400_means_what_its_words_say(words, meaning):
    adapter = platforms.load("signal")(Signal(), {}, None)
    assert type(adapter.fault(faults.http_fault(400, {"error": words}))) is meaning


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("email", aiosmtplib.SMTPDataError(451, "try again later")),
        ("email", aiosmtplib.SMTPAuthenticationError(535, "wrong password")),
        ("telegram", telegram.error.InvalidToken()),
        ("telegram", telegram.error.NetworkError("Service Unavailable (503)")),
        ("whatsapp", WhatsAppError.from_dict({"code": 131016, "message": "unavailable"}, httpx.Response(400))),
        ("wecom", RuntimeError("WebSocket not connected, unable to send data")),
        ("signal", faults.http_fault(404, "no such backend")),
        ("bluebubbles", faults.http_fault(404, "the tunnel is offline")),
        ("mattermost", faults.http_fault(503, "starting")),
    ],
)
def test_an_outage_or_a_wrong_key_is_neither_a_refusal_nor_an_unknown_outcome(name, error):
    adapter = platforms.load(name)(PLATFORMS[name](), {}, None)
    assert isinstance(adapter.fault(error), NotSentError)


async def test_a_failure_to_connect_is_told_from_a_connection_that_broke():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(aiohttp.ClientError) as first:
            async with aiohttp.request("POST", url):
                pass
        with pytest.raises(httpx.HTTPError) as second:
            httpx.post(url, trust_env=False)
    wrapped = RuntimeError("a library's own error")
    wrapped.__cause__ = second.value
    assert faults.never_connected(first.value)
    assert faults.never_connected(wrapped)
    assert not faults.never_connected(aiohttp.ServerDisconnectedError())
    assert not faults.never_connected(httpx.ReadTimeout("no answer"))


@on("signal")
async def test_a_signal_server_that_answers_with_an_object_gets_each_reply_once(rig, platform):
    platform.up_to_0_100 = True
    for text in ("one", "two"):
        await rig.ask(platform, text)
    await rig.settled()
    assert await platform.texts() == ["Heard one", "Heard two"]
    assert await rig.client.get("/v1/gateway/backlog") == []


@on("signal")
async def test_replies_wait_in_order_while_signals_server_is_offline(rig, platform, hurried):
    platform.error = OFFLINE
    await platform.say("one")
    await platform.say("two")
    await eventually(lambda: platform.failures > 3 or rig.rows("gateway_outbox", "state = 'failed'"))
    platform.error = None
    await rig.settled()
    assert await platform.texts() == ["Heard one", "Heard two"]


@on("bluebubbles")
async def test_what_bluebubbles_delivers_with_a_500_is_sent_once_and_whole(rig, platform):
    platform.finds_sent_messages = False
    (chart := rig.agent.workspace / "chart.txt").write_text("chart")
    pieces = ["a" * 3000, "b" * 3000]
    rig.model.script(call("send_message", file=str(chart)), say("\n\n".join(pieces)))
    await platform.say("go")
    await rig.texts(platform, 2)
    await rig.settled()
    assert await platform.texts() == pieces
    assert platform.files == [b"chart"]
    assert [each["state"] for each in await rig.client.get("/v1/gateway/outbox")] == ["unconfirmed"] * 2


@on("telegram", "slack", "whatsapp", "signal", "sms", "dingtalk")
async def test_a_reply_of_unknown_fate_is_sent_three_times_at_most_and_blocks_nothing(rig, platform, hurried):
    platform.lost_answer = 502
    await platform.say("one")
    await eventually(lambda: len(platform.shown) > 3 or rig.rows("gateway_outbox", "state = 'failed'"))
    platform.lost_answer = None
    assert await rig.ask(platform, "two") == "Heard two"
    assert await platform.texts() == ["Heard one"] * 3 + ["Heard two"]


@on("telegram")
async def test_a_restart_does_not_begin_the_count_anew(rig, platform, monkeypatch):
    monkeypatch.setattr(delivery, "UNCONFIRMED_PAUSES", (0.05, 600))
    platform.lost_answer = 500
    await platform.say("one")
    await eventually(lambda: rig.rows("gateway_outbox", "unconfirmed_sends = 2"))
    await rig.stop()
    await rig.start()
    await rig.settled()
    assert await platform.texts() == ["Heard one"] * 3


@on("telegram")
async def test_a_draft_of_unknown_fate_is_not_repeated(rig, platform, monkeypatch):
    monkeypatch.setattr(progress, "DRAFT_SECONDS", 0.02)
    monkeypatch.setattr(progress, "TYPING_SECONDS", 0)
    words = [delta(content="more "), lambda: rig.release.wait(0.1)] * 300
    rig.model.script(Raw([*words, delta(content="end"), delta("stop"), "[DONE]"]))
    platform.lost_answer = 500
    await rig.ask(platform, "go")
    rounds = platform.typing
    await eventually(lambda: platform.typing > rounds + 5)
    assert len(platform.shown) == 1


@on("telegram")
async def test_a_draft_that_cannot_be_edited_gives_way_to_the_reply(rig, platform, monkeypatch):
    async def refuse(*_):
        raise RefusedError("This message cannot be edited.")

    monkeypatch.setattr(progress, "DRAFT_SECONDS", 0.02)
    monkeypatch.setattr(platforms.load("telegram"), "edit", refuse)
    words = [delta(content="more "), lambda: rig.release.wait(0.1)] * 300
    rig.model.script(Raw([*words, delta(content="end"), delta("stop"), "[DONE]"]))
    await rig.ask(platform, "go")
    rig.release.set()
    await rig.settled()
    assert await platform.texts() == [f"{'more ' * 300}end"]


async def test_a_call_that_failed_counts_for_the_pace():
    async def send(_):
        raise NotSentError("Not now.")

    async def advance(*_):
        return SimpleNamespace(state="expected", draft=None)

    adapter = platforms.load("telegram")(PLATFORMS["telegram"](), {}, None)
    adapter.send = send
    adapter.pace = 600
    client = SimpleNamespace(gateway=SimpleNamespace(advance=advance))
    courier = delivery.Courier(client, SimpleNamespace(adapter=adapter))
    entry = SimpleNamespace(id=uuid4(), chat="1", context={}, quiet=False)
    with pytest.raises(NotSentError):
        await courier.draft(entry, "one", quiet=False)
    assert not await courier.draft(entry, "two", quiet=False)


@on("signal")
async def test_a_stuck_message_is_listed_and_can_be_dropped(rig, platform):
    platform.error = OFFLINE
    await platform.say("one")
    await eventually(lambda: rig.rows("gateway_outbox", "error IS NOT NULL"))
    listing = (await asyncio.to_thread(rig.agent.cli, "gateway", "status")).stdout
    [line] = [each for each in listing.splitlines() if "Heard one" in each]
    assert "pending" in line and "UnknownHostException" in line
    await gateway(rig, "drop", line.split()[0])
    platform.error = None
    await rig.ask(platform, "two")
    await rig.settled()
    assert await platform.texts() == ["Heard two"]
    again = await asyncio.to_thread(rig.agent.cli, "gateway", "retry", line.split()[0], code=2)
    assert "No message" in again.stderr


@on("bluebubbles")
async def test_an_unconfirmed_message_is_sent_again_on_request(rig, platform):
    platform.finds_sent_messages = False
    await rig.ask(platform, "one")
    await rig.settled()
    [message] = (await gateway(rig, "status"))["messages"]
    assert "may have arrived" in message["error"]
    platform.finds_sent_messages = True
    await gateway(rig, "retry", message["id"])
    await rig.settled()
    assert await platform.texts() == ["Heard one"] * 2
    assert await rig.client.get("/v1/gateway/outbox") == []


@on("telegram")
async def test_a_retry_cuts_a_wait_short(rig, platform, monkeypatch):
    monkeypatch.setattr(delivery, "UNCONFIRMED_PAUSES", (600, 600))
    platform.lost_answer = 500
    await platform.say("one")
    [row] = await eventually(lambda: rig.rows("gateway_outbox", "unconfirmed_sends = 1"))
    platform.lost_answer = None
    await rig.client.request("POST", f"/v1/gateway/outbox/{row['id']}/retry")
    await rig.settled()
    assert await platform.texts() == ["Heard one"] * 2
