"""Who is who, what each may do, and how work from elsewhere reaches a chat."""

import re

import pytest

from perdure.core.errors import UsageError
from tests.gateway.platforms.base import eventually
from tests.support.model import call, calls, echo_results, say, sh

pytestmark = pytest.mark.parametrize("name", ["telegram"])
GUEST = "2002"


@pytest.fixture
def with_guest(rig, platform):
    rig.agent.configure(gateway={"telegram": {"allow": [GUEST]}, "forward_approvals_after": 0})


async def test_a_task_from_the_terminal_is_approved_on_the_phone_and_ends_there(rig, platform, with_guest):
    (doomed := rig.agent.workspace / "old").mkdir()
    rig.model.script(sh(f"rm -rf {doomed}"), say("Gone"))
    await rig.client.submit("tidy", directory=str(rig.agent.workspace), source="cli")
    [prompt] = await rig.texts(platform, 1)
    approval = re.search(r"/approve \w+", prompt)[0]
    assert "Only the owner" in await rig.ask(platform, approval, GUEST)
    assert "Only the owner" in await rig.ask(platform, approval, group=True, mention=True)
    assert doomed.exists()
    await platform.say("/approve")
    assert "Gone" in await rig.texts(platform, 3)
    assert not doomed.exists()


async def test_a_guest_reaches_neither_the_machine_nor_the_owners_sessions(rig, platform, with_guest):
    await rig.ask(platform, "my pin is 4711")
    for tool in (sh("id"), call("read_file", path=str(rig.agent.home.config)), call("send_message", text="hi")):
        rig.model.script(tool, echo_results)
        assert "not allowed" in await rig.ask(platform, "try", GUEST)
    session = rig.rows("turns", "text LIKE '%%4711'")[0]["session_id"]
    for command in (f"/resume {session}", "/sessions", "/search pin"):
        assert "4711" not in await rig.ask(platform, command, GUEST)
    assert "Only the owner" in await rig.ask(platform, "/backend local", GUEST)
    assert "4711" not in str(rig.model.requests[1:])


async def test_two_people_on_one_bot_each_have_their_own_facts_and_history(rig, platform, with_guest):
    nuts = {platform.user: "walnuts", GUEST: "pecans"}
    for account, nut in nuts.items():
        rig.model.script(call("memory", action="add", target="user", content=f"Allergic to {nut}"), say("Noted"))
        await rig.ask(platform, f"I am allergic to {nut}", account)
    rig.model.script(
        calls(("session_search", {"query": "allergic"}), ("memory", {"action": "search", "content": "allergic"})),
        say("Found"),
    )
    for account, own in nuts.items():
        await rig.ask(platform, "/new", account)
        await rig.ask(platform, "What am I allergic to?", account)
        last = rig.model.requests[-1]
        assert all(own in text for text in (last.system, *last.results))
        assert [nut for nut in nuts.values() if nut in str(last)] == [own]


async def test_the_guests_backend_must_be_isolated(rig, platform, with_guest):
    rig.agent.configure(gateway={"guest_backend": "local"})
    assert "That failed" in await rig.ask(platform, "hello", GUEST)
    assert not rig.model.requests


async def test_linked_accounts_continue_one_conversation(rig, platform, with_guest):
    other = await rig.add("mattermost", owner=[], allow=["1001"])
    await rig.connected()
    await rig.ask(platform, "the word is plum", GUEST)
    assert "unknown" in await rig.ask(other, "/link WRONG")
    code = re.search(r"/link \w+", await rig.ask(platform, "/link", GUEST))[0]
    assert "Linked" in await rig.ask(other, code)
    await rig.ask(other, "which word?")
    assert "plum" in str(rig.model.requests[-1].messages)
    assert "unknown" in await rig.ask(platform, code)


async def test_commands_move_between_sessions_the_terminals_too(rig, platform):
    turn = await rig.client.run("begun at the desk", directory=str(rig.agent.workspace))
    await rig.ask(platform, f"/resume {turn.session}")
    await rig.ask(platform, "go on")
    assert "begun at the desk" in str(rig.model.requests[-1].messages)
    await rig.client.submit("a build ended", session=turn.session, source="background")
    assert (await rig.texts(platform, 3))[-1] == "Heard a build ended"
    await rig.ask(platform, "/new")
    await rig.ask(platform, "afresh")
    assert "begun at the desk" not in str(rig.model.requests[-1].messages)
    assert "/link" in await rig.ask(platform, "!help")
    await rig.client.submit("another ended", session=turn.session, source="background")
    assert (await rig.texts(platform, 7))[-1] == "Heard another ended"


async def test_a_plain_message_answers_a_question(rig, platform):
    rig.model.script(call("clarify", question="Which colour?", choices=["red", "green"]), echo_results)
    assert "2. green" in await rig.ask(platform, "paint")
    assert "green" in await rig.ask(platform, "2")
    assert len(rig.rows("turns")) == 1


async def test_jobs_deliver_unless_silent_and_a_refusal_holds_nothing_up(rig, platform):
    platform.blocked.add("77")
    rig.model.respond = lambda request: say(request.user.splitlines()[0])
    for text, target in [("[SILENT] no news", "telegram:1001"), ("lost", "telegram:77"), ("news", "telegram")]:
        await rig.client.run(text, profile={"extra": {"deliver": target}})
    await rig.settled()
    assert await platform.texts() == ["news"]
    [backlog] = await rig.client.get("/v1/gateway/backlog")
    assert backlog["failed"] == 1 and "blocked" in backlog["last_error"]


async def test_a_workflow_notifies_and_asks_on_the_phone(rig, platform, with_guest):
    script = "await notify('Built.')\nawait notify(await ask('Ship it?', ['yes', 'no']))"
    await rig.client.workflows.start(script, directory=str(rig.agent.workspace))
    built, asked = await rig.texts(platform, 2)
    assert built == "Built." and "Ship it?" in asked
    await platform.say("/answer " + re.search(r"/answer (\w+)", asked)[1] + " 2")
    assert set((await rig.texts(platform, 4))[2:]) == {"Answered.", "no"}


async def test_a_late_job_is_marked_late(rig, platform):
    rig.model.script(say("water the plants"))
    reminder = {"prompt": "remind", "schedule": "in 1h", "timezone": "UTC", "deliver": "telegram:1001"}
    job, due = await rig.client.request("POST", "/v1/jobs", reminder), "2020-01-01T09:00:00+00:00"
    rig.agent.sql("UPDATE jobs SET next_at = %s, schedule = %s WHERE id = %s", due, due, job["id"])
    [text] = await rig.texts(platform, 1)
    assert f"due at {due}" in text and "water the plants" in text


async def test_a_message_to_somebody_else_needs_approval(rig, platform):
    rig.model.script(call("send_message", text="Hello", target="telegram:555"), say("Done"))
    assert "somebody other than you" in await rig.ask(platform, "greet")
    assert await platform.texts("555") == []
    await platform.say("/approve")
    assert await rig.texts(platform, 1, "555") == ["Hello"]


async def test_a_rate_limit_keeps_the_order(rig, platform):
    platform.throttle = 1
    await platform.say("one")
    await platform.say("two")
    assert await rig.texts(platform, 2) == ["Heard one", "Heard two"]


async def test_a_document_is_saved_under_a_harmless_name_and_quoted(rig, platform):
    await rig.ask(platform, "read", file=("../../notes.txt", "text/plain", "café".encode("utf-16")))
    assert "café" in rig.model.requests[0].user
    assert len([*(rig.agent.home.path / "workspaces" / rig.agent.owner).glob("received/*/*notes.txt")]) == 1


async def test_pairing_codes_are_few_and_expire_and_a_pairing_can_be_revoked(rig, platform):
    for number in range(3000, 3015):
        await platform.say("hi", str(number))
    await rig.ask(platform, "done")
    first, second, *rest = [row for row in await rig.client.get("/v1/pairing") if row["state"] == "waiting"]
    assert len(rest) == 8
    rig.agent.sql("UPDATE gateway_codes SET expires_at = now() WHERE code = %s", second["code"])
    with pytest.raises(UsageError, match="expired"):
        await rig.client.request("POST", "/v1/pairing/approve", {"code": second["code"]})
    await rig.client.request("POST", "/v1/pairing/approve", {"code": first["code"].lower(), "as_owner": True})
    await rig.texts(platform, 2, "3000")
    await rig.ask(platform, "in", "3000")
    assert {row["owner"] for row in rig.rows("turns")} == {rig.agent.owner}
    await rig.client.request("POST", "/v1/pairing/revoke", {"platform": "telegram", "account": "3000"})
    assert "private" in await rig.ask(platform, "still in?", "3000")


async def test_a_failing_platform_leaves_the_others_alone(rig, platform):
    broken = await rig.add("mattermost")
    broken.cut()
    await eventually(lambda: "Error" in (rig.state("mattermost") or ""))
    assert await rig.ask(platform, "fine") == "Heard fine"
    broken.mend()
    assert await rig.ask(broken, "back") == "Heard back"


async def test_who_may_invite_the_agent_follows_pairing_and_the_settings_as_they_change(rig, platform):
    connection = rig.gateway.connections["telegram"]
    code = re.search(r"approve (\w+)", await rig.ask(platform, "hello", "3003"))[1]
    rig.agent.configure(gateway={"telegram": {"pairing": False, "allow": [GUEST], "groups": ["open"]}})
    await eventually(lambda: not connection.settings.pairing)
    assert await connection.may_invite(GUEST, "room") and await connection.may_invite("3003", "open")
    assert not await connection.may_invite("3003", "room")
    await rig.client.pairing.approve(code)
    assert await connection.may_invite("3003", "room")
