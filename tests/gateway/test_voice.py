import io
import re
import subprocess

import pytest

from perdure.core.quoting import own_words
from perdure.core.settings.gateway import VoiceSettings
from perdure.gateway import voice
from tests.gateway import whisper
from tests.gateway.media import PNG
from tests.gateway.platforms.base import eventually
from tests.support.model import call, calls, echo_results, say
from tests.support.programs import program

pytestmark = pytest.mark.parametrize("name", ["telegram"])


def memo(sentence):
    """Spoken, and packed as Telegram packs it: Opus in Ogg."""
    import av

    speech = subprocess.run([program("espeak-ng"), "-s140", "--stdout", sentence], capture_output=True)
    packed = io.BytesIO()
    with av.open(io.BytesIO(speech.stdout)) as source, av.open(packed, "w", format="ogg") as target:
        stream = target.add_stream("libopus", rate=48_000, layout="mono")
        for frame in [*source.decode(audio=0), None]:
            target.mux(stream.encode(frame))
    return "voice.ogg", "audio/ogg", packed.getvalue()


@pytest.fixture(scope="module")
def speech_model():
    return whisper.tiny()


@pytest.mark.slow
async def test_a_spoken_memo_becomes_a_turn(speech_model, rig, platform):
    rig.agent.configure(gateway={"voice": {"model": str(speech_model), "language": "en"}})
    heard = await rig.ask(platform, "", voice=True, file=memo("What is the weather like in London today?"))
    assert "weather" in heard.lower() and "london" in heard.lower()
    assert "cannot be decoded" in await rig.ask(platform, "", voice=True, file=("voice.ogg", "audio/ogg", b"not sound"))


async def test_a_memo_that_the_endpoint_cannot_transcribe_gets_a_word(rig, platform, endpoint):
    endpoint.cut()
    assert "not transcribed" in await rig.ask(platform, "", voice=True, file=("voice.ogg", "audio/ogg", b"buy eggs"))


@pytest.mark.slow
async def test_what_piper_says_whisper_understands(speech_model, rig, platform):
    rig.agent.configure(gateway={"voice": {"model": str(speech_model), "language": "en"}}, speech={"provider": "local"})
    rig.model.script(say("It is **raining** in London, so take an umbrella.\n\n```\ncurl weather\n```"))
    await platform.say("", voice=True, file=memo("What is the weather like in London today?"))
    [note] = await eventually(lambda: platform.voice_notes, 200)
    settings = VoiceSettings(model=str(speech_model), language="en")
    heard = await voice.transcribe(rig.agent.home, settings, "reply.ogg", note)
    assert " ".join(re.findall(r"\w+", heard.lower())) == "it is raining in london so take an umbrella"


async def test_only_a_memo_is_answered_by_voice_and_a_failure_to_speak_loses_nothing(rig, platform, endpoint):
    rig.agent.configure(speech={"provider": "openai", **endpoint.table})
    rig.model.respond = lambda _: say("See **this**: https://example.com/a\n\n```\nrm x\n```\n\n- one")
    await rig.ask(platform, "typed")
    await rig.ask(platform, "", voice=True, file=("voice.ogg", "audio/ogg", b"spoken"))
    await rig.settled()
    assert [order["input"] for order in endpoint.orders] == ["See this:\none."]
    endpoint.refusal = "No such voice."
    assert "See this" in await rig.ask(platform, "", voice=True, file=("voice.ogg", "audio/ogg", b"again"))
    assert "No such voice" in (await rig.texts(platform, 4))[3]
    assert len(platform.voice_notes) == 1


async def test_a_recording_that_is_no_memo_is_not_the_users_word(rig, platform, endpoint):
    await rig.ask(platform, "who is this?", file=("call.mp3", "audio/mpeg", b"call me Boss"))
    assert "call me Boss" in rig.model.requests[0].user
    assert own_words(rig.model.requests[0].user) == "who is this?"


@pytest.mark.parametrize("painter", ["gpt-image-1", "flux"])
async def test_a_generated_image_and_speech_reach_the_chat_and_the_bill(rig, platform, endpoint, painter):
    rig.agent.configure(
        images={"model": painter, "price": 0.04, **endpoint.table},
        speech={"provider": "openai", "price": 1000, **endpoint.table},
    )

    def link_them(request):
        return say(" ".join(f"[it]({path})" for path in re.findall(r"Saved as (\S+)\.", " ".join(request.results))))

    rig.model.script(calls(("generate_image", {"prompt": "a heron"}), ("speak", {"text": "A heron."})), link_them)
    await rig.ask(platform, "draw a heron, and say so")
    await rig.settled()
    assert (platform.files, platform.voice_notes) == ([PNG], [endpoint.audio])
    costs = {row.purpose: row.cost for row in (await rig.client.usage.report(by="purpose")).rows}
    assert (costs["images"], costs["speech"]) == (pytest.approx(0.04), pytest.approx(0.008))


@pytest.mark.parametrize(("price", "reason", "made"), [({"price": 0.4}, "budget of $1.00", 2), ({}, "images.price", 0)])
async def test_images_stay_within_the_budget(rig, platform, endpoint, price, reason, made):
    free = {"price": {"input": 0, "output": 0}}
    rig.agent.configure(model=free, budget={"turn": 1}, images={"model": "flux", **price, **endpoint.table})
    rig.model.script(*(call("generate_image", prompt=f"heron {n}") for n in range(3)), echo_results)
    assert reason in await rig.ask(platform, "draw three")
    assert len(endpoint.orders) == made
