"""[server]: the HTTP API."""

from perdure.core.settings.section import Section


class ServerSettings(Section):
    pass
