"""Letting the user change a text in their editor."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from perdure.cli.output import interactive
from perdure.core.errors import UsageError
from perdure.core.text import read_text


def open_editor(path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    if subprocess.run(f"{editor} {shlex.quote(str(path))}", shell=True).returncode:
        raise UsageError(f"The editor {editor} failed, so nothing was changed. Set EDITOR to another.")


def edited(text: str, name: str, otherwise: str) -> str:
    """`otherwise` says how to give the text without a terminal."""
    if not interactive():
        raise UsageError(f"There is no terminal for an editor. {otherwise}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_text(text, encoding="utf-8")
        open_editor(path)
        return read_text(path)
