"""The table of backends, each imported on first use."""

import asyncio
from typing import NamedTuple

from perdure.backends.confined import ConfinedSandbox
from perdure.backends.sandbox import Sandbox, SandboxSpec
from perdure.core.errors import require_extra


class Kind(NamedTuple):
    sandbox: str
    host_bound: bool  # whether only the session's own host can reach the sandbox
    paid: bool = False  # whether it costs money while it is awake


KINDS = {
    "local": Kind("perdure.backends.local.LocalSandbox", host_bound=True),
    "docker": Kind("perdure.backends.docker.DockerSandbox", host_bound=True),
    "singularity": Kind("perdure.backends.singularity.SingularitySandbox", host_bound=True),
    "apptainer": Kind("perdure.backends.singularity.SingularitySandbox", host_bound=True),
    "ssh": Kind("perdure.backends.ssh.SshSandbox", host_bound=False),
    "modal": Kind("perdure.backends.modal.ModalSandbox", host_bound=False, paid=True),
    "daytona": Kind("perdure.backends.daytona.DaytonaSandbox", host_bound=False, paid=True),
    "vercel": Kind("perdure.backends.vercel.VercelSandbox", host_bound=False, paid=True),
}


_LOADED: dict[str, type[Sandbox]] = {}


def _class_of(kind: str) -> type[Sandbox]:
    if kind not in _LOADED:
        module, _, name = KINDS[kind].sandbox.rpartition(".")
        _LOADED[kind] = getattr(require_extra(module, kind), name)
    return _LOADED[kind]


async def load(kind: str) -> None:
    """Import a backend in a thread. An SDK can take seconds, in which the worker would miss its heartbeats."""
    if kind not in _LOADED:
        await asyncio.to_thread(_class_of, kind)


def sandbox_for(spec: SandboxSpec) -> Sandbox:
    if spec.settings.kind == "local" and spec.settings.confine:
        return ConfinedSandbox(spec)
    return _class_of(spec.settings.kind)(spec)
