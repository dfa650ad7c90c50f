"""The MCP servers that an editor passes for a session."""

from typing import Any

from acp import schema as s
from pydantic import ValidationError

from perdure.client.options import MessageOptions
from perdure.core.errors import UsageError
from perdure.core.settings import describe
from perdure.schemas.submission import SessionServer


class EditorOptions(MessageOptions, total=False):
    mcp_servers: list[dict[str, Any]]


def servers_of(given: list[Any]) -> list[SessionServer]:
    servers = []
    for server in given:
        try:
            servers.append(_converted(server))
        except ValidationError as error:
            raise UsageError(f"The editor's MCP server {server.name!r} cannot be used: {describe(error)}.") from None
    return servers


def _converted(server: Any) -> SessionServer:
    if isinstance(server, s.McpServerStdio):
        env = {each.name: each.value for each in server.env}
        return SessionServer(name=server.name, command=server.command, args=server.args, env=env)
    if isinstance(server, s.HttpMcpServer | s.SseMcpServer):
        headers = {each.name: each.value for each in server.headers}
        if isinstance(server, s.SseMcpServer):
            return SessionServer(name=server.name, url=server.url, headers=headers, transport="sse")
        return SessionServer(name=server.name, url=server.url, headers=headers)
    raise UsageError(f"The editor's MCP server {server.name!r} has no command and no URL.")
