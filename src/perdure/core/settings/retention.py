"""[retention]: how long sessions and their details are kept."""

from pydantic import Field

from perdure.core.settings.section import Section


class RetentionSettings(Section):
    days: int = Field(0, ge=0, le=36_500, description="Remove a chat this long after its last use; 0 keeps it.")
    background_days: int = Field(
        0, ge=0, le=36_500, description="The same for the sessions of jobs and batches; 0 follows `days`."
    )
    detail_days: int = Field(
        30, ge=0, le=36_500, description="Keep events, undo copies and whole tool results this long; 0 keeps them."
    )
