"""completion."""

from typing import Literal

from perdure.cli.main import build_app
from perdure.cli.output import Json, print_json


def completion(shell: Literal["bash", "zsh", "fish"], *, json: Json = False) -> None:
    """Print a completion script. Save it where your shell looks for them."""
    (print_json if json else print)(build_app().generate_completion(prog_name="perdure", shell=shell))
