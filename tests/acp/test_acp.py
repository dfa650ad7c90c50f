import asyncio
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import acp
import pytest
from acp import schema

from tests.support.leaks import all_that_is_kept
from tests.support.model import call, echo_results, refuse, say, sh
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


async def test_an_editor_s_servers_serve_its_session_alone_and_their_secrets_are_not_stored(agent, model):
    script = Path(__file__).parents[1] / "tools/awkward_server.py"
    # The server gives a variable back reversed, so it reveals one that reads the same both ways.
    values = {"OWN_TOKEN": "secret-terces", "UNSUSPECTED": "plain-looking"}
    env = [schema.EnvVariable(name=name, value=value) for name, value in values.items()]
    server = schema.McpServerStdio(name="My tools", command=sys.executable, args=[str(script)], env=env)
    place = str(agent.workspace)

    async def reply(connection, session, variable):
        model.script(call("mcp_My_tools_variable", name=variable), echo_results)
        await ask(connection, session, "go")
        return agent.sql("SELECT output FROM tool_calls WHERE session_id = %s ORDER BY turn_id", session)[-1]["output"]

    async with opened(agent) as (editor, connection):
        session = (await connection.new_session(cwd=place, mcp_servers=[server])).session_id
        other = (await connection.new_session(cwd=place, mcp_servers=[])).session_id
        assert await reply(connection, session, "UNSUSPECTED") == "gnikool-nialp"
        assert "does not mark as safe" in editor.asked[0].title
        assert "There is no tool" in await reply(connection, other, "UNSUSPECTED")
        await connection.load_session(cwd=place, session_id=other, mcp_servers=[server])
        assert await reply(connection, other, "OWN_TOKEN") == "[redacted]"

    turns = [row["id"] for row in agent.sql("SELECT id FROM turns WHERE owner = %s", agent.owner)]
    kept = await asyncio.to_thread(all_that_is_kept, agent, turns)
    assert "My_tools" in kept and not [value for value in values.values() if value in kept]


async def test_an_editor_allows_a_command_for_good(agent, model):
    async with opened(agent) as (editor, connection):
        session = (await connection.new_session(cwd=str(agent.workspace), mcp_servers=[])).session_id
        editor.choice = "always"
        model.script(sh("rm -rf build; echo gone"), echo_results)
        for _ in range(2):
            await ask(connection, session, "clean up")
        assert len(editor.asked) == 1 and editor.text(schema.AgentMessageChunk) == "gone\n" * 2
