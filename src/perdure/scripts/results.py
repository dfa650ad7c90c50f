"""Puts the outcomes of a script's sub-agents and tool calls into its journal."""

import json

from perdure.core.errors import LimitError
from perdure.core.markers import NO_OUTPUT
from perdure.scripts.functions import Agent, ToolUse
from perdure.scripts.values import to_json
from perdure.store import script_calls
from perdure.store.database import Transaction
from perdure.store.script_calls import EndedAgent, EndedTool, Outcome


async def collect(tx: Transaction, script: str) -> None:
    for agent in await script_calls.ended_agents(tx, script):
        await script_calls.settle(tx, script, agent.number, _of_agent(agent))
    for tool in await script_calls.ended_tools(tx, script):
        await script_calls.settle(tx, script, tool.number, _of_tool(tool))


def failure(message: str) -> Outcome:
    return Outcome(json.dumps(message[-20_000:], ensure_ascii=False), "RuntimeError", failed=True)


def success(value: object, failed: bool = False) -> Outcome:
    try:
        return Outcome(to_json(value), failed=failed)
    except LimitError as error:
        return failure(f"The result is too large for a script. {error}")


def _of_agent(agent: EndedAgent) -> Outcome:
    if agent.reply is None:
        return failure(f"The sub-agent gave no answer: {agent.error or 'it was stopped.'}")
    if Agent.model_validate_json(agent.arguments).answer_schema:
        return success(json.loads(agent.reply))
    return success(agent.reply)


def _of_tool(tool: EndedTool) -> Outcome:
    """A command's exit code raises only if the script asks for that, as with Python's subprocess."""
    use = ToolUse.model_validate_json(tool.arguments)
    has_exited = tool.exit_code is not None
    if not tool.ok and (use.check or not has_exited):
        return failure(f"{use.name}: {tool.output.removeprefix('Error: ')}")
    if has_exited and tool.output == NO_OUTPUT:
        return success("")
    return success(tool.output, failed=not tool.ok)
