"""Workflows and their events. `workflow` is an id or a name."""

import math
import os
import time
import uuid
from typing import Unpack

from perdure.client.connection import segment
from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.core.secrets import shareable_environment
from perdure.schemas.submission import Risky
from perdure.schemas.workflows import Signal, Workflow, WorkflowDetail, WorkflowOptions

_LONGEST_POLL_SECONDS = 30


class Workflows(Resource[Mode]):
    @operation
    async def start(self, script: str = "", inputs: object = None, **options: Unpack[WorkflowOptions]) -> Workflow:
        """Returns once the script is checked and stored."""
        options["key"] = options.get("key") or uuid.uuid4().hex
        if not self._connection.is_remote:
            self._connection.hand_over_keys()
            options.setdefault("directory", os.getcwd())
            options.setdefault("environment", shareable_environment())
        body = {"script": script, "inputs": inputs, **options}
        return await self._send(Workflow, "POST", "/v1/workflows", body, repeatable=True)

    @operation
    async def get(self, workflow: str, *, calls: int = 20) -> WorkflowDetail:
        return await self._get(WorkflowDetail, _path(workflow), calls=calls)

    @operation
    async def wait(self, workflow: str, timeout: float | None = None) -> Workflow:
        """The workflow once it has ended, or as it stands after `timeout` seconds."""
        return await self._wait(workflow, math.inf if timeout is None else timeout)

    @operation
    async def stop(self, workflow: str, timeout: float = 30) -> Workflow:
        stopped = await self._send(Workflow, "POST", f"{_path(workflow)}/stop", repeatable=True)
        return await self._wait(stopped.workflow, timeout)

    @operation
    async def retry(
        self,
        workflow: str,
        script: str = "",
        inputs: object = None,
        *,
        risky: Risky | None = None,
        budget: float | None = None,
    ) -> Workflow:
        """Run one that has ended again. A call that has not changed gets its earlier result."""
        if not self._connection.is_remote:
            self._connection.hand_over_keys()
        body = {"script": script, "inputs": inputs, "risky": risky, "budget": budget, "key": uuid.uuid4().hex}
        return await self._send(Workflow, "POST", f"{_path(workflow)}/retry", body, repeatable=True)

    @operation
    async def signal(
        self, name: str, value: object = None, *, workflow: str | None = None, key: str | None = None
    ) -> Signal:
        """Hand an event to whatever waits for it, now or later. One with the same `key` counts once."""
        body = {"name": name, "value": value, "workflow": workflow, "key": key or uuid.uuid4().hex}
        return await self._send(Signal, "POST", "/v1/signals", body, repeatable=True)

    async def _wait(self, workflow: str, seconds: float) -> Workflow:
        deadline = time.monotonic() + seconds
        while True:
            left = max(0, min(_LONGEST_POLL_SECONDS, deadline - time.monotonic()))
            found = await self._get(Workflow, _path(workflow), wait=left, calls=0)
            if found.ended or time.monotonic() >= deadline:
                return found
            workflow = found.workflow

    @operation
    async def list(self, *, limit: int = 100) -> list[Workflow]:
        """Those that have not ended first, and then the latest."""
        return await self._get(list[Workflow], "/v1/workflows", limit=limit)


def _path(workflow: str) -> str:
    return f"/v1/workflows/{segment(workflow)}"
