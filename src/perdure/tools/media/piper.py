"""Speech on this machine. It runs in a child process."""

import io
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from perdure.core.errors import PerdureError, SettingsError, UsageError, require_extra
from perdure.infra.weights import download

DEFAULT_VOICE = "en_US-ljspeech-medium"
_VOICES = "rhasspy/piper-voices"
_NAME = re.compile(r"(?P<language>[a-z]{2,3})_[A-Z]{2}-\w+-\w+")
# The memory that a sentence takes grows faster than its length.
_PHRASE = re.compile(r"\S.{0,300}(?=\s|$)|\S{1,300}")


def speak(voice: str, text: str) -> bytes:
    av = require_extra("av", "speech")
    speaker = _loaded(voice)
    packed = io.BytesIO()
    has_sound = False
    with av.open(packed, "w", format="ogg") as container:
        stream = container.add_stream("libopus", rate=48_000, layout="mono")
        stream.bit_rate = 32_000
        for phrase in _phrases(text):
            for sentence in speaker.synthesize(phrase):
                frame = av.AudioFrame.from_ndarray(sentence.audio_int16_array[None], format="s16", layout="mono")
                frame.sample_rate = sentence.sample_rate
                container.mux(stream.encode(frame))
                has_sound = True
        if not has_sound:
            raise UsageError("That text has nothing to say aloud.")
        container.mux(stream.encode(None))
    return packed.getvalue()


def _phrases(text: str) -> list[str]:
    return [phrase for sentence in re.split(r"(?<=[.!?])\s+", text) for phrase in _PHRASE.findall(sentence)]


@lru_cache(maxsize=1)
def _loaded(voice: str) -> Any:
    piper = require_extra("piper", "speech")
    model, config = _files_of(voice)
    try:
        return piper.PiperVoice.load(model, config)
    except Exception as error:  # ONNX Runtime's errors share no root
        raise PerdureError(f"The voice {voice} did not load ({type(error).__name__}). Check speech.voice.") from error


def _files_of(voice: str) -> tuple[Path, Path]:
    if voice.endswith(".onnx"):
        path = os.path.expanduser(voice)
        return Path(path), Path(f"{path}.json")
    if not (named := _NAME.fullmatch(voice)):
        raise SettingsError(f"speech.voice must be a Piper voice, such as {DEFAULT_VOICE}, or its .onnx file.")
    file = f"{named['language']}/{voice.replace('-', '/')}/{voice}.onnx"
    return download(_VOICES, file), download(_VOICES, f"{file}.json", announce=False)
