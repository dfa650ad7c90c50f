"""[tools]: what the model may use."""

from pydantic import Field

from perdure.core.settings.section import Section


class ToolSettings(Section):
    disabled: list[str] = Field(default_factory=list, description="Tools or toolsets.")
