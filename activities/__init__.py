"""Thin adapters from a workflow's request to the code that does the work."""
