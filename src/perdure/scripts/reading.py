"""Where a workflow stands."""

import json

from perdure.schemas.workflows import Workflow, WorkflowDetail
from perdure.store import events, script_calls, scripts, turns
from perdure.store.database import Query

_MOST_WAITS = 20
_MOST_NOTICES = 20


async def detail(db: Query, workflow: Workflow, calls: int) -> WorkflowDetail:
    script = await scripts.get(db, workflow.turn)
    turn = await turns.get(db, workflow.turn)
    spent = await scripts.spent(db, workflow.workflow)
    return WorkflowDetail.of(
        workflow,
        script=turn.text,
        inputs=json.loads(script.inputs),
        line=script.line,
        cost=spent.cost,
        tokens=spent.tokens,
        counts=await script_calls.counts(db, script.id),
        waits=await script_calls.under_way(db, script.id, _MOST_WAITS),
        calls=await script_calls.latest(db, script.id, calls),
        notices=await events.notices(db, script.id, _MOST_NOTICES),
    )
