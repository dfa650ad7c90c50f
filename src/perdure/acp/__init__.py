"""Perdure as an agent for editors, through the Agent Client Protocol."""
