"""Speech to text, on this machine or at an OpenAI-compatible endpoint."""

import asyncio
import io
import threading
from functools import lru_cache
from typing import Any

import httpx2

from perdure.core.errors import LimitError, PerdureError, UsageError, require_extra
from perdure.core.home import Home
from perdure.core.network import client_options
from perdure.core.secrets import Secrets
from perdure.core.settings.gateway import VoiceSettings

MAX_MINUTES = 30
_ONE_AT_A_TIME = threading.Lock()


async def transcribe(home: Home, settings: VoiceSettings, name: str, audio: bytes) -> str:
    if settings.provider == "off":
        raise UsageError("Voice memos are switched off. Please write instead.")
    if settings.provider == "local":
        text = await asyncio.to_thread(_locally, settings, audio)
    else:
        text = await _remotely(settings, Secrets(home).get(settings.key_name or "VOICE_API_KEY"), name, audio)
    if not text.strip():
        raise UsageError("No speech was heard in that recording.")
    return text.strip()


@lru_cache(maxsize=1)
def _model(name: str) -> Any:
    whisper = require_extra("faster_whisper", "voice")
    try:
        return whisper.WhisperModel(name, device="cpu", compute_type="int8")
    except Exception as error:
        raise PerdureError(f"The speech model {name} did not load. Check gateway.voice.model.") from error


def _locally(settings: VoiceSettings, audio: bytes) -> str:
    with _ONE_AT_A_TIME:
        model = _model(settings.model or "base")
        # Without the filter, Whisper makes up words for silence.
        segments, _ = model.transcribe(_samples(audio), language=settings.language or None, vad_filter=True)
        return "".join(segment.text for segment in segments)


def _samples(audio: bytes) -> Any:
    """Decoded here, since a small file can hold more hours than fit in memory."""
    av = require_extra("av", "voice")
    numpy = require_extra("numpy", "voice")
    rate = 16_000
    chunks = []
    count = 0
    resampler = av.AudioResampler(format="flt", layout="mono", rate=rate)
    try:
        # A playlist posing as a recording must not make FFmpeg open other files or addresses.
        with av.open(io.BytesIO(audio), options={"protocol_whitelist": "none"}) as container:
            for frame in container.decode(audio=0):
                for part in resampler.resample(frame):
                    chunks.append(part.to_ndarray()[0])
                    count += part.samples
                if count > MAX_MINUTES * 60 * rate:
                    raise LimitError(f"A recording may last {MAX_MINUTES} minutes.")
        return numpy.concatenate(chunks)
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise UsageError("That recording cannot be decoded. Send it again, or write instead.") from error


async def _remotely(settings: VoiceSettings, key: str | None, name: str, audio: bytes) -> str:
    fields = {"model": settings.model or "whisper-1"}
    if settings.language:
        fields["language"] = settings.language
    headers = {}
    if key:
        headers["authorization"] = f"Bearer {key}"
    try:
        async with httpx2.AsyncClient(timeout=300, headers=headers, **client_options(settings.base_url)) as http:
            url = f"{settings.base_url.rstrip('/')}/audio/transcriptions"
            response = await http.post(url, data=fields, files={"file": (name, audio)})
            return str(response.raise_for_status().json()["text"])
    except (httpx2.HTTPError, ValueError, KeyError) as error:
        reason = type(error).__name__
        if isinstance(error, httpx2.HTTPStatusError):
            reason = str(error.response.status_code)
        raise PerdureError(f"The recording was not transcribed ({reason}). Check [gateway.voice].") from error
