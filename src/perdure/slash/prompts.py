"""The prompts of MCP servers."""

import shlex

from perdure.core.errors import UsageError
from perdure.core.mcp.prompt_arguments import prompt_arguments
from perdure.slash.chat import Chat, Reply
from perdure.slash.command import command
from perdure.slash.markdown import bullets, code, plain

_USAGE = "SERVER PROMPT [NAME=VALUE...]"


@command("prompts", "[SERVER]", owner_only=True, private=True)
async def prompts(chat: Chat, server: str) -> str:
    """List the prompts of MCP servers."""
    chat.client.hand_over_keys()
    found = await chat.client.tools.mcp_prompts(server or None)
    lines = [
        f"{code(f'/prompt {each.server} {each.synopsis}')} {plain(each.description, 100)}" for each in found.prompts
    ]
    problems = [plain(problem, 400) for problem in found.problems]
    return "\n\n".join([bullets(lines, "No prompts."), *problems])


@command("prompt", _USAGE, owner_only=True, private=True)
async def prompt(chat: Chat, line: str) -> Reply:
    """Send an MCP server's prompt as your message."""
    try:
        server, name, *arguments = _words(line)
    except ValueError:
        raise UsageError(f"Usage: /prompt {_USAGE}. Put a value of several words in double quotes.") from None
    chat.client.hand_over_keys()
    message = await chat.client.tools.mcp_prompt(server, name, prompt_arguments(arguments))
    return Reply(turn=await chat.send(message.text, images=[image.model_dump() for image in message.images]))


def _words(line: str) -> list[str]:
    """Only double quotes group, since a chat has apostrophes and backslashes. Phones type curly ones."""
    words = shlex.shlex(line.replace("“", '"').replace("”", '"'), posix=True)
    words.whitespace_split = True
    words.quotes = '"'
    words.escape = ""
    words.commenters = ""
    return list(words)
