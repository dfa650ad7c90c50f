"""Only this file's own loopback servers are ever contacted. Other addresses meet a fake resolver and a fake sender."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest

from perdure.core.settings.tools import WebSettings
from perdure.tools.builtin import fetching
from perdure.tools.parsers import bodies
from perdure.tools.tool import ToolError
from tests.support.model import call, echo_results
from tests.support.stack import until

PAGE = """<title>Café</title><nav>menu</nav><script>code()</script>
<h1>Hours</h1><p>Open <a href="/map">here</a>.</p>""".encode("cp1252")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(self)
        answer = self.server.routes.get(urlsplit(self.path).path, (404, {}, b""))
        status, headers, body = answer() if callable(answer) else answer
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    do_POST = do_DELETE = do_GET


@pytest.fixture
def sites():
    servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    for server in servers:
        server.seen, server.place = [], f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.place}"
        server.routes = {"/": (200, {"content-type": "text/html; charset=windows-1252"}, PAGE)}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield servers
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def site(agent, sites):
    agent.configure(tools={"web": {"allow": [sites[0].place]}})
    return sites[0]


@pytest.mark.parametrize(
    "address",
    "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 :: fe80::1 fd00::1 fec0::1 "  # noqa: SIM905
    "::ffff:10.1.2.3 64:ff9b::a01:203 2002:a01:203:: ::10.1.2.3".split(),
)
async def test_a_redirect_to_a_name_with_any_private_address_is_refused_before_sending(monkeypatch, address):
    sent = []

    async def resolve(host, port):
        return ["8.8.8.8", address] if host == "inner.test" else ["8.8.8.8"]

    async def send(url, *_):
        sent.append(url.host)
        return fetching.Fetched(url, 302, httpx2.Headers({"location": "http://inner.test/"}), b"", None)

    monkeypatch.setattr(fetching, "_send", send)
    with pytest.raises(ToolError, match="Refused"):
        await fetching.fetch("http://outer.test/", WebSettings(), resolve=resolve)
    assert sent == ["outer.test"]


async def test_the_checked_address_is_the_one_that_is_used(sites):
    asked, host = [], f"site.test:{sites[0].server_port}"

    async def resolve(name, port):
        asked.append(name)
        return ["127.0.0.1"]

    got = await fetching.fetch(f"http://{host}/", WebSettings(allow=["127.0.0.1/32"]), resolve=resolve)
    assert (got.body, asked, sites[0].seen[0].headers["host"]) == (PAGE, ["site.test"], host)


def test_each_web_tool_refuses_a_private_server_directly_and_after_a_redirect(agent, site, sites):
    other = sites[1]
    site.routes["/away"] = (302, {"location": other.url}, b"")
    for url in (other.url, f"{site.url}/away"):
        steps = (
            call("web_extract", urls=[url]),
            call("http_request", url=url),
            call("download_file", url=url, path="f"),
        )
        assert all("Refused" in result for result in agent.use(*steps))
    assert (len(site.seen), other.seen) == (3, [])
    assert "not an http" in agent.tool("web_extract", urls=f"file://{agent.workspace}/f")


def test_a_page_becomes_text_and_a_download_a_file(agent, site):
    site.routes["/huge"] = (200, {}, b"x" * (fetching.MAX_BODY_BYTES + 1))
    site.routes["/loop"] = (302, {"location": "/loop"}, b"")
    urls = [f"{site.url}/{path}" for path in ("", "gone", "huge", "loop")]
    pages, _ = agent.use(call("web_extract", urls=urls), call("download_file", url=site.url, path="d/page"))
    assert pages.startswith(f"[{site.url}/]\nCafé\n\n# Hours\n\nOpen [here]({site.url}/map).\n\n")
    assert "HTTP 404" in pages and "is larger than" in pages and "redirects more than" in pages
    assert (agent.workspace / "d/page").read_bytes() == PAGE
    assert all(
        row["details"]["untrusted"] for row in agent.sql("SELECT * FROM tool_calls WHERE owner = %s", agent.owner)
    )


def test_a_request_keeps_its_credentials_from_another_host(agent, site, sites):
    agent.configure(tools={"web": {"allow": [each.place for each in sites]}})
    site.routes["/api"] = (307, {"location": sites[1].url}, b"")
    posted, deleted = agent.use(
        call("http_request", url=f"{site.url}/api", method="POST", headers={"X-Key": "k"}, body={"a": 1}),
        call("http_request", url=site.url, method="DELETE"),
        profile={"risky": "deny"},
    )
    assert posted.startswith("HTTP 200") and "Café" in posted and "Denied" in deleted
    seen = [(request.body, request.headers["x-key"]) for each in sites for request in each.seen]
    assert seen == [(b'{"a": 1}', "k"), (b'{"a": 1}', None)]


def test_a_post_is_not_repeated_after_a_kill(agent, model, site):
    release = threading.Event()
    site.routes["/pay"] = lambda: (release.wait(120), (200, {}, b"paid"))[1]
    model.script(call("http_request", url=f"{site.url}/pay", method="POST"), echo_results)
    turn = agent.submit()
    until(lambda: site.seen)
    agent.stack.kill("worker")
    release.set()
    assert "outcome is unknown" in agent.wait(turn).reply and len(site.seen) == 1


def test_search_through_searxng_and_brave(agent, sites):
    site, hit = sites[0], {"title": "Tea", "url": "https://tea.example/"}
    site.routes["/search"] = (200, {}, {"results": [hit | {"content": "Green"}] * 2})
    site.routes["/res/v1/web/search"] = (
        200,
        {},
        {"web": {"results": [hit | {"description": "<strong>A</strong>&amp;"}]}},
    )
    agent.configure(tools={"web": {"search": "brave", "searxng_url": site.url, "brave_url": site.url}})
    assert "No search service" in agent.tool("web_search", query="tea")
    agent.home.dotenv.write_text("BRAVE_API_KEY=made-up-for-a-test\n")
    assert agent.tool("web_search", query="tea") == "Tea\nhttps://tea.example/\nA&"
    assert site.seen[-1].headers["x-subscription-token"] == "made-up-for-a-test"
    agent.configure(tools={"web": {"search": "auto"}})
    assert agent.tool("web_search", query="tea & 茶", limit=1) == "Tea\nhttps://tea.example/\nGreen"
    assert parse_qs(urlsplit(site.seen[-1].path).query) == {"q": ["tea & 茶"], "format": ["json"]}
    site.routes["/search"] = (403, {}, b"")
    assert "search.formats" in agent.tool("web_search", query="tea")


def test_a_script_gets_an_error_in_place_of_a_page_that_was_cut():
    page = bodies.Body(b"<br>" * 100_001, "text/html", None, "http://a.example")
    with pytest.raises(ToolError, match="100,000 tags of HTML"):
        bodies.readable_text(page, whole=True)


def test_searxng_with_its_engines_blocked_gives_the_cause(agent, sites):
    # The shape is that of get_json_response and get_translated_errors in searx/webutils.py of searxng/searxng.
    empty = {"query": "tea", "results": [], "answers": [], "corrections": [], "infoboxes": [], "suggestions": []}
    blocked = [["brave", "Suspended: too many requests"], ["duckduckgo", "CAPTCHA"]]
    agent.configure(tools={"web": {"searxng_url": sites[0].url}})
    sites[0].routes["/search"] = (200, {}, empty | {"unresponsive_engines": blocked})
    assert "brave (Suspended: too many requests), duckduckgo (CAPTCHA)" in agent.tool("web_search", query="tea")
    sites[0].routes["/search"] = (200, {}, empty | {"unresponsive_engines": []})
    assert agent.tool("web_search", query="tea") == "No results."
