"""[mcp.NAME]: servers whose tools the model may use."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from perdure.core.secrets import is_secret, redact
from perdure.core.settings.section import Section

REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}")


def holds_secret(name: str, value: str) -> bool:
    """Whether a variable or header has a secret written out, and not a ${NAME} or the path of a file."""
    if not value or REFERENCE.search(value) or value.startswith(("/", "~/")):
        return False
    return name.lower() in ("authorization", "cookie") or is_secret(name.replace("-", "_"), value)


class McpServer(Section):
    """Any text may hold ${NAME}, which is filled in from .env when the server is contacted."""

    command: str = Field("", description="A program that speaks MCP on its standard input and output.")
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str = ""
    url: str = Field("", description="A streamable HTTP endpoint.")
    headers: dict[str, str] = Field(default_factory=dict)
    enabled: bool = True
    include: list[str] = Field(default_factory=list, description="The only tools to offer, as globs.")
    exclude: list[str] = Field(default_factory=list, description="Tools to hide, as globs.")
    approve: Literal["never", "destructive", "writes", "always"] = "destructive"
    timeout: float = Field(120, gt=0, description="Seconds for one call.")
    connect_timeout: float = Field(30, gt=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.url and not self.url.startswith(("http://", "https://", "${")):
            raise ValueError("url starts with http:// or https://")
        written = [name for name, value in (*self.env.items(), *self.headers.items()) if holds_secret(name, value)]
        texts = [("url", self.url), *(("args", each) for each in self.args)]
        written += [name for name, text in texts if redact(text) != text and not REFERENCE.search(text)]
        if written:
            raise ValueError(f"{written[0]} holds a secret; put it in .env and write ${{NAME}} here")
        return self
