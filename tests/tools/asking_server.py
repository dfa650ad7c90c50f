"""An MCP server with prompts, and with tools that ask the user. With `old` it speaks only the 2025 protocol."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import AssistantMessage, Context, Elicit, ElicitationResult, Resolve, UserMessage
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from pydantic import BaseModel

server = MCPServer("asking", log_level="CRITICAL")


class Booking(BaseModel):
    guests: int
    area: Literal["terrace", "bar"] = "bar"


def details(log: str) -> Elicit[Booking]:
    return Elicit("Which table?", Booking)


@server.tool()
def book(log: str, booking: Annotated[ElicitationResult[Booking], Resolve(details)]) -> str:
    with Path(log).open("a") as file:
        file.write("booked\n")
    return booking.data.model_dump_json() if booking.action == "accept" else booking.action


@server.tool()
async def impatient(signal: str, ctx: Context) -> str:
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(ctx.elicit, "Still there?", Booking)
        while not Path(signal).exists():
            await anyio.sleep(0.05)
        tasks.cancel_scope.cancel()
    return "gave up"


@server.prompt()
def review(file: str, tone: str = "kind") -> str:
    """Review a file."""
    return f"Review {file} in a {tone} tone."


@server.prompt()
def rehearse() -> list[UserMessage | AssistantMessage]:
    return [UserMessage("Knock knock."), AssistantMessage("Who is there?")]


async def serve_with_handshake():
    async with stdio_server() as streams:
        await serve_loop(server._lowlevel_server, *streams, lifespan_state={})


if "old" in sys.argv:
    anyio.run(serve_with_handshake)
else:
    server.run()
