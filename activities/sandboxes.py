"""The activities that look after commands and sandboxes."""

from temporalio import activity

from perdure.agent import background, lifecycle
from perdure.runtime.process import Runtime
from perdure.sandboxes import stopping


class SandboxActivities:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @activity.defn
    async def locate_command(self, command: str) -> str:
        return await background.host_of(self._runtime, command)

    @activity.defn
    async def check_command(self, command: str) -> bool:
        return await background.check(self._runtime, command)

    @activity.defn
    async def locate_turn(self, turn: str) -> str:
        return await lifecycle.host_of(self._runtime, turn)

    @activity.defn
    async def halt_commands(self, turn: str) -> int:
        return await lifecycle.halt_commands(self._runtime, turn)

    @activity.defn
    async def locate_sandbox(self, sandbox: str) -> str:
        return await stopping.host_of(self._runtime, sandbox)

    @activity.defn
    async def stop_sandbox(self, sandbox: str) -> bool:
        return await stopping.fulfil_request(self._runtime, sandbox)

    @activity.defn
    async def keep_sandboxes_awake(self, subject: str) -> int:
        return await stopping.keep_awake(self._runtime)
