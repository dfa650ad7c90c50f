"""Everywhere that a secret must not be."""

import asyncio
import json
import os
from contextlib import suppress
from pathlib import Path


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


def sandbox_files(agent):
    """All but the output of commands. The worker may sweep another test's sandbox away meanwhile."""
    kept = []
    for folder, _, names in os.walk(agent.home.path / "sandboxes"):
        for path in (Path(folder, name) for name in names if name != "output"):
            with suppress(FileNotFoundError):
                kept.append(path.read_text("latin-1") if path.is_file() else "")
    assert any(kept)
    return "\n".join(kept)
