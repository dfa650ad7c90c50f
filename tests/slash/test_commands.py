import asyncio
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from perdure import Client
from perdure.core.errors import ConflictError, NotFoundError, SettingsError, UsageError
from perdure.core.ids import DEFAULT_OWNER
from perdure.core.text import one_line
from perdure.slash import Chat, commands, dispatch, parse
from perdure.slash.markdown import plain
from tests.support.model import call, say, sh
from tests.support.stack import until


@pytest.fixture
async def chat(agent):
    async with Client(agent.home.path, owner=agent.owner) as client:
        yield Chat(client, options={"directory": str(agent.workspace)})


async def talk(chat, line):
    reply = await dispatch(chat, line)
    turn = reply.turn if reply else await chat.send(line)
    return await chat.client.wait(turn.turn) if turn else reply.text


def heard(model):
    return [m["content"].split("\n")[0] for m in model.requests[-1].messages if m["role"] == "user"]


async def test_undo_and_retry_take_back_the_last_exchange(chat, model):
    for line in ("one", "two", "/undo", "three"):
        await talk(chat, line)
    assert heard(model) == ["one", "three"]
    model.script(say("afresh"))
    assert (await talk(chat, "/retry")).reply == "afresh"
    assert heard(model) == ["one", "three"]
    await talk(chat, "/undo")
    await talk(chat, "/undo")
    with pytest.raises(ConflictError, match="no message"):
        await talk(chat, "/undo")


async def test_a_branch_goes_its_own_way_and_outlives_its_parent(chat, model):
    model.script(sh("echo hi"), say("done"))
    await talk(chat, "one")
    parent = chat.session
    await talk(chat, "/branch other idea")
    await talk(chat, "two")
    assert heard(model) == ["one", "two"]
    await talk(chat, f"/resume {parent}")
    await talk(chat, "three")
    assert heard(model) == ["one", "three"]
    assert await chat.client.remove_session(parent) == [parent]
    await talk(chat, "/resume OTHER idea")
    await talk(chat, "four")
    assert heard(model) == ["one", "two", "four"]


async def test_compress_summarises_and_undo_reaches_behind_the_summary(chat, model):
    for number in range(4):
        await talk(chat, f"message {number}\n" + "word " * 300)
    model.script(say("THE GIST"))
    assert "Summarised" in await talk(chat, "/compress")
    model.script(say("ok"))
    await talk(chat, "/branch")
    await talk(chat, "next")
    assert "THE GIST" in str(model.requests[-1].messages) and "message 0" not in heard(model)
    for line in ["/undo"] * 4 + ["again"]:
        await talk(chat, line)
    assert heard(model) == ["message 0", "again"]


async def test_compress_outlasts_a_killed_worker(agent, chat, model):
    for number in range(4):
        await talk(chat, f"message {number}\n" + "word " * 300)
    release = threading.Event()
    model.in_order(lambda _: release.wait(60) and say("lost"), say("THE GIST"))
    compressing = asyncio.create_task(talk(chat, "/compress"))
    await asyncio.to_thread(until, lambda: len(model.requests) == 5)
    await asyncio.to_thread(agent.stack.kill, "worker")
    release.set()
    assert "Summarised" in await compressing
    await talk(chat, "next")
    assert "THE GIST" in str(model.requests[-1].messages)


async def test_stop_ends_the_running_turn_and_the_queue(chat, model):
    release = threading.Event()
    model.script(lambda _: release.wait(60) and say("late"))
    first, queued = await chat.send("one"), (await dispatch(chat, "/queue two")).turn
    await asyncio.to_thread(until, lambda: model.requests)
    for refused in (talk(chat, "/undo"), chat.client.remove_session(chat.session)):
        with pytest.raises(ConflictError, match="still running"):
            await refused
    assert await talk(chat, "/stop") == "Stopped."
    release.set()
    assert [(await chat.client.wait(each.turn)).status for each in (first, queued)] == ["cancelled"] * 2


async def test_the_session_keeps_its_model_and_refuses_an_unknown_backend(chat, model):
    assert "custom/other" in await talk(chat, "/model other")
    await talk(Chat(chat.client, chat.session), "hello")
    assert model.requests[-1]["model"] == "other"
    assert "100 tokens in" in await talk(chat, "/usage")
    with pytest.raises(SettingsError, match="did you mean 'local'"):
        await talk(chat, "/backend locl")


async def test_guests_and_groups_get_fewer_commands(chat):
    guest = Chat(chat.client, home_owner=False, options={"profile": {"recall": False}})
    for line, why in (("/model x", "Only the owner"), ("/memory", "direct chat"), ("/steer", "Usage")):
        with pytest.raises(UsageError, match=why):
            await dispatch(guest, line)
    shown = await talk(guest, "/help")
    assert "/undo" in shown and "/backend" not in shown and "/search" not in shown
    with pytest.raises(NotFoundError, match="Did you mean /undo"):
        await dispatch(guest, "/unod")


def test_retention_removes_only_old_idle_sessions(agent):
    old, recent = agent.run("old"), agent.run("recent")
    agent.sql("UPDATE sessions SET updated_at = now() - interval '9001 days' WHERE id = %s", old.session)
    agent.configure(retention={"days": 9000})
    agent.stack.trigger("maintenance")
    until(lambda: [each["id"] for each in agent.client.sessions()] == [recent.session])
    assert agent.client.get("/v1/usage")["total"]["calls"] == 2


def test_paths_are_messages():
    assert parse("/etc/hosts is wrong") is None and parse("a /b") is None
    assert parse(" /Steer@bot go\nleft ") == ("steer", "go\nleft")
    assert all(each.summary for each in commands().values())


@given(st.text(st.sampled_from("a *_`[]()<>&#!\\~;"), max_size=30))
def test_stored_text_is_never_markup(text):
    (inline,) = MarkdownIt().parseInline(plain(text))
    assert [(each.type, each.content) for each in inline.children] in ([("text", one_line(text))], [])


async def test_listings_show_real_rows_and_a_skill_is_a_command(chat, model):
    skill = "---\nname: fern-care\ndescription: Waters ferns.\n---\nUse only rain water.\n"
    await chat.client.request("POST", "/v1/skills", {"text": skill})
    await chat.client.request("POST", "/v1/memory", {"text": "The *ferns* are upstairs."})
    await chat.client.request("POST", "/v1/jobs", {"prompt": "Water.", "schedule": "0 7 * * 1", "paused": True})
    await talk(chat, "/fern_care zebra")
    assert "Use only rain water." in str(model.requests[-1].messages)
    delegating = call("delegate_task", tasks=[{"goal": "count leaves"}])
    model.respond = lambda request: say("ok") if request.step or "count leaves" in request.user else delegating
    await talk(chat, "share it out")
    shown = {"/skills fern": "/fern-care", "/memory": r"\*ferns\*", "/cron": "0 7 * * 1", "/tools": "`terminal`"}
    for line, text in (
        shown | {"/search zebra": chat.session, "/agents": "count leaves", "/sessions": "this one"}
    ).items():
        assert text in await talk(chat, line)


async def test_a_goal_holds_for_its_own_turn_alone(chat, model):
    model.in_order(say("Begun."), say('{"missing": "the index", "met": false}'), say("Done."), say('{"met": true}'))
    assert (await talk(chat, "/goal Write the book")).reply == "Done."
    assert "the index" in model.requests[2].user
    model.script(say("Hello."))
    assert (await talk(chat, "hi")).reply == "Hello." and len(model.requests) == 5


async def test_the_skills_of_the_users_home_and_of_the_sessions_folder_are_commands(agent, tmp_path, monkeypatch):
    for folder, name in ((tmp_path / "user", "from-home"), (agent.workspace, "from-project")):
        (skill := folder / ".agents/skills" / name).mkdir(parents=True)
        (skill / "SKILL.md").write_text(f"---\nname: {name}\ndescription: Waters ferns.\n---\nUse rain water.\n")
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    async with Client(agent.home.path, owner=DEFAULT_OWNER) as client:  # no other owner has the home's skills
        assert "/from-home" in await talk(Chat(client), "/skills")
    async with Client(agent.home.path, owner=agent.owner) as client:
        session = await client.sessions.open(directory=str(agent.workspace))
        listed = await talk(Chat(client, session.id), "/skills")
    assert "/from-project" in listed and "/from-home" not in listed
