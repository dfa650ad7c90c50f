"""What the reconciler asks of Temporal for the rows of a real turn."""

import asyncio
from datetime import timedelta

from perdure.infra import stack
from perdure.runtime.process import Runtime
from perdure.store.database import Database
from perdure.workers import wanted
from tests.support.model import say, sh
from tests.support.stack import until


def called_for(agent, session, with_waiting=False):
    async def look():
        db = Database(stack.database_url(agent.home))
        await db.open()
        try:
            return await wanted.unfinished(Runtime(agent.home, db), with_waiting)
        finally:
            await db.close()

    return [child.workflow for child in asyncio.run(look()) if child.session == session]


def test_an_idle_or_waiting_session_calls_for_nothing_until_the_audit(agent, model):
    model.script(sh("until [ -e go ]; do sleep 0.1; done"), sh("rm -rf build"), say("done"))
    turn = agent.submit()
    until(lambda: model.requests)  # a turn calls for nothing before it is admitted
    assert called_for(agent, turn.session) == ["conversation"]

    (agent.workspace / "go").touch()
    approval = agent.approval()
    assert called_for(agent, turn.session) == []
    assert called_for(agent, turn.session, with_waiting=True) == ["conversation"]

    agent.client.approve(approval["id"])
    assert agent.wait(turn).reply == "done"
    assert called_for(agent, turn.session, with_waiting=True) == []


def test_a_decision_reaches_a_waiting_turn_whose_workflows_were_lost(agent, model, erase_temporal):
    model.script(sh("rm -rf build"), say("done"))
    turn = agent.submit()
    approval = agent.approval()
    erase_temporal()

    agent.sql("UPDATE approvals SET state = 'approved' WHERE id = %s", approval["id"])  # and no notification
    assert agent.wait(turn).reply == "done"


def test_pruning_is_an_hourly_schedule(agent):
    old = "INSERT INTO keyed_requests (owner, key, fingerprint, created_at) VALUES (%s, 'old', '', '2020-01-01')"
    agent.sql(old, agent.owner)
    schedule = agent.stack.trigger("maintenance")
    assert schedule.spec.intervals[0].every == timedelta(hours=1)
    until(lambda: not agent.sql("SELECT 1 FROM keyed_requests WHERE owner = %s", agent.owner))
