"""Tells which commands and paths need approval. It guards against mistakes; it cannot stop a determined evasion."""

from perdure.tools.risk.commands import read_command
from perdure.tools.risk.paths import allowlisted, is_secret_path
from perdure.tools.risk.python_code import read_python, written_by_python

__all__ = ["allowlisted", "is_secret_path", "read_command", "read_python", "written_by_python"]
