"""Links to the Temporal UI, and opening a link."""

import os
import sys

from perdure.core.home import Home
from perdure.core.temporal_pages import page_of


def ui_link(home: Home, subject: str = "", base: str | None = None, namespace: str = "default") -> str | None:
    """`base` is an external server's UI."""
    base = base or home.service("temporal").get("ui")
    if not base:
        return None
    return base.rstrip("/") + page_of(subject, namespace, home.queue())


def open_in_browser(link: str) -> None:
    """Only where somebody sits at a screen."""
    import webbrowser

    has_screen = sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if sys.stdout.isatty() and has_screen:
        webbrowser.open(link)
