"""Deterministic orchestration. Workflows pass row ids and figures, never message text."""
