"""[dashboard]: it listens on loopback alone."""

from pydantic import Field

from perdure.core.settings.section import Section


class DashboardSettings(Section):
    port: int = Field(0, ge=0, le=65535, description="0 for any free one, which is then kept.")
    url: str = Field(
        "",
        pattern=r"^(https?://[A-Za-z0-9.-]+(:\d+)?/?)?$",
        description="The address of a proxy in front of it, such as https://box.example.ts.net.",
    )
