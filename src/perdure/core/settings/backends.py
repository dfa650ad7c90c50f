"""[backends.NAME]: where commands run."""

from typing import Literal

from perdure.core.settings.section import Section


class LocalBackend(Section):
    kind: Literal["local"] = "local"


BackendSettings = LocalBackend
