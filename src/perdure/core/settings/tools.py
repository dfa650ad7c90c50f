"""[tools]: what the model may use."""

from typing import Literal

from pydantic import Field

from perdure.core.settings.section import Section


class WebSettings(Section):
    allow: list[str] = Field(default_factory=list, description="Private hosts, HOST:PORT pairs or networks to permit.")
    search: Literal["auto", "searxng", "brave"] = Field(
        "auto", description="`auto` takes SearXNG if it has an address, or else Brave, with BRAVE_API_KEY in .env."
    )
    searxng_url: str = Field("", description="Your SearXNG, with json among its search.formats.")
    brave_url: str = Field("https://api.search.brave.com", description="The address of Brave's API.")
    timeout: float = Field(30, gt=0, le=600, description="Seconds for a request.")


class BrowserSettings(Section):
    program: str = Field("", max_length=4096, description="A Chromium or Chrome. Empty finds one.")
    sandbox: bool = Field(True, description="Chromium's own sandbox. It is always off for root.")
    timeout: float = Field(30, ge=1, le=300, description="Seconds for a page to load or to answer.")
    idle_seconds: float = Field(900, ge=1, le=86_400, description="How long an unused browser stays.")


class ToolSettings(Section):
    disabled: list[str] = Field(default_factory=list, description="Tools or toolsets to switch off.")
    memory_mb: int = Field(2000, ge=100, description="What the process of one of your own tools may use.")
    web: WebSettings = WebSettings()
    browser: BrowserSettings = BrowserSettings()
