"""An OpenAI-compatible endpoint for speech and images, after the types of the openai package, and files for tests."""

import base64
import io

from aiohttp import web

from tests.gateway.platforms.base import StandIn, reply

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


def opus(seconds=1):
    """Silence, as a voice note holds it."""
    import av
    import numpy

    packed = io.BytesIO()
    with av.open(packed, "w", format="ogg") as container:
        stream = container.add_stream("libopus", rate=48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(numpy.zeros((1, 48_000 * seconds), "int16"), format="s16", layout="mono")
        frame.sample_rate = 48_000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return packed.getvalue()


class MediaEndpoint(StandIn):
    """A recording's transcript is its own bytes."""

    refusal = None

    async def open(self):
        await super().open()
        self.orders, self.audio = [], opus()
        self.table = {"base_url": f"{self.url}/v1"}

    async def answer(self, request, body):
        assert request.headers["authorization"] == "Bearer media-key"
        if request.path == "/v1/audio/transcriptions":
            assert body["model"] == "whisper-1"
            return {"text": body["file"].file.read().decode()}
        if self.refusal:
            return reply({"error": {"message": self.refusal}}, 400)
        self.orders.append(body)
        if request.path == "/v1/audio/speech":
            assert body["model"] and body["voice"] and 0 < len(body["input"]) <= 4096
            return web.Response(body=self.audio if body.get("response_format") == "opus" else b"ID3")
        assert request.path == "/v1/images/generations" and body["prompt"]
        if body["model"].startswith("gpt-image"):
            assert "response_format" not in body
        elif body.get("response_format") != "b64_json":
            return {"created": 1, "data": [{"url": f"{self.url}/blob/image"}]}
        return {"created": 1, "data": [{"b64_json": base64.b64encode(PNG).decode()}]}
