"""A small site for the browser: a login, a form, content made by script, and some pages that misbehave."""

import importlib.util
import re
import shutil
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

RECEIPT = b"item,count\ntea,3\n\xff"
LOGIN = """<title>Sign in</title><form method=post action=/login>
<label>User <input name=user autocomplete=username></label>
<label>Password <input name=password type=password></label><button>Sign in</button></form>"""
ORDER = """<title>Order</title><h1>Hello, Ada</h1><p id=stock></p><form method=post action=/order>
<label>Item <select name=item><option value=c>Cake<option value=t>Tea</select></label>
<label>Count <input name=count value=1></label><label>Email <input name=email type=email></label>
<label><input type=checkbox name=gift> Gift</label><button>Order</button></form>
<script>fetch('/stock').then(r => r.text()).then(n => stock.textContent = n + ' in stock')</script>"""
PAGES = {
    "/stock": "42",
    "/help": "<title>Help</title><button>Ask us</button>",
    "/extras": """<title>Extras</title><a href=/help target=_blank>Help</a><p id=said></p>
        <button onclick="said.textContent = confirm('Sure?') ? 'emptied' : 'kept'">Empty</button>
        <button onclick="said.textContent = 'named ' + prompt('Name?'); alert('Saved')">Rename</button>
        <button onclick="this.remove()">Vanish</button><p>Text with [ref=e1] in it, and half a pair: <b id=half></b></p>
        <script>half.textContent = '\\ud83d'</script>""",
    "/long": "".join(f"<p>Line {number} of the long list</p>" for number in range(600))
    + "<script>onscroll = () => document.title = 'Scrolled'</script>",
    "/spin": "<title>Spin</title><script>onkeyup = () => setTimeout(() => { for (;;); }, 50)</script>",
}


def has_chromium():
    if not importlib.util.find_spec("playwright"):
        return False
    if shutil.which("chromium") or shutil.which("chromium-browser"):
        return True
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        return bool(shutil.which(playwright.chromium.executable_path))


needs_chromium = pytest.mark.skipif(not has_chromium(), reason="needs the extra `browser` and Chromium")


def ref(snapshot, element):
    """The ref of the first element whose line holds this text."""
    return re.search(re.escape(element) + r".*?\[ref=(\w+)\]", snapshot)[1]


class Shop(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.place = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.place}"
        self.pages = dict(PAGES)
        self.connections = 0
        self.paths = []
        self.orders = []
        self.may_answer = threading.Event()  # an order waits for it
        self.may_answer.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def verify_request(self, request, address):
        self.connections += 1
        return True

    def close(self):
        self.may_answer.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def answer(self, body="", status=200, **headers):
        self.send_response(status)
        for name, value in ({"content_type": "text/html"} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else body.encode())

    def do_GET(self):
        url = urlsplit(self.path)
        self.server.paths.append(url.path)
        is_known = "user=ada" in self.headers.get("cookie", "")
        if url.path == "/":
            self.answer(ORDER if is_known else LOGIN)
        elif url.path == "/receipt" and is_known:
            self.answer(RECEIPT, content_type="text/csv", content_disposition="attachment; filename=receipt.csv")
        elif url.path == "/endless":
            self.answer(content_type="application/zip", content_disposition="attachment; filename=endless.zip")
            for _ in range(500):
                self.wfile.write(bytes(1_000_000))
            self.server.paths.append("all of /endless")
        elif url.path == "/redirect":
            self.answer(status=302, location=url.query)
        elif url.path.endswith(".js"):
            self.answer(self.server.pages[url.path], content_type="text/javascript")
        elif url.path in self.server.pages:
            self.answer(self.server.pages[url.path])
        else:
            self.answer("No such page", 404)

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        if self.path == "/order":
            self.server.orders.append(form)
            self.server.may_answer.wait()
            self.answer("<title>Thanks</title><a href=/receipt>Receipt</a>", cache_control="no-store")
        elif form == {"user": "ada", "password": "lovelace"}:
            self.answer(status=303, location="/", set_cookie="user=ada; HttpOnly")
        else:
            self.answer(LOGIN, 403)
