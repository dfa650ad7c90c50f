"""What every activity gets: heartbeats, one execution, and errors that are fit for a history and for retries."""

import asyncio
import logging
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from perdure.core.errors import NotFoundError, PerdureError, SupersededError
from perdure.core.secrets import Secrets
from perdure.workers.executions import Executions
from perdure.workflows.contract import CallRequest, ModelRequest

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 1


class ActivityRules(Interceptor):
    def __init__(self, secrets: Secrets, executions: Executions) -> None:
        self._secrets = secrets
        self._executions = executions

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self._secrets, self._executions)


class _Inbound(ActivityInboundInterceptor):
    def __init__(self, inner: ActivityInboundInterceptor, secrets: Secrets, executions: Executions) -> None:
        super().__init__(inner)
        self._secrets = secrets
        self._executions = executions

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        try:
            if activity.info().is_local:
                return await self.next.execute_activity(input)
            return await self._execute_with_heartbeats(input)
        except PerdureError as error:
            raise ApplicationError(
                self._secrets.redact(str(error))[:500],
                type=error.code,
                non_retryable=isinstance(error, SupersededError | NotFoundError),
                category=ApplicationErrorCategory.BENIGN,
            ) from None
        except Exception as error:
            # Its message may quote the transcript, which stays out of the history.
            log.exception("The activity %s failed", activity.info().activity_type)
            raise ApplicationError("See the worker's log.", type=type(error).__name__) from None

    async def _execute_with_heartbeats(self, call: ExecuteActivityInput) -> Any:
        request = call.args[0]
        ref = request.ref if isinstance(request, ModelRequest | CallRequest) else None
        heartbeats = asyncio.create_task(_send_heartbeats())
        try:
            return await self._executions.join(lambda: self.next.execute_activity(call), ref)
        finally:
            heartbeats.cancel()


async def _send_heartbeats() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat()
