"""Workflows that users and models write: Python scripts that run in a sandboxed interpreter."""
