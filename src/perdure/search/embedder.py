"""The worker's end of its embedder process, which starts when it is asked and ends when it is idle."""

import asyncio
import pickle
import sys
from contextlib import suppress
from typing import Any

from perdure.core import settings as config
from perdure.core.errors import UnavailableError, UsageError
from perdure.core.secrets import shareable_environment
from perdure.core.settings.embeddings import EmbeddingSettings
from perdure.infra.embedder.protocol import LENGTH_BYTES, Failed, Request, framed
from perdure.runtime.process import Runtime

_ANSWER_SECONDS = 60  # with the model's loading, on a busy machine
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}


def settings_of(runtime: Runtime) -> EmbeddingSettings:
    """A mistake in config.toml is reported elsewhere. Until it is mended, words alone are matched."""
    try:
        return config.load(runtime.home).embeddings
    except UsageError:
        return EmbeddingSettings(enabled=False)


class Embedder:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._process: asyncio.subprocess.Process | None = None
        self._turns = asyncio.Lock()
        self._retirement: asyncio.TimerHandle | None = None

    async def ask(self, request: Request) -> Any:
        """A caller that is cancelled leaves its exchange to finish, so that the model need not load again."""
        await self._turns.acquire()
        exchange = asyncio.create_task(self._exchange(request))
        exchange.add_done_callback(lambda _: self._turns.release())
        answer = await asyncio.shield(exchange)
        if isinstance(answer, Failed):
            raise UnavailableError(answer.reason)
        return answer

    async def _exchange(self, request: Request) -> Any:
        if self._retirement:
            self._retirement.cancel()
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                process = await self._running()
                assert process.stdin and process.stdout
                process.stdin.write(framed(request))
                length = int.from_bytes(await process.stdout.readexactly(LENGTH_BYTES))
                answer = pickle.loads(await process.stdout.readexactly(length))
        except (OSError, EOFError) as error:
            self._end()
            if isinstance(error, TimeoutError):
                return Failed(f"The embedder did not answer within {_ANSWER_SECONDS} s.")
            return Failed("The embedder's process ended. See `perdure logs worker`.")
        idle_seconds = settings_of(self._runtime).idle_seconds
        self._retirement = asyncio.get_running_loop().call_later(idle_seconds, self._end)
        return answer

    async def _running(self) -> asyncio.subprocess.Process:
        if not self._process or self._process.returncode is not None:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "perdure.infra.embedder"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env=shareable_environment() | _ONE_THREAD,
                start_new_session=True,
            )
        return self._process

    def _end(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
        self._process = None

    async def aclose(self) -> None:
        process = self._process
        self._end()
        if process:
            await process.wait()
