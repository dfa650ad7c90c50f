"""An MCP server that misbehaves on request. Given a listening socket it speaks HTTP and wants a token."""

import os
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server import MCPServer
from starlette.responses import Response

server = MCPServer("awkward", log_level="ERROR")


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")[::-1]


@server.tool()
async def hang(log: str) -> str:
    with Path(log).open("a") as file:
        file.write("called\n")
    await anyio.sleep(300)
    return "never"


@server.tool()
def crash() -> str:
    os._exit(1)


@server.resource("notes://today")
def today() -> str:
    return "buy tea"


if len(sys.argv) == 1:
    server.run()
else:
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        known = scope["type"] != "http" or (b"authorization", b"Bearer made-up-token") in scope["headers"]
        await (app if known else Response(status_code=401))(scope, receive, send)

    uvicorn.run(guarded, host="127.0.0.1", fd=int(sys.argv[1]), log_level="error")
