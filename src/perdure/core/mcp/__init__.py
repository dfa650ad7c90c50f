"""What the command line and the worker both know of MCP servers."""
