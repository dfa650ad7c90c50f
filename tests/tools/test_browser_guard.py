"""A real Chromium behind the real proxy. Every name is resolved here, to this file's own loopback servers."""

import asyncio
import shutil
import signal
import socket
import sys
from contextlib import suppress

import psutil
import pytest

from perdure.core.errors import UsageError
from perdure.core.home import Home
from perdure.core.settings.tools import BrowserSettings
from perdure.infra.service import is_alive
from perdure.tools.browser import client
from perdure.tools.browser.files import BrowserFiles
from perdure.tools.browser.messages import Action, Request, Rights
from perdure.tools.tool import ToolError
from tests.support.shop import Shop, needs_chromium, ref
from tests.support.stack import until

pytestmark = needs_chromium

REACHING = """<img src=//image.test:PORT/><iframe src=//frame.test:PORT/></iframe><img src=//127.0.0.1:PORT/>
<img src=/redirect?http://redirect.test:PORT/><img src=//localhost:PORT/><script>
fetch('//fetch.test:PORT/');
const old = new XMLHttpRequest(); old.open('GET', '//xhr.test:PORT/'); old.send();
new WebSocket('ws://socket.test:PORT/');
navigator.sendBeacon('https://beacon.test:PORT/');
navigator.serviceWorker.register('/worker.js');
const call = new RTCPeerConnection({iceServers: [{urls: 'stun:127.0.0.1:UDP'}]});
call.onicegatheringstatechange = () => document.title = call.iceGatheringState;
call.createDataChannel('chat'); call.setLocalDescription();
</script>"""
WAYS = ["image", "frame", "redirect", "fetch", "xhr", "socket", "beacon", "worker"]


class Rig:
    def __init__(self, folder):
        from perdure.tools.browser.browser import Browser

        self.shop = Shop()
        self.private = Shop()
        self.looked_up = set()
        self.rights = Rights(allow=[self.shop.place, f"shop.test:{self.shop.server_port}"])
        self.settings = BrowserSettings(sandbox=False)
        self.files = BrowserFiles.of(Home(folder), "owner")
        self.browser = Browser(self.files, self.resolve)

    async def resolve(self, host, port):
        self.looked_up.add(host)
        if port in (self.shop.server_port, self.private.server_port):
            return ["127.0.0.1"]
        raise OSError("no such name")

    def request(self, verb, session="first", **given):
        return Request(session=session, action=Action(verb=verb, **given), rights=self.rights, settings=self.settings)

    async def do(self, verb, **given):
        return await self.browser.answer(self.request(verb, **given))

    def signal_chromium(self, number, argument=""):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):  # Chromium ends processes of its own meanwhile
                command = " ".join(process.cmdline())
                if str(self.files.profile) in command and argument in command:
                    process.send_signal(number)


@pytest.fixture
async def rig(tmp_path):
    made = Rig(tmp_path / "home")
    yield made
    if made.browser.is_broken:
        made.files.kill_chromium()
    await made.browser.close()
    made.shop.close()
    made.private.close()


async def test_no_request_reaches_a_private_address_and_chromium_makes_none_of_its_own(rig):
    port = str(rig.private.server_port)
    # A name that only the guard's resolver knows: the page loads only by the address that was checked.
    login = await rig.do("navigate", text=f"http://shop.test:{rig.shop.server_port}/")
    await rig.do("type", ref=ref(login.tree, '"User"'), text="ada")
    await rig.do("type", ref=ref(login.tree, '"Password"'), text="lovelace")
    assert (await rig.do("press", text="Enter")).title == "Order"

    with socket.socket(type=socket.SOCK_DGRAM) as stun:
        stun.bind(("127.0.0.1", 0))
        rig.shop.pages["/reaching"] = REACHING.replace("PORT", port).replace("UDP", str(stun.getsockname()[1]))
        rig.shop.pages["/worker.js"] = f"fetch('http://worker.test:{port}/')"
        hosts = {"127.0.0.1", "localhost", *(f"{way}.test" for way in WAYS)}
        reply = await rig.do("navigate", text=f"{rig.shop.url}/reaching")
        told = reply.notes
        async with asyncio.timeout(60):
            while reply.title != "complete" or not all(f"blocked. Refused: {host} is" in str(told) for host in hosts):
                assert rig.private.connections == 0
                await asyncio.sleep(0.1)
                reply = await rig.do("snapshot")
                told += reply.notes
        with pytest.raises(BlockingIOError):
            stun.recv(100, socket.MSG_DONTWAIT)

    redirected = await rig.do("navigate", text=f"{rig.shop.url}/redirect?{rig.private.url}/help")
    assert f'adding "{rig.private.place}" to tools.web.allow' in redirected.error
    (note := rig.files.home.path / "note.txt").write_text("private words")
    assert "ERR_UNSAFE_REDIRECT" in (await rig.do("navigate", text=f"{rig.shop.url}/redirect?{note.as_uri()}")).error
    rig.rights = Rights()
    assert "Refused" in (await rig.do("navigate", text=f"{rig.shop.url}/help")).error
    assert rig.private.connections == 0
    assert rig.looked_up == {"shop.test", *hosts}


async def test_a_hang_or_a_crash_fails_its_own_call_with_the_cause(rig):
    await rig.do("navigate", session="other", text=f"http://shop.test:{rig.shop.server_port}/help")
    page = await rig.do("navigate", text=f"{rig.shop.url}/spin")
    patient = rig.settings
    rig.settings = BrowserSettings(timeout=1)
    hung = await rig.do("press", text="Enter")
    assert page.title == "Spin" and "did not respond for 1 s. The page was closed" in hung.error
    rig.settings = patient
    assert "No page is open" in (await rig.do("snapshot")).error
    assert (await rig.do("snapshot", session="other")).title == "Help"

    rig.signal_chromium(signal.SIGKILL, "--type=renderer")
    crashed = await rig.do("press", session="other", text="Enter")
    assert "crashed" in f"{crashed.error} {crashed.notes}"
    again = await rig.do("navigate", text=f"{rig.shop.url}/help")
    if again.error or "crashed" in str(again.notes):  # the kill also hit the renderer that this page was given
        again = await rig.do("navigate", text=f"{rig.shop.url}/help")
    assert again.title == "Help", again

    rig.signal_chromium(signal.SIGSTOP)
    rig.settings = BrowserSettings(timeout=1)
    assert "Chromium hung, and was ended" in (await rig.do("snapshot")).error
    assert rig.browser.is_broken


async def test_what_is_missing_is_named_with_its_install_command(rig, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", str(tmp_path))
    assert "-m playwright install chromium" in (await rig.do("snapshot")).error
    rig.settings = BrowserSettings(program="no-such-browser")
    assert "tools.browser.program names no-such-browser" in (await rig.do("snapshot")).error
    monkeypatch.setitem(sys.modules, "playwright", None)
    with pytest.raises(UsageError, match=r"pip install 'perdure\[browser\]'"):
        await client.ask(rig.files, rig.request("snapshot"), None)


async def test_a_frozen_process_is_killed(rig, monkeypatch):
    rig.files.home.folder("run")
    process = client._start(rig.files)
    psutil.Process(process.pid).suspend()
    monkeypatch.setattr(client, "START_SECONDS", 0.2)
    with pytest.raises(ToolError, match="did not answer"):
        await client.ask(rig.files, rig.request("snapshot"), None)
    assert process.wait(60) == -9


async def test_a_removed_home_ends_its_browser_and_stays_removed(rig):
    assert "No page is open" in (await client.ask(rig.files, rig.request("snapshot"), None)).error
    server = psutil.Process(int(rig.files.lock.read_text()))
    started = [server, *server.children(recursive=True)]
    gone = rig.files.home.path.rename(rig.files.home.path.with_name("gone"))
    shutil.rmtree(gone, ignore_errors=True)
    until(lambda: not any(map(is_alive, started)))
    assert not rig.files.home.path.exists()
