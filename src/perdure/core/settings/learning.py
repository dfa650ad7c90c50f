"""[learning]: what Perdure learns, and when."""

from typing import Literal

from pydantic import Field

from perdure.core.money import Dollars
from perdure.core.settings.model import ModelChoice
from perdure.core.settings.section import Section


class LearningSettings(Section):
    review: Literal["auto", "always", "off"] = Field(
        "auto", description="`auto` reads several turns together, and `always` each at once and with tools."
    )
    review_after: float = Field(20, ge=0, description="Seconds that you pause before waiting turns are reviewed.")
    review_form: bool = Field(False, description="Review only with the form, never with tools. Small models always do.")
    review_model: ModelChoice | None = Field(None, description="Reviews turns, in place of the turn's own model.")
    approve: Literal["web", "all"] = Field("web", description="Which of the agent's changes wait for approval.")
    nudge_every: int = Field(10, ge=0, description="Turns between reminders to save what lasts; 0 for none.")
    trial_uses: int = Field(5, ge=1, description="Judged uses before a skill's version can be rolled back.")
    curator: bool = Field(True, description="Whether the curator runs by itself.")
    curator_model: ModelChoice | None = Field(None, description="Judges merges, in place of the main model.")
    curator_changes: int = Field(20, ge=1, le=1000, description="The most changes in one run.")
    replay_budget: Dollars | None = Field(
        None, description="What a curator's run may spend on replays; unset for none."
    )
    stale_days: int = Field(14, ge=1, description="Days without use until a skill is stale.")
    archive_days: int = Field(30, ge=1, description="Days without use until a skill is archived.")
    fade_days: int = Field(
        90, ge=1, description="Days until a fact that is not about you, and was never confirmed, fades."
    )
    mirror: bool = Field(True, description="Keep memory and skills as Markdown in the home, and take in edits there.")
    bundled_skills: bool = Field(True, description="Offer the skills that ship with Perdure.")
    honcho: bool = Field(False, description="Send chats to Honcho, and let it answer `memory ask`.")
    honcho_workspace: str = Field(
        "perdure", pattern=r"^[A-Za-z0-9_-]{1,100}$", description="The workspace's name at Honcho."
    )
