"""Who may reach the dashboard, and what becomes of text in it. These need no browser."""

import json
import socket
import time
from urllib.parse import parse_qs

import httpx2
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from perdure.core.home import Home
from perdure.core.unapproved import MARK
from perdure.dashboard import addresses
from perdure.dashboard.logins import Logins
from perdure.dashboard.markdown import to_html

FACT = {"text": "The gate is green."}


@pytest.fixture
def http(dashboard):
    with httpx2.Client(base_url=dashboard, trust_env=False) as opened:
        yield opened


def log_in(http, link, **headers):
    answer = http.get(link, headers=headers)
    assert answer.status_code == 303
    return answer, parse_qs(answer.headers["location"].partition("#")[2])["key"][0]


def test_a_link_works_once_and_only_a_cookie_with_its_key_can_act(agent, http, link, dashboard):
    assert http.get("/").status_code == http.get("/login?code=guess").status_code == 401
    answer, key = log_in(http, link)
    assert "HttpOnly" in answer.headers["set-cookie"] and httpx2.get(link, trust_env=False).status_code == 401
    policy = http.get("/").raise_for_status().headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy

    own = {"origin": dashboard, "x-perdure-key": key}
    refused = [{"x-perdure-key": "guess"}, {"origin": "http://127.0.0.1:1"}, {"origin": "null"}, {"host": "evil.test"}]
    statuses = [http.post("/learned/facts", json=FACT, headers=own | each).status_code for each in refused]
    assert statuses == [401, 403, 403, 403]
    assert http.post("/learned/facts", json=FACT, headers={"x-perdure-key": key}).status_code == 403
    assert http.get("/", headers={"host": "127.0.0.1.evil.test"}).status_code == 403
    assert http.get("/", headers={"origin": "https://evil.test"}).status_code == 403
    assert agent.client.memory.list() == []

    http.post("/learned/facts", json=FACT, headers=own).raise_for_status()
    assert [fact.text for fact in agent.client.memory.list()] == [FACT["text"]]
    cookies = dict(http.cookies)
    http.post("/logout", headers=own).raise_for_status()
    assert httpx2.get(dashboard, cookies=cookies, trust_env=False).status_code == 401


def test_a_login_shows_only_its_owners_things_and_the_codec_needs_one(agent, http, link):
    other = agent.for_owner("somebody-else")
    theirs = other.run("their words")
    other.client.close()
    temporal = f"http://127.0.0.1:{addresses.published(agent.home).temporal_port}"
    assert http.post(f"{temporal}/perdure/codec/decode", json={}, headers={"origin": temporal}).status_code == 401
    assert http.get(f"{temporal}/api/v1/namespaces").status_code == 401
    log_in(http, link)
    [call] = agent.sql("SELECT id FROM usage WHERE turn_id = %s", theirs.turn)
    paths = [f"/chat/{theirs.session}", f"/turns/{theirs.turn}", f"/agents/{theirs.turn}", f"/requests/{call['id']}"]
    assert {http.get(path).status_code for path in paths} == {404}


@pytest.mark.parametrize(
    "path", ["/nothing", "/usage?days=0", "/sessions?offset=-1", "/requests/x", "/chat/%00", "/static/../app.py"]
)
def test_a_bad_address_gets_a_page_that_says_so(http, link, path):
    log_in(http, link)
    answer = http.get(path)
    assert answer.status_code in (400, 404) and "<h1>" in answer.text


def test_a_link_expires(tmp_path, monkeypatch):
    logins = Logins(Home(tmp_path))
    code = logins.new_code("owner")
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    assert logins.redeem(code) is None


PIECES = ["[a](", "![a](", "javascript:x", "data:image/png,x", "https://a.test/", ")", "<img src=x>", "<", ">", '"']
PIECES += ["&#x202e;", "\u202e", "\n", "```", "|a|\n|-:|\n|b|", "[a]: ", "[a]", " onclick=x", "//a.test", "*", "/stop"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_markdown_loads_nothing_runs_nothing_and_links_only_to_the_web(text):
    html = to_html(text)
    assert "\u202e" not in html
    for tag in BeautifulSoup(html, "html.parser").find_all():
        assert tag.name != "img" and set(tag.attrs) <= {"href", "title", "target", "rel", "class", "start"}
        assert tag.get("href", "https://").startswith("https://")


def test_the_command_follows_the_settings_refuses_a_turn_and_stops(agent, dashboard):
    assert agent.json("dashboard")["url"].startswith(f"{dashboard}/login?code=")
    assert "A turn cannot" in agent.cli("dashboard", env={MARK: str(agent.home.path / "claim")}, code=2).stderr
    assert "dashboard.url" in agent.cli("dashboard", "--remote", code=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        agent.configure(dashboard={"port": taken.getsockname()[1]})
        assert "Change dashboard.port" in agent.cli("dashboard", code=2).stderr

    agent.configure(dashboard={"port": 0, "url": "https://box.example"})
    link = json.loads(agent.cli("dashboard", "--remote", "--json").stdout)["url"]
    with httpx2.Client(base_url=dashboard, trust_env=False) as http:
        answer, key = log_in(http, link.removeprefix("https://box.example"), host="box.example")
        cookie, _, flags = answer.headers["set-cookie"].partition(";")
        proxied = {"host": "box.example", "origin": "https://box.example", "cookie": cookie, "x-perdure-key": key}
        assert "Secure" in flags and http.post("/learned/facts", json=FACT, headers=proxied).status_code == 200
    agent.cli("dashboard", "--stop")
    assert Logins(agent.home).find(cookie.partition("=")[2]) is None
