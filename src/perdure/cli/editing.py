"""Letting the user change a text in their editor."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from perdure.cli.output import interactive
from perdure.core.errors import UsageError
from perdure.core.text import read_text


def edited(text: str, name: str, otherwise: str) -> str:
    """`otherwise` says how to give the text without a terminal."""
    if not interactive():
        raise UsageError(f"There is no terminal for an editor. {otherwise}")
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_text(text, encoding="utf-8")
        if subprocess.run([*shlex.split(editor), path]).returncode:
            raise UsageError(f"{editor} failed, so nothing was changed.")
        return read_text(path)
