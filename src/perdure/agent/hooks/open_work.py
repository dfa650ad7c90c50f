"""Reminds the model, after a compaction, of the work that it has left running."""

from perdure.agent.hooks.base import TurnHooks
from perdure.core.text import one_line
from perdure.runtime.process import Runtime
from perdure.store import commands, fanouts
from perdure.store.sessions import SessionRecord

_MOST_COMMANDS = 50


class BackgroundCommands(TurnHooks):
    async def open_work(self, runtime: Runtime, session: SessionRecord) -> str:
        untold = [command for command in await commands.in_background(runtime.db, session.id) if not command.told]
        if not untold:
            return ""
        lines = [f"- {each.id}, {each.state}: {one_line(each.command, 200)}" for each in untold[-_MOST_COMMANDS:]]
        return "\n".join(["Background commands that you started. Do not start them again:", *lines])


class OpenSubAgents(TurnHooks):
    async def open_work(self, runtime: Runtime, session: SessionRecord) -> str:
        lines = []
        for fanout in await fanouts.listed(runtime.db, session.owner, "agent", session.id):
            if fanout.finished_at:
                continue
            lines.append(f"{fanout.id}: {fanout.ended} of {fanout.total} have ended")
            members = await fanouts.members(runtime.db, fanout.id, limit=20)
            lines += [f"- {one_line(member.text)}" for member in members]
        if not lines:
            return ""
        return "\n".join(["Sub-agents at work, which will report back. Do not start them again:", *lines])
