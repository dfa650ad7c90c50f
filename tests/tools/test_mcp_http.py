import re
import subprocess
import sys

import httpx2
from mcp.server import MCPServer
from mcp.shared.auth import OAuthClientInformationFull
from starlette.responses import Response

from tests.support.leaks import all_that_is_kept
from tests.support.mcp_http import READS, Accounts, serving
from tests.support.model import call, echo_results


def login(agent, name, pasted):
    """Signs in as a browser on another machine would if `pasted`, and as one on this machine if not."""
    command = [sys.executable, "-m", "perdure", "mcp", "login", name, "--no-browser"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=agent.environment(), text=True, **pipes) as process:
        try:
            link = next(line for line in process.stderr if line.startswith("http")).strip()
            answer = httpx2.get(link, follow_redirects=not pasted, trust_env=False)
            typed = f"{link}\n {answer.headers['location']} \n" if pasted else ""
            said, told = process.communicate(typed, timeout=60)
        finally:
            process.kill()
    assert "Signed in" in said, told
    return told


def test_a_sign_in_is_pasted_refreshed_kept_secret_and_asked_for_again(agent, model):
    accounts = Accounts()
    model.script(call("mcp_work_whoami"), echo_results)
    with serving(lambda origin: accounts.server(origin).streamable_http_app()) as origin:
        agent.configure(mcp={"work": {"url": f"{origin}/mcp"}})
        refused = agent.run()
        assert "HTTP 401" in refused.reply and "`perdure mcp login work`" in refused.reply

        assert "That is not where this link led" in login(agent, "work", pasted=True)
        first = agent.run()
        agent.stack.kill("worker")
        accounts.access.clear()
        refreshed = agent.run()
        assert first.reply == refreshed.reply == "ada, with [redacted]"
        assert len(accounts.issued) == 4

        accounts.access.clear()
        accounts.refresh.clear()
        expired = agent.run()
        assert "expired or was revoked. Run `perdure mcp login work`" in expired.reply

        login(agent, "work", pasted=False)
        assert agent.run().reply.startswith("ada")
        store = agent.home.path / "mcp/oauth.sqlite3"
        kept = all_that_is_kept(agent, [first.turn, refreshed.turn, expired.turn]) + str(store.read_bytes())
        assert "ada, with" in kept and not [token for token in accounts.issued if token in kept]
        assert store.stat().st_mode & 0o077 == 0

        assert agent.json("mcp", "logout", "work")["tokens"] == "revoked" and not accounts.access
        assert "`perdure mcp login work`" in agent.run().reply


def test_a_client_that_is_registered_by_hand_signs_in_to_an_sse_server(agent):
    accounts = Accounts(registers=False)
    with serving(lambda origin: accounts.server(origin, "/sse").sse_app()) as origin:
        agent.configure(mcp={"old": {"url": f"{origin}/sse"}})
        advice = agent.cli("mcp", "login", "old", code=1).stderr
        redirect = re.search(r"redirect address (\S+),", advice)[1]
        assert "[mcp.old.oauth]" in advice
        accounts.clients["mine"] = OAuthClientInformationFull(
            client_id="mine", redirect_uris=[redirect], token_endpoint_auth_method="none"
        )
        oauth = {"issuer": origin, "client_id": "mine", "port": httpx2.URL(redirect).port}
        agent.configure(mcp={"old": {"oauth": oauth}})
        login(agent, "old", pasted=True)
        assert agent.tool("mcp_old_whoami").startswith("ada")


def test_an_sse_server_is_found_from_its_url_and_http_errors_name_their_cause(agent):
    server = MCPServer("old", log_level="CRITICAL")
    server.add_tool(lambda: "hello", "greet", annotations=READS)
    sse = server.sse_app()

    async def app(scope, receive, send):
        status = scope.get("path", "").strip("/")
        await (Response(status_code=int(status)) if status.isdigit() else sse)(scope, receive, send)

    with serving(lambda _: app) as origin:
        agent.home.dotenv.write_text("STALE_TOKEN=no-longer-valid\n")
        servers = {
            "found": {"url": f"{origin}/sse"},
            "pinned": {"url": f"{origin}/sse", "transport": "http"},
            "stale": {"url": f"{origin}/401", "headers": {"Authorization": "Bearer ${STALE_TOKEN}"}},
            "lost": {"url": f"{origin}/nowhere"},
            "down": {"url": f"{origin}/503"},
        }
        agent.configure(mcp=servers)
        assert agent.tool("mcp_found_greet") == "hello"
        errors = {name: agent.client.tools.test_mcp_server(name).error for name in servers}
    assert "HTTP 405" in errors["pinned"]
    assert f"(HTTP 401 Unauthorized). Check STALE_TOKEN in {agent.home.dotenv}" in errors["stale"]
    assert "HTTP 404 Not Found. Check its URL" in errors["lost"]
    assert "HTTP 503 Service Unavailable" in errors["down"]
