"""[embeddings]: the model behind recall by meaning."""

import os

from pydantic import Field

from perdure.core.settings.section import Section

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# In English it finds a fifth fewer facts than the default, and takes ten times as long to load.
DEFAULT_FOR_OTHER_LANGUAGES = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class EmbeddingSettings(Section):
    enabled: bool | None = Field(None, description="If false, only words are matched. Unset, see PERDURE_EMBEDDINGS.")
    model: str = Field(
        DEFAULT_MODEL,
        pattern=r"^[^\x00-\x1f]+$",
        max_length=1000,
        description="OWNER/REPO on Hugging Face, a folder with an ONNX model, or a model of the endpoint.",
    )
    other_languages: str | None = Field(
        None,
        pattern=r"^[^\x00-\x1f]*$",
        max_length=1000,
        description="A second model, for texts that are not English. Unset, only the default model has one.",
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
    def models(self) -> list["EmbeddingSettings"]:
        """These settings and then, if there is one, those of the model for other languages."""
        if not self.is_on:
            return []
        second = self.other_languages
        if second is None and self.label == DEFAULT_MODEL:
            second = DEFAULT_FOR_OTHER_LANGUAGES
        if not second or second == self.model:
            return [self]
        return [self, self.model_copy(update={"model": second, "related": None, "nearly_same": None})]

    @property
    def label(self) -> str:
        """Vectors can be compared only if they were made under the same label."""
        if self.base_url:
            return f"{self.model} at {self.base_url.rstrip('/')}"
        return self.model
