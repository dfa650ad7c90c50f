"""The table of backends, each imported on first use."""

import importlib
from typing import NamedTuple

from perdure.backends.sandbox import Sandbox, SandboxSpec


class Kind(NamedTuple):
    sandbox: str
    host_bound: bool  # whether only the session's own host can reach the sandbox


KINDS = {
    "local": Kind("perdure.backends.local.LocalSandbox", host_bound=True),
}


def sandbox_for(spec: SandboxSpec) -> Sandbox:
    module, _, name = KINDS[spec.settings.kind].sandbox.rpartition(".")
    sandbox: Sandbox = getattr(importlib.import_module(module), name)(spec)
    return sandbox
