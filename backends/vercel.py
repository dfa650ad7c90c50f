"""Vercel Sandbox. A persistent sandbox takes a snapshot when it stops, and resumes from it."""

import asyncio
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import cache

import httpx2
from vercel import sandbox as sdk

from perdure.backends.cloud import STATE, decoded, refusal, text_only, too_slow
from perdure.backends.sandbox import Completed, Sandbox, SandboxHandle, SandboxUnavailableError

os.environ["VERCEL_SANDBOX_TELEMETRY_DISABLED"] = "1"
_KEYS = ("VERCEL_TOKEN", "VERCEL_TEAM_ID", "VERCEL_PROJECT_ID")
_SMALLEST_EXTENSION = timedelta(seconds=20)


@cache
def _client(credentials: sdk.SandboxCredentials, address: str | None) -> sdk.SandboxClient:
    async def find() -> sdk.SandboxCredentials:
        return credentials

    return sdk.SandboxClient.create(options=sdk.SandboxServiceOptions(base_url=address, credentials_factory=find))


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except sdk.SandboxApiError as error:
        if error.code in ("sandbox_stopping", "sandbox_snapshotting"):  # these pass, whatever their status
            raise refusal("Vercel", None, error) from error
        raise refusal("Vercel", error.status_code, error) from error
    except (sdk.SandboxError, httpx2.TransportError) as error:
        raise refusal("Vercel", None, error) from error


class VercelSandbox(Sandbox):
    _session: sdk.SandboxRuntimeSession

    @property
    def _vercel(self) -> sdk.SandboxClient:
        credentials = sdk.SandboxCredentials(*map(self.spec.key, _KEYS))
        return _client(credentials, self.spec.secrets.get("PERDURE_VERCEL_URL"))

    async def start(self) -> SandboxHandle:
        settings = self.spec.settings
        with _errors():
            box, _ = await self._vercel.get_or_create_sandbox(
                name=self._name,
                image=settings.image or None,
                persistent=True,
                resources=sdk.SandboxResources(vcpus=settings.cpus),
                execution_time_limit=timedelta(minutes=settings.unattended_minutes),
                # It expires by itself a day after Perdure would have removed it.
                snapshot_expiration=timedelta(days=min(math.ceil(settings.keep_days + 1), 3650)),
                snapshot_retention=sdk.SnapshotRetention(count=1),
            )
            # Unlike the sandbox's own handle, a session never resumes unnoticed from an older snapshot.
            self._session = box.current_session or await box.session()
        handle = await self.settle(settings.workspace, STATE)
        return replace(handle, instance=self._session.id, disk=handle.instance)

    async def run(self, argv: list[str], stdin: bytes = b"", timeout: float = 60) -> Completed:
        program, *arguments = text_only(argv)
        with _errors():
            try:
                async with asyncio.timeout(timeout):
                    done = await self._session.run_process(program, arguments, input=stdin or None, capture_output=True)
            except TimeoutError:
                raise too_slow(timeout) from None
            except sdk.SandboxApiError as error:
                if error.status_code == 404:
                    raise SandboxUnavailableError("The Vercel sandbox is gone.") from error
                raise
        return decoded(done.returncode, done.stdout or "", done.stderr or "")

    async def keep_awake(self) -> None:
        with _errors():
            box = await self._find()
            session = box.current_session if box else None
            if not (session and session.status == "running" and session.started_at and session.execution_time_limit):
                return
            left = session.execution_time_limit - timedelta(seconds=time.time() - session.started_at / 1000)
            short = timedelta(minutes=self.spec.settings.unattended_minutes) - left
            if short > _SMALLEST_EXTENSION:
                try:
                    await session.extend_execution_time_limit(timedelta(seconds=int(short.total_seconds())))
                except sdk.SandboxApiError as error:
                    if error.status_code != 400:  # it has all the time that the plan allows
                        raise

    async def hibernate(self) -> None:
        with _errors():
            if (box := await self._find()) and box.status in ("pending", "running"):
                await box.stop()

    async def destroy(self) -> None:
        with _errors():
            if box := await self._find():
                await box.destroy(delete_orphan_snapshots=True)

    async def _find(self) -> sdk.Sandbox | None:
        try:
            return await self._vercel.get_sandbox(name=self._name)
        except sdk.SandboxApiError as error:
            if error.status_code != 404:
                raise
            return None
