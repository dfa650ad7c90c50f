"""[gateway]: the chat platforms."""

from perdure.core.settings.section import Section


class GatewaySettings(Section):
    pass
