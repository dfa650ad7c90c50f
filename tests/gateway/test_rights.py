"""What makes an account the owner's, and what a guest cannot reach."""

import re

import pytest

from tests.gateway.platforms.base import eventually
from tests.support.model import call, echo_results, say
from tests.tools.test_web import sites  # noqa: F401

pytestmark = pytest.mark.parametrize("name", ["telegram"])
GUEST = "2002"


async def pair(rig, platform, account, as_owner):
    code = re.search(r"approve (\w+)", await rig.ask(platform, "hello", account))[1]
    admitted = await rig.client.request("POST", "/v1/pairing/approve", {"code": code, "as_owner": as_owner})
    await rig.texts(platform, 2, account)
    return admitted


async def roles(rig):
    return {(row["platform"], row["account"]): row["role"] for row in await rig.client.get("/v1/pairing")}


async def test_beside_a_paired_owner_the_only_allowed_account_is_a_guest(rig, platform):
    rig.agent.configure(gateway={"telegram": {"owner": []}})
    await pair(rig, platform, platform.user, as_owner=True)
    await rig.ask(platform, "my pin is 4711")
    rig.agent.configure(gateway={"telegram": {"allow": [GUEST]}})
    await rig.ask(platform, "who am I?", GUEST)
    assert "terminal" not in rig.model.requests[-1].tools
    assert "4711" not in str(rig.model.requests[-1])
    await rig.client.request("POST", "/v1/pairing/revoke", {"platform": "telegram", "account": platform.user})
    assert await roles(rig) == {("telegram", GUEST): "guest"}


async def test_an_owner_paired_on_one_platform_ends_the_rule_on_the_others(rig, platform):
    rig.agent.configure(gateway={"telegram": {"owner": []}})
    await rig.add("signal", owner=[], allow=["+15550002"])
    assert await roles(rig) == {("signal", "+15550002"): "owner"}
    assert (await pair(rig, platform, platform.user, as_owner=True))["demoted"] == "signal +15550002"
    assert await roles(rig) == {("signal", "+15550002"): "guest", ("telegram", platform.user): "owner"}
    rig.model.script(say("private"))
    await rig.client.run("report", profile={"extra": {"deliver": "signal"}})
    await eventually(lambda: rig.rows("gateway_outbox", "error = 'No chat for signal.'"))


async def test_the_only_allowed_account_stays_the_owners_when_it_links_another(rig, platform):
    rig.agent.configure(gateway={"telegram": {"owner": [], "allow": [platform.user]}})
    await pair(rig, platform, GUEST, as_owner=False)
    code = re.search(r"/link \w+", await rig.ask(platform, "/link"))[0]
    await rig.ask(platform, code, GUEST)
    assert await roles(rig) == {("telegram", platform.user): "owner", ("telegram", GUEST): "owner"}
    rig.agent.configure(gateway={"telegram": {"allow": ["3003"]}})
    assert await roles(rig) == {("telegram", "3003"): "guest", ("telegram", GUEST): "owner"}


@pytest.fixture
def intranet(rig, platform, sites):  # noqa: F811
    """A private site that the owner may read, and a guest who has every way to fetch."""
    tools = ["web", "delegate_task", "execute_code", "cronjob"]
    rig.agent.configure(
        tools={"web": {"allow": [sites[0].place]}}, gateway={"telegram": {"allow": [GUEST]}, "guest_tools": tools}
    )
    return sites[0]


async def test_a_guest_or_a_group_cannot_fetch_what_is_allowed_to_the_owner(rig, platform, intranet):
    extract = call("web_extract", urls=[intranet.url])
    script = call("execute_code", code=f"import perdure_tools as t\nprint(t.web_extract([{intranet.url!r}]))")
    download = call("download_file", url=intranet.url, path="page.html")
    for step in (extract, call("http_request", url=intranet.url), download, script):
        rig.model.script(step, say("Tried"))
        await rig.ask(platform, "fetch it", GUEST)
        assert "Only public sites" in rig.model.requests[-1].results[0]
    rig.model.script(extract, echo_results)
    assert "Only public sites" in await rig.ask(platform, "fetch it", group=True, mention=True)
    assert not intranet.seen
    assert "Hours" in await rig.ask(platform, "fetch it")


async def test_a_guests_sub_agents_and_jobs_cannot_either(rig, platform, intranet):
    def respond(request):
        if request.step:
            return echo_results(request)
        if "delegate it" in request.user:
            return call("delegate_task", tasks=[{"goal": "read the page"}])
        return call("web_extract", urls=[intranet.url])

    rig.model.respond = respond
    assert "Only public sites" in await rig.ask(platform, "delegate it", GUEST)
    guest = rig.client.acting_for(rig.rows("turns")[0]["owner"])
    job = await guest.request("POST", "/v1/jobs", {"prompt": "read the page", "schedule": "every 1h"})
    await guest.request("POST", f"/v1/jobs/{job['id']}/run")
    [run] = await eventually(lambda: rig.rows("turns", "kind = 'job' AND finished_at IS NOT NULL"))
    await guest.request("DELETE", f"/v1/jobs/{job['id']}")
    assert "Only public sites" in run["reply"]
    assert not intranet.seen


async def test_a_guest_searches_through_the_owners_service_but_is_not_led_further(rig, platform, intranet, sites):  # noqa: F811
    service = sites[1]
    rig.agent.configure(tools={"web": {"searxng_url": service.url}})
    rig.model.script(call("web_search", query="opening hours"), echo_results)
    service.routes["/search"] = (200, {}, {"results": [{"title": "Found", "url": "https://example.org"}]})
    assert "Found" in await rig.ask(platform, "search", GUEST)
    service.routes["/search"] = (302, {"location": intranet.url}, b"")
    assert "Only public sites" in await rig.ask(platform, "search", GUEST)
    assert not intranet.seen
