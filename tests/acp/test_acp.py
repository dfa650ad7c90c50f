import asyncio
import sys
from contextlib import asynccontextmanager

import acp
import pytest
from acp import schema

from tests.support.model import refuse, say, sh
from tests.support.stack import until


class Editor:
    def __init__(self):
        self.updates, self.asked, self.choice = [], [], "allow"

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=self.choice))

    def text(self, kind):
        return "".join(each.content.text for each in self.updates if isinstance(each, kind))


@asynccontextmanager
async def opened(agent):
    editor, command = Editor(), (sys.executable, "-m", "perdure", "acp")
    async with acp.spawn_agent_process(editor, *command, env=agent.environment()) as (connection, _):
        assert (await connection.initialize(protocol_version=acp.PROTOCOL_VERSION)).agent_capabilities.load_session
        yield editor, connection


def ask(connection, session, text):
    return connection.prompt(session_id=session, prompt=[schema.TextContentBlock(text=text)])


async def test_an_editor_prompts_permits_cancels_and_loads(agent, model):
    place, doomed = str(agent.workspace), agent.workspace.parent / "doomed"
    doomed.mkdir()
    async with opened(agent) as (editor, connection):
        session = (await connection.new_session(cwd=place, mcp_servers=[])).session_id
        model.script(sh(f"rm -rf {doomed}"), say("All done."))
        for editor.choice, survives in (("reject", True), ("allow", False)):
            assert (await ask(connection, session, "clean up")).stop_reason == "end_turn"
            assert doomed.exists() == survives
        assert len(editor.asked) == 2 and editor.text(schema.AgentMessageChunk) == "All done." * 2
        ends = [each.status for each in editor.updates if isinstance(each, schema.ToolCallProgress) and each.status]
        assert ends == ["failed", "completed"]

        model.script(sh("touch started; sleep 100"))
        waiting = asyncio.create_task(ask(connection, session, "wait"))
        await asyncio.to_thread(until, (agent.workspace / "started").exists)
        await connection.cancel(session_id=session)
        assert (await waiting).stop_reason == "cancelled"

        model.script(refuse(400, "bad model"))
        with pytest.raises(acp.RequestError, match="bad model"):
            await ask(connection, session, "fail")
        await ask(connection, session, "/undo")

    async with opened(agent) as (editor, connection):
        assert [each.session_id for each in (await connection.list_sessions(cwd=place)).sessions] == [session]
        await connection.load_session(cwd=place, session_id=session, mcp_servers=[])
        await asyncio.to_thread(until, lambda: editor.text(schema.UserMessageChunk) == "clean upclean upwait")
        assert editor.text(schema.AgentMessageChunk).startswith("All done." * 2)
        with pytest.raises(acp.RequestError, match="No session"):
            await connection.load_session(cwd=place, session_id="nothing", mcp_servers=[])
