"""Binds a function to an activity's name, with heartbeats and the rule for what is retried."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from perdure.core.errors import NotFoundError, PerdureError, SupersededError
from perdure.core.requests import Activity, Request, Result
from perdure.runtime.process import Runtime

log = logging.getLogger(__name__)
HEARTBEAT_SECONDS = 1


@dataclass(frozen=True)
class Adapter:
    declared: Activity[Any, Any]
    function: Callable[[Runtime, Any], Awaitable[Any]]

    def bind(self, runtime: Runtime) -> Callable[..., Any]:
        async def run(request: Any) -> Any:
            beating = None if activity.info().is_local else asyncio.create_task(_beat())
            try:
                return await self.function(runtime, request)
            except PerdureError as error:
                raise ApplicationError(
                    runtime.secrets.redact(str(error))[:500],
                    type=error.code,
                    non_retryable=isinstance(error, SupersededError | NotFoundError),
                    category=ApplicationErrorCategory.BENIGN,
                ) from None
            except Exception as error:
                # Its message may quote the transcript, which stays out of the history.
                log.exception("The activity %s failed", self.declared.name)
                raise ApplicationError("See the worker's log.", type=type(error).__name__) from None
            finally:
                if beating:
                    beating.cancel()

        run.__annotations__ = {"request": self.declared.request, "return": self.declared.result}
        return activity.defn(name=self.declared.name)(run)


def adapter(
    declared: Activity[Request, Result],
) -> Callable[[Callable[[Runtime, Request], Awaitable[Result]]], Adapter]:
    return lambda function: Adapter(declared, function)


async def _beat() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat()
