"""Finds the workflows that somebody has cancelled or terminated in Temporal, and stops their work in the rows."""

import json
from datetime import UTC, datetime, timedelta

from perdure.agent.interruptions import stop_work
from perdure.core.workflow_names import TURN, subject_of
from perdure.runtime.process import Runtime
from perdure.workers.temporal import RPC_TIMEOUT, Temporal

# Temporal's list lags behind, and its clock may differ.
_OVERLAP = timedelta(minutes=1)


class Interruptions:
    def __init__(self, runtime: Runtime, temporal: Temporal) -> None:
        self._runtime = runtime
        self._temporal = temporal
        self._since = datetime.fromtimestamp(0, UTC)  # no worker may have been running when it happened
        self._handled: set[str] = set()

    async def look(self) -> None:
        """A turn that is cancelled sees to that itself."""
        began = datetime.now(UTC)
        query = (
            f"TaskQueue = {json.dumps(self._temporal.queue)} AND CloseTime > '{self._since.isoformat()}' "
            f"AND ExecutionStatus IN ('Terminated', 'Canceled') "
            f"AND (ExecutionStatus = 'Terminated' OR WorkflowType != '{TURN}')"
        )
        listed = set()
        async for run in self._temporal.client.list_workflows(query, rpc_timeout=RPC_TIMEOUT):
            listed.add(run.run_id)
            if run.run_id not in self._handled:
                subject = subject_of(run.workflow_type, run.id)
                await stop_work(self._runtime, run.workflow_type, subject, run.close_time or began)
        self._handled = listed
        self._since = began - _OVERLAP
