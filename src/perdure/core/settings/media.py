"""[speech] and [images]: what the agent speaks and draws with."""

from typing import Literal

from pydantic import Field

from perdure.core.settings.section import Section


class EndpointSettings(Section):
    base_url: str = Field("https://api.openai.com/v1", pattern=r"^https?://\S+$", description="OpenAI-compatible.")
    model: str = ""
    key_env: str
    price: float | None = None


class SpeechSettings(EndpointSettings):
    provider: Literal["off", "local", "openai"] = Field(
        "off", description="`local` is Piper, and `openai` any compatible endpoint."
    )
    voice: str = Field("", description="For local, a Piper voice or its .onnx file. For openai, alloy by default.")
    model: str = Field("tts-1", description="The endpoint's model.")
    key_env: str = Field("SPEECH_API_KEY", pattern=r"^\w+$", description="The variable with the endpoint's key.")
    price: float | None = Field(None, ge=0, le=100_000, description="Dollars for a million characters.")


class ImageSettings(EndpointSettings):
    model: str = Field("", description="Without one, the agent makes no images.")
    key_env: str = Field("IMAGES_API_KEY", pattern=r"^\w+$", description="The variable with the endpoint's key.")
    price: float | None = Field(None, ge=0, le=100, description="Dollars for an image.")
