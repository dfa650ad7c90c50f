"""What every activity gets: heartbeats, and errors that are fit for a history and say whether to retry."""

import asyncio
import logging
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from perdure.core.errors import NotFoundError, PerdureError, SupersededError
from perdure.core.secrets import Secrets

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 1


class ActivityRules(Interceptor):
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self._secrets)


class _Inbound(ActivityInboundInterceptor):
    def __init__(self, inner: ActivityInboundInterceptor, secrets: Secrets) -> None:
        super().__init__(inner)
        self._secrets = secrets

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        if activity.info().is_local:
            return await self._execute(input)
        heartbeats = asyncio.create_task(_send_heartbeats())
        try:
            return await self._execute(input)
        finally:
            heartbeats.cancel()

    async def _execute(self, call: ExecuteActivityInput) -> Any:
        try:
            return await self.next.execute_activity(call)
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


async def _send_heartbeats() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat()
