"""Links to the Temporal UI, and opening a link."""

import os
import sys

from perdure.cli.raw_settings import raw_setting
from perdure.core.home import Home
from perdure.core.secrets import Secrets
from perdure.core.temporal_pages import page_of


def ui_link(home: Home, subject: str = "", base: str | None = None) -> str | None:
    """None if Temporal is a server of the user's own, and neither `base` nor the settings name its UI."""
    base = base or raw_setting(home, "temporal", "ui")
    namespace = raw_setting(home, "temporal", "namespace") or "default"
    if base:
        namespace = Secrets(home).get("PERDURE_TEMPORAL_NAMESPACE") or namespace
    else:
        base = home.service("temporal").get("ui")
    if not base:
        return None
    return base.rstrip("/") + page_of(subject, namespace, home.queue())


def open_in_browser(link: str) -> None:
    """Only where somebody sits at a screen."""
    import webbrowser

    has_screen = sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if sys.stdout.isatty() and has_screen:
        webbrowser.open(link)
