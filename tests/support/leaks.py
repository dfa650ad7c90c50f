"""Everywhere that a secret must not be."""

import asyncio
import json


def all_that_is_kept(agent, turn_ids):
    """The database, the turns' histories, the logs and the model's requests, as one text."""

    async def histories():
        temporal = await agent.stack.temporal()
        found = [await temporal.get_workflow_handle(f"turn-{each}").fetch_history() for each in turn_ids]
        return [event.SerializeToString().decode("latin-1") for history in found for event in history.events]

    tables = agent.sql("SELECT DISTINCT table_name FROM information_schema.columns WHERE column_name = 'owner'")
    rows = [agent.sql(f"SELECT t::text FROM {each['table_name']} t WHERE owner = %s", agent.owner) for each in tables]
    logs = [path.read_text(errors="replace") for path in agent.home.logs.glob("*.log")]
    return "\n".join([json.dumps(rows), *asyncio.run(histories()), *logs, repr(agent.model.requests)])
