"""MCP servers that come with a message, such as an editor's.

Any of their values may be a secret. So all are kept in a private file of the session's, and the turn's row has only
references. Those name the session, which gives it connections of its own.
"""

import hashlib
import json
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, Field

from perdure.core.home import Home, read_json, write_private
from perdure.core.mcp.keys import KeyMover
from perdure.core.settings import TurnSettings
from perdure.core.settings.mcp import McpServer
from perdure.schemas.submission import SessionServer
from perdure.store.sessions import SessionRecord

_REFERENCE_NAME = re.compile(r"SESSION_([0-9a-f]{24})_[0-9a-f]{12}")
_KEPT_SECONDS = 30 * 24 * 3600


class SessionValues(BaseModel):
    values: dict[str, str] = Field(default_factory=dict)
    keys: list[str] = Field(default_factory=list)  # the parts of them that are to be blanked out


def added_to(settings: TurnSettings, home: Home, session: SessionRecord, given: list[SessionServer]) -> TurnSettings:
    """The settings with these servers. One in config.toml keeps its name, and with it the limits set there."""
    if not given:
        return settings
    label = hashlib.sha256(session.id.encode()).hexdigest()[:24]
    path = _file(home, label)
    kept = SessionValues.model_validate(read_json(path))
    names = {value: name for name, value in kept.values.items()}

    def reference(value: str) -> str:
        if not value:
            return ""
        name = names.setdefault(value, f"SESSION_{label}_{secrets.token_hex(6)}")
        kept.values[name] = value
        return f"${{{name}}}"

    servers = {}
    for server in given:
        mover = KeyMover(server.name)
        mover.cleaned(server.model_dump())
        kept.keys = sorted({*kept.keys, *mover.keys.values()})
        servers[re.sub(r"[^A-Za-z0-9_-]", "_", server.name)] = McpServer(
            command=reference(server.command),
            args=[reference(each) for each in server.args],
            env={name: reference(value) for name, value in server.env.items()},
            cwd=reference(session.directory or ""),
            url=reference(server.url),
            headers={name: reference(value) for name, value in server.headers.items()},
            transport=server.transport,
            approve="unless-safe",
        )
    write_private(path, json.dumps(kept.model_dump()))
    _remove_unused(path.parent)
    return settings.model_copy(update={"mcp": servers | settings.mcp})


def values_for(home: Home, server: McpServer) -> SessionValues | None:
    """What a session's server refers to, or None for a server from config.toml."""
    for name in server.references:
        if found := _REFERENCE_NAME.fullmatch(name):
            return SessionValues.model_validate(read_json(_file(home, found[1])))
    return None


def _file(home: Home, label: str) -> Path:
    """Named like a file of keys, so that tools ask before they open it."""
    return home.folder("run/mcp") / f".env.{label}"


def _remove_unused(folder: Path) -> None:
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()
