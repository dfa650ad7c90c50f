"""[mcp.NAME]: servers whose tools the model may use."""

from perdure.core.settings.section import Section


class McpServer(Section):
    pass
