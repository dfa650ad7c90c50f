"""[search]: finding past sessions."""

from pydantic import Field

from perdure.core.settings.model import ModelChoice
from perdure.core.settings.section import Section


class SearchSettings(Section):
    summarize_after: float = Field(900, ge=0, description="Quiet seconds after which a session counts as finished.")
    model_summaries: bool = Field(True, description="If false, a summary is an excerpt and costs no model call.")
    title_model: ModelChoice | None = Field(None, description="Writes a finished session's title and summary.")
