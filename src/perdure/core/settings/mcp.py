"""[mcp.NAME]: servers whose tools the model may use."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from perdure.core.secrets import is_secret, redact
from perdure.core.settings.section import Section

REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}")

Approve = Literal["never", "destructive", "unless-safe", "writes", "always"]
Transport = Literal["auto", "http", "sse"]


def holds_secret(name: str, value: str) -> bool:
    """Whether a variable or header has a secret written out, and not a ${NAME} or the path of a file."""
    if not value or REFERENCE.search(value) or value.startswith(("/", "~/")):
        return False
    return name.lower() in ("authorization", "cookie") or is_secret(name.replace("-", "_"), value)


class OAuthSettings(Section):
    """For a server that does not register clients by itself, or that is to grant other scopes than it suggests."""

    issuer: str = Field("", description="The authorization server at which the client is registered.")
    client_id: str = Field("", description="The id under which you registered Perdure.")
    client_secret: str = Field("", description="A ${NAME} from .env.")
    scopes: list[str] | None = Field(None, description="In place of those that the server suggests.")
    port: int = Field(0, ge=0, le=65535, description="Of the redirect address. 0 takes a free one.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.client_id and not self.issuer:
            raise ValueError("client_id needs the issuer at which it is registered")
        if self.client_secret and not REFERENCE.fullmatch(self.client_secret):
            raise ValueError("client_secret holds a secret; put it in .env and write ${NAME} here")
        return self


class McpServer(Section):
    """Any text may hold ${NAME}, which is filled in from .env when the server is contacted."""

    command: str = Field("", description="A program that speaks MCP on its standard input and output.")
    args: list[str] = Field(default_factory=list, description="The program's arguments.")
    env: dict[str, str] = Field(default_factory=dict, description="The program's variables.")
    cwd: str = Field("", description="Its folder; by default your home folder.")
    url: str = Field("", description="An HTTP endpoint.")
    transport: Transport = Field("auto", description="auto tries streamable HTTP, and then SSE.")
    headers: dict[str, str] = Field(default_factory=dict, description="Sent with each HTTP request.")
    oauth: OAuthSettings | None = Field(None, description="For a server that does not register clients by itself.")
    enabled: bool = Field(True, description="Whether its tools are offered.")
    include: list[str] = Field(default_factory=list, description="The only tools to offer, as globs.")
    exclude: list[str] = Field(default_factory=list, description="Tools to hide, as globs.")
    approve: Approve = Field(
        "destructive", description="Which calls need approval. `perdure mcp add` writes `unless-safe`."
    )
    timeout: float = Field(120, gt=0, description="Seconds for one call.")
    connect_timeout: float = Field(30, gt=0, description="Seconds to connect.")

    @property
    def references(self) -> list[str]:
        """The names of the variables that it needs."""
        return list(dict.fromkeys(REFERENCE.findall(self.model_dump_json())))

    @property
    def has_own_token(self) -> bool:
        return any(name.lower() == "authorization" for name in self.headers)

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
