"""Scheduled jobs. `job` is an id or a name."""

import uuid
from collections.abc import Mapping
from datetime import datetime
from typing import Unpack

from perdure.client.connection import segment
from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.jobs import Job, JobChange, JobOptions, JobRun
from perdure.schemas.turns import Turn


class Jobs(Resource[Mode]):
    @operation
    async def add(
        self,
        schedule: str,
        prompt: str = "",
        *,
        key: str | None = None,
        environment: Mapping[str, str] | None = None,
        counts_from: datetime | None = None,
        **options: Unpack[JobOptions],
    ) -> Job:
        """`schedule` is a cron line, "every 30m", "in 2h", an ISO time or "on EVENT".

        The same `key` again gives the first job. An interval is due at `counts_from` too, and not only from now on.
        """
        body = {
            "schedule": schedule,
            "prompt": prompt,
            "counts_from": counts_from and counts_from.isoformat(),
            "key": key or uuid.uuid4().hex,
            "environment": environment or {},
        }
        return await self._send(Job, "POST", "/v1/jobs", {**body, **options}, repeatable=True)

    @operation
    async def get(self, job: str) -> Job:
        return await self._get(Job, f"/v1/jobs/{segment(job)}")

    @operation
    async def edit(self, job: str, **changes: Unpack[JobChange]) -> Job:
        return await self._send(Job, "PATCH", f"/v1/jobs/{segment(job)}", changes, repeatable=True)

    @operation
    async def remove(self, job: str) -> Job:
        return await self._send(Job, "DELETE", f"/v1/jobs/{segment(job)}")

    @operation
    async def run(self, job: str) -> Turn:
        """Queue a run now, paused or not."""
        query = {"key": uuid.uuid4().hex}
        return await self._send(Turn, "POST", f"/v1/jobs/{segment(job)}/run", query=query, repeatable=True)

    @operation
    async def runs(self, job: str | None = None, *, limit: int = 20) -> list[JobRun]:
        """The runs and misses of one job or of all, the latest first."""
        if job:
            return await self._get(list[JobRun], f"/v1/jobs/{segment(job)}/runs", limit=limit)
        return await self._get(list[JobRun], "/v1/job-runs", limit=limit)

    @operation
    async def list(self) -> list[Job]:
        return await self._get(list[Job], "/v1/jobs")
