"""The MCP client. A server's tool is called mcp_SERVER_TOOL, in the toolset mcp:SERVER.

The SDK takes a second to import, so these modules import it on use.
"""

from perdure.tools.mcp.prompts import mcp_prompts
from perdure.tools.mcp.resources import mcp_resources
from perdure.tools.mcp.tools import SOURCE

__all__ = ["SOURCE", "mcp_prompts", "mcp_resources"]
