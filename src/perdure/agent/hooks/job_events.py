"""The end of a job's run is an event, for the jobs and scripts that listen for it."""

from perdure.agent.hooks.base import TurnHooks
from perdure.jobs import triggers
from perdure.runtime.process import Runtime
from perdure.store.database import Transaction
from perdure.store.turn_records import TurnProgress, TurnRecord
from perdure.workflows.contract import Child


class JobEvents(TurnHooks):
    async def on_finish(
        self, runtime: Runtime, tx: Transaction, turn: TurnRecord, outcome: TurnProgress
    ) -> list[Child]:
        job = turn.profile.extra.job
        if not job or turn.source == "background" or outcome.status == "cancelled":
            return []
        has_seen_no_change = job.when_changed and outcome.status == "completed" and not outcome.steps
        if not has_seen_no_change:
            await triggers.job_has_ended(runtime, tx, turn, job, outcome)
        return []
