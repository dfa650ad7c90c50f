"""[tools]: what the model may use."""

from typing import Literal

from pydantic import Field

from perdure.core.settings.section import Section


class WebSettings(Section):
    allow: list[str] = Field(default_factory=list, description="Private hosts, HOST:PORT pairs or networks to permit.")
    search: Literal["auto", "searxng", "brave"] = "auto"
    searxng_url: str = ""
    brave_url: str = "https://api.search.brave.com"
    timeout: float = Field(30, gt=0, le=600)


class ToolSettings(Section):
    disabled: list[str] = Field(default_factory=list, description="Tools or toolsets.")
    memory_mb: int = Field(2000, ge=100, description="What the process of one of your own tools may use.")
    web: WebSettings = WebSettings()
