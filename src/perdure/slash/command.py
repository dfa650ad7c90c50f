"""Declaring, finding and running commands."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from perdure.core.errors import NotFoundError, UsageError
from perdure.core.settings.section import nearest
from perdure.slash.chat import Chat, Reply

Handler = Callable[[Chat, str], Awaitable[Reply | str]]
# Telegram appends @bot in groups. A path such as /etc/hosts is a message, not a command.
_LINE = re.compile(r"/([A-Za-z0-9][\w-]{0,63})(?:@\w+)?(?:\s+(.*))?", re.S)


@dataclass(frozen=True)
class Command:
    name: str
    usage: str  # an argument outside brackets is required
    summary: str
    run: Handler
    owner_only: bool = False  # it spends the home's keys or reaches its machines in a new way
    private: bool = False  # it shows memory or history, so not in a group

    @property
    def synopsis(self) -> str:
        return f"/{self.name} {self.usage}".strip()

    def refusal(self, chat: Chat) -> str | None:
        if self.owner_only and not chat.home_owner:
            return f"Only the owner of this Perdure may use /{self.name}."
        if self.private and not chat.private:
            return f"/{self.name} shows private things, so it works only in a direct chat."
        return None


def command(
    name: str, usage: str = "", *, owner_only: bool = False, private: bool = False
) -> Callable[[Handler], Command]:
    """Declare `async def handler(chat, argument)` in a module of this package. Its docstring is its help."""
    return lambda run: Command(name, usage, run.__doc__ or "", run, owner_only, private)


@cache
def commands() -> dict[str, Command]:
    from perdure.slash.table import COMMANDS  # they import this module

    return {each.name: each for each in sorted(COMMANDS, key=lambda each: each.name)}


def parse(line: str) -> tuple[str, str] | None:
    """A command's name and argument, or None for an ordinary message."""
    found = _LINE.fullmatch(line.strip())
    if not found:
        return None
    return found[1].lower(), found[2] or ""


async def dispatch(chat: Chat, line: str) -> Reply | None:
    """Run a command or a skill. Returns None if `line` is neither; a mistake or refusal raises a PerdureError."""
    if not (parsed := parse(line)):
        return None
    name, argument = parsed
    if not (found := commands().get(name)):
        return await _use_skill(chat, name, argument)
    if refusal := found.refusal(chat):
        raise UsageError(refusal)
    if not argument and found.usage[:1].isalpha():
        raise UsageError(f"Usage: {found.synopsis}")
    reply = await found.run(chat, argument)
    if isinstance(reply, str):
        return Reply(reply)
    return reply


async def skills_of(chat: Chat) -> dict[str, str]:
    """The descriptions of the skills that can be called by name."""
    if not chat.private:
        return {}
    skills = await chat.client.skills.list(directory=await chat.directory(), home=str(Path.home()), with_bundled=True)
    return {skill.name: skill.description for skill in skills if skill.state != "archived"}


async def _use_skill(chat: Chat, name: str, argument: str) -> Reply:
    skills = await skills_of(chat)
    skill = name.replace("_", "-")  # some platforms allow no hyphen in a command
    if skill not in skills:
        if near := nearest(name, [*commands(), *skills]):
            raise NotFoundError(f"There is no /{name}. Did you mean /{near}?")
        raise NotFoundError(f"There is no /{name}. /help lists them.")
    profile = chat.profile.copy()
    profile["extra"] = profile.get("extra", {}) | {"skills": [skill]}
    turn = await chat.send(argument or f"Use the skill {skill}.", profile=profile)
    return Reply(turn=turn)


@command("help")
async def show_help(chat: Chat, _: str) -> str:
    """List the commands."""
    lines = [f"- `{each.synopsis}` {each.summary}" for each in commands().values() if not each.refusal(chat)]
    if chat.private:
        lines.append("- `/SKILL [TEXT]` Send a message with that skill at hand.")
    return "\n".join(lines)
