"""[embeddings]: the model behind recall by meaning."""

import os

from pydantic import Field

from perdure.core.settings.section import Section

DEFAULT_MODEL = "ibm-granite/granite-embedding-107m-multilingual"


class EmbeddingSettings(Section):
    enabled: bool | None = Field(None, description="If false, only words are matched. Unset, see PERDURE_EMBEDDINGS.")
    model: str = Field(
        DEFAULT_MODEL,
        pattern=r"^[^\x00-\x1f]+$",
        max_length=1000,
        description="OWNER/REPO on Hugging Face, a folder with an ONNX model, or a model of the endpoint.",
    )
    base_url: str = Field("", pattern=r"^(https?://\S+)?$", description="An OpenAI-compatible endpoint to use instead.")
    key_env: str = Field("EMBEDDINGS_API_KEY", pattern=r"^\w+$", description="The variable with the endpoint's key.")
    idle_seconds: float = Field(60, ge=1, le=86_400, description="After this, the model leaves memory.")
    related: float | None = Field(None, gt=0, le=1, description="The similarity from which a text bears on another.")
    nearly_same: float | None = Field(None, gt=0, le=1, description="The similarity from which texts say the same.")

    @property
    def is_on(self) -> bool:
        if self.enabled is None:
            return os.environ.get("PERDURE_EMBEDDINGS", "").lower() not in ("off", "false", "0")
        return self.enabled

    @property
    def label(self) -> str:
        """Vectors can be compared only if they were made under the same label."""
        if self.base_url:
            return f"{self.model} at {self.base_url.rstrip('/')}"
        return self.model
