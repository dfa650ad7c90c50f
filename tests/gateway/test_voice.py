import io
import subprocess

import pytest

from tests.gateway import whisper
from tests.gateway.platforms.base import StandIn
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
    heard = await rig.ask(platform, "", file=memo("What is the weather like in London today?"))
    assert "weather" in heard.lower() and "london" in heard.lower()
    assert "cannot be decoded" in await rig.ask(platform, "", file=("voice.ogg", "audio/ogg", b"not sound"))


class Transcriber(StandIn):
    async def answer(self, request, body):
        assert (request.path, request.headers["authorization"]) == ("/v1/audio/transcriptions", "Bearer voice-key")
        assert body["model"] == "whisper-1" and body["file"].filename == "voice.ogg"
        return {"text": body["file"].file.read().decode()}


async def test_an_endpoint_can_transcribe(rig, platform):
    endpoint = Transcriber()
    await endpoint.open()
    rig.agent.home.dotenv.write_text(rig.agent.home.dotenv.read_text() + "VOICE_API_KEY=voice-key\n")
    rig.agent.configure(gateway={"voice": {"provider": "openai", "base_url": f"{endpoint.url}/v1"}})
    assert await rig.ask(platform, "", file=("voice.ogg", "audio/ogg", b"buy milk")) == "Heard [Voice memo] buy milk"
    await endpoint.close()
    assert "not transcribed" in await rig.ask(platform, "", file=("voice.ogg", "audio/ogg", b"buy eggs"))
