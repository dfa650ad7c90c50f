"""Finds Chromium, and starts it so that it reaches the network only through the proxy and only for a page."""

import json
import os
import shutil
import sys
from contextlib import suppress

from playwright.async_api import BrowserContext, Error, Playwright

from perdure.core.home import read_json, write_private
from perdure.core.settings.tools import BrowserSettings
from perdure.tools.browser.files import BrowserFiles
from perdure.tools.browser.messages import START_SECONDS
from perdure.tools.browser.proxy import NOWHERE
from perdure.tools.tool import ToolError

_PROGRAMS = ("chromium", "chromium-browser")
_GUARDED = (
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)
# Playwright's own switches stop most of Chromium's services. These have no switch but their address.
_QUIET = (
    f"--autofill-server-url=https://{NOWHERE}/",
    f"--component-updater=url-source=https://{NOWHERE}/",
    f"--gaia-url=https://{NOWHERE}/",
    f"--gcm-checkin-url=https://{NOWHERE}/",
    f"--gcm-registration-url=https://{NOWHERE}/",
    f"--gcm-mcs-endpoint=https://{NOWHERE}/",
    "--disable-domain-reliability",
    "--no-pings",
)
_PREFERENCES = {
    "alternate_error_pages": {"enabled": False},
    "autofill": {"profile_enabled": False, "credit_card_enabled": False},
    "browser": {"enable_spellchecking": False},
    "credentials_enable_service": False,
    "net": {"network_prediction_options": 2},
    "plugins": {"always_open_pdf_externally": True},
    "profile": {"exit_type": "Normal", "password_manager_leak_detection": False},
    "safebrowsing": {"enabled": False},
    "search": {"suggest_enabled": False},
    "spellcheck": {"dictionaries": [], "dictionary": ""},
    "translate": {"enabled": False},
    "webrtc": {"ip_handling_policy": "disable_non_proxied_udp"},
}


def find_program(playwright: Playwright, files: BrowserFiles, named: str) -> str:
    if named:
        if found := shutil.which(named) or shutil.which(files.home.locate(named)):
            return str(found)
        raise ToolError(f"tools.browser.program names {named}, which is not a program on this machine.")
    for candidate in (*_PROGRAMS, playwright.chromium.executable_path):
        if program := shutil.which(candidate):
            return program
    raise ToolError(
        "The browser needs Chromium, which is not installed. Install the system's package, as with "
        f"`sudo apt install chromium`, or run: {sys.executable} -m playwright install chromium"
    )


async def launch(
    playwright: Playwright, files: BrowserFiles, settings: BrowserSettings, proxy_port: int
) -> BrowserContext:
    program = find_program(playwright, files, settings.program)
    _prepare(files)
    try:
        context = await playwright.chromium.launch_persistent_context(
            files.profile,
            executable_path=program,
            args=[
                f"--proxy-server=socks5://127.0.0.1:{proxy_port}",
                f"--disk-cache-dir={files.scratch / 'cache'}",
                *_GUARDED,
                *_QUIET,
            ],
            # With the user's own HOME it would offer sites the client certificates that are kept there.
            env={**os.environ, "HOME": str(files.scratch)},
            chromium_sandbox=settings.sandbox and os.geteuid() != 0,
            downloads_path=files.downloads,
            viewport={"width": 1280, "height": 800},
            timeout=START_SECONDS * 1000,
        )
    except Error as error:
        raise ToolError(_why_not_started(program, error)) from None
    for cookie in read_json(files.cookies).get("cookies", []):
        with suppress(Error):
            await context.add_cookies([cookie])
    return context


async def save_cookies(context: BrowserContext, files: BrowserFiles) -> None:
    """Chromium drops a cookie with no date when it ends, and writes the others only every 30 s."""
    saved = {"cookies": await context.cookies()}
    if saved != read_json(files.cookies):
        write_private(files.cookies, json.dumps(saved))


def _prepare(files: BrowserFiles) -> None:
    files.kill_chromium()
    shutil.rmtree(files.scratch, ignore_errors=True)
    files.downloads.mkdir(mode=0o700, parents=True)
    files.home.folder("browser")
    (files.profile / "Default").mkdir(parents=True, exist_ok=True)
    for lock in files.profile.glob("Singleton*"):  # one that came in a backup names another machine
        lock.unlink()
    write_private(files.profile / "Default/Preferences", json.dumps(_PREFERENCES))


def _why_not_started(program: str, error: Error) -> str:
    if "sandboxing failed" in error.message or "No usable sandbox" in error.message:
        return (
            "Chromium's sandbox does not work on this machine. The user can permit user namespaces, "
            "install the package chromium-sandbox, or set tools.browser.sandbox to false."
        )
    complaints = [line.partition("[err]")[2].strip() for line in error.message.splitlines() if "[err]" in line]
    cause = complaints[-1] if complaints else error.message.partition("\n")[0]
    return f"{program} did not start: {cause}"
