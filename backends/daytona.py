"""Daytona sandboxes. A stopped one keeps its disk."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache

from daytona import AsyncDaytona, DaytonaConfig, v2

from perdure.backends.cloud import INPUT_PIECE_BYTES, STATE, decoded, refusal, text_only, too_slow
from perdure.backends.sandbox import Completed, Sandbox, SandboxError, SandboxHandle, SandboxUnavailableError

_CHANGE_SECONDS = 300


@cache
def _client(key: str, project: str | None) -> AsyncDaytona:
    # Without its stream of events the SDK polls, and holds no connection between uses.
    events = v2.SandboxEventsConfig(enabled=False)
    return AsyncDaytona(DaytonaConfig(api_key=key, project_id=project, otel_enabled=False, events=events))


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except v2.SandboxTerminalStateError as error:
        raise SandboxError(
            f"The Daytona sandbox failed: {error}. `perdure sandboxes rm` makes way for a new one."
        ) from error
    except v2.DaytonaError as error:
        raise refusal("Daytona", error.status_code, error) from error


class DaytonaSandbox(Sandbox):
    _box: v2.AsyncSandbox

    @property
    def _daytona(self) -> AsyncDaytona:
        return _client(self.spec.key("DAYTONA_API_KEY"), self.spec.secrets.get("DAYTONA_PROJECT_ID"))

    @property
    def _labels(self) -> dict[str, str]:
        return {"perdure-sandbox": self.spec.name}

    async def start(self) -> SandboxHandle:
        with _errors():
            box = await self._find() or await self._create()
            self._box = box
            if box.state in ("stopping", "pausing"):
                await box.wait(until=["stopped", "paused"], timeout=_CHANGE_SECONDS)
            if box.state == "stopped":
                await box.start(timeout=_CHANGE_SECONDS)
            elif box.state == "paused":
                await box.resume(timeout=_CHANGE_SECONDS)
            elif box.state != "started":
                await box.wait(timeout=_CHANGE_SECONDS)
        handle = await self.settle(self.spec.settings.workspace, STATE)
        return replace(handle, saved=box.id)

    async def run(self, argv: list[str], stdin: bytes = b"", timeout: float = 60) -> Completed:
        with _errors():
            try:
                async with asyncio.timeout(timeout):
                    return await self._run(argv, stdin)
            except TimeoutError:
                raise too_slow(timeout) from None
            except v2.NotFoundError as error:
                raise SandboxUnavailableError("The Daytona sandbox is gone.") from error

    async def keep_awake(self) -> None:
        with _errors():
            if (box := await self._find()) and box.state == "started":
                await box.update_lifecycle_policy(timeout_seconds=self.spec.settings.unattended_minutes * 60)

    async def hibernate(self) -> None:
        with _errors():
            if (box := await self._find()) and box.state not in ("stopped", "paused", "error"):
                await box.stop(timeout=_CHANGE_SECONDS)

    async def destroy(self) -> None:
        with _errors():
            if box := await self._find():
                await box.delete(timeout=_CHANGE_SECONDS)

    async def _run(self, argv: list[str], stdin: bytes) -> Completed:
        # No execution timeout: Daytona would apply it to what the command has detached, too.
        process = await self._box.process.start(argv=text_only(argv), stdin="open" if stdin else "closed")
        if stdin:
            with suppress(v2.StdinClosedError, v2.ProcessTerminalError):  # it ended without reading it all
                for start in range(0, len(stdin), INPUT_PIECE_BYTES):
                    await process.write_stdin(stdin[start : start + INPUT_PIECE_BYTES])
                await process.close_stdin()
        ended = await process.wait()
        pages = [await process.logs()]
        while not pages[-1].eof:
            pages.append(await process.logs(cursor=pages[-1].next_cursor))
        if any(page.truncated_head for page in pages):
            raise SandboxError("Daytona kept only the end of the output. Work on a smaller part.")
        frames = [frame for page in pages for frame in page.items]
        stdout = "".join(frame.data for frame in frames if frame.channel == "stdout")
        stderr = "".join(frame.data for frame in frames if frame.channel == "stderr")
        return decoded(ended.exit_code, stdout, stderr)

    async def _find(self) -> v2.AsyncSandbox | None:
        """Find the sandbox by its id or, since a crash may have lost that, by its label. Search lags a little."""
        if self.spec.saved and (box := await self._get(self.spec.saved)):
            return box
        labelled = await self._daytona.v2.search(labels=self._labels)
        for listed in labelled.items:
            if box := await self._get(listed.id):
                return box
        return None

    async def _get(self, sandbox_id: str) -> v2.AsyncSandbox | None:
        with suppress(v2.NotFoundError):
            box = await self._daytona.v2.get(sandbox_id)
            if box.state not in ("destroying", "destroyed"):
                return box
        return None

    async def _create(self) -> v2.AsyncSandbox:
        return await self._daytona.v2.create(
            self.spec.settings.image or None,
            name=self._name,
            labels=self._labels,
            idempotency_key=f"{self._name}-after-{self.spec.saved}",  # sub-agents that start together make one
            persistent=True,
            # All stated, since the project's own defaults might delete it, or stop it under a quiet command.
            lifecycle_policy={
                "timeout_seconds": self.spec.settings.unattended_minutes * 60,
                "on_timeout": "stop",
                "idle_expiry_seconds": v2.DISABLED,
            },
        )
