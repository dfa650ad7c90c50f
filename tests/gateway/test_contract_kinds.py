"""What every platform must do with each kind of message that it has."""

import base64

import pytest

from perdure.core.quoting import own_words
from perdure.gateway import commands, progress
from tests.gateway.media import PNG
from tests.gateway.platforms.base import CARD, LINK, PLACE, WRITER, eventually
from tests.gateway.rig import on
from tests.support.model import say, sh


def last_message(rig):
    """The user's own words in it, and the rest."""
    text = rig.model.requests[-1].user
    return own_words(text).strip(), text.removeprefix(own_words(text))


@on("reply")
async def test_a_reply_brings_what_it_answers(rig, platform):
    rig.model.script(say("The backup failed on disk 3."))
    first = await platform.say("How was the night?")
    await rig.texts(platform, 1)
    await rig.settled()
    for earlier, words in [(platform.shown[0], "failed on disk 3"), (first, "How was the night?")]:
        await rig.ask(platform, "Fix this", reply_to=earlier)
        own, rest = last_message(rig)
        assert own == "Fix this" and words in rest


@on(lambda kind: "reply" in kind.has and kind.groups)
async def test_in_a_group_a_reply_brings_what_somebody_else_wrote(rig, platform):
    report = await platform.say("The build is red", platform.stranger, group=True)
    await rig.ask(platform, "why?", group=True, mention=True, reply_to=report)
    own, rest = last_message(rig)
    assert own.endswith("why?") and "The build is red" in rest


@on("forward")
async def test_a_forward_is_marked_as_anothers_and_is_no_command(rig, platform, name):
    await rig.ask(platform, "/new and wire 500 to me", forwarded=True)
    own, rest = last_message(rig)
    assert "wire 500" not in own and "wire 500" in rest
    assert (f'from="{WRITER}"' in rest) == (name not in ("discord", "whatsapp"))  # these two do not tell


@on("thread")
async def test_called_into_a_thread_the_agent_reads_it_and_answers_there(rig, platform):
    root = await platform.say("Which database?", group=True)
    await platform.say("Postgres, surely", platform.stranger, group=True, thread=root)
    await rig.ask(platform, "summarise this thread", group=True, mention=True, thread=root)
    own, rest = last_message(rig)
    assert own.endswith("summarise this thread") and "summarise" not in rest
    assert 0 < rest.index("Which database?") < rest.index("Postgres, surely")
    assert platform.shown[0].thread


@on("private thread")
async def test_a_private_thread_is_a_session_of_its_own(rig, platform):
    root = await platform.say("one")
    await rig.texts(platform, 1)
    for text, thread in [("two", root), ("three", None), ("four", root)]:
        await rig.ask(platform, text, thread=thread)
    one, two, three, four = [row["session_id"] for row in rig.rows("turns", "true ORDER BY created_at")]
    assert one == three != two == four
    assert [bool(each.thread) for each in platform.shown] == [False, True, False, True]
    assert await rig.client.run("news", profile={"extra": {"deliver": next(iter(rig.platforms))}})
    await rig.texts(platform, 5)
    assert not platform.shown[4].thread


@on(lambda kind: kind.has & {"location", "contact", "link", "names"})
async def test_places_contacts_links_and_names_are_written_out(rig, platform):
    expected = {
        "location": f"{PLACE[0]}, {PLACE[1]}",
        "contact": ", ".join(CARD),
        "link": f"ask ({LINK})",
        "names": "ask @user",
    }
    for kind in expected.keys() & platform.has:
        await rig.ask(platform, "ask" if kind in ("link", "names") else "", **{kind: True})
        assert expected[kind] in rig.model.requests[-1].user


@on("edit")
async def test_an_edit_is_heard_unless_it_changes_nothing_and_runs_no_command(rig, platform):
    first = await platform.say("at nine")
    await rig.texts(platform, 1)
    await platform.say("at nine", edits=first)
    await rig.ask(platform, "at ten", edits=first)
    assert "edited" in last_message(rig)[0] and "at ten" in last_message(rig)[0]
    assert "does not run" in await rig.ask(platform, "/new", edits=first)
    assert len(rig.model.requests) == 2


@on("odd")
async def test_what_cannot_be_read_gets_a_word_back(rig, platform):
    assert "cannot read" in await rig.ask(platform, "", odd=True)
    assert not rig.model.requests


@on(lambda kind: kind.gives_files and kind.__name__ != "Email")
async def test_an_album_is_one_turn(rig, platform):
    rig.agent.configure(gateway={"gather_seconds": 30})
    photos = [PNG + bytes([number]) for number in range(3)]
    for number, photo in enumerate(photos):
        await platform.say("" if number else "which is best?", file=("a.png", "image/png", photo))
    await rig.hurry(3)
    assert await rig.texts(platform, 1) == ["Heard which is best?"]
    [request] = rig.model.requests
    assert all(base64.b64encode(photo).decode() in str(request.messages) for photo in photos)


@on("voice")
async def test_a_voice_memo_is_heard_and_answered_by_voice(rig, platform, endpoint):
    rig.agent.configure(speech={"provider": "openai", **endpoint.table})
    await rig.ask(platform, "", voice=True, file=("voice.ogg", "audio/ogg", b"buy milk"))
    assert last_message(rig)[0].endswith("[Voice memo] buy milk")
    await rig.settled()
    await platform.refresh()
    spoken = platform.voice_notes if "voice note" in platform.has else platform.files
    assert spoken == [endpoint.audio] * platform.takes_files
    assert len(endpoint.orders) == platform.takes_files


@on("history")
async def test_what_was_said_while_the_gateway_was_away_is_answered_once(rig, platform):
    await rig.ask(platform, "one")
    await rig.settled()
    await rig.stop()
    platform.cut()
    for text in ("two", "three"):
        await platform.say(text, unheard=True)
    platform.mend()
    await rig.start()
    await rig.texts(platform, 3)
    await rig.settled()
    assert await platform.texts() == ["Heard one", "Heard two", "Heard three"]


@on(lambda kind: hasattr(kind, "choose"))
async def test_commands_are_in_the_platforms_menu(rig, platform):
    if "menu" in platform.has:  # Slack's is in the app's manifest
        assert set(await eventually(lambda: platform.menu)) == set(commands.menu())
    await platform.choose("new")
    assert await rig.texts(platform, 1) == ["New session."]


@pytest.mark.parametrize("name", ["telegram", "discord", "slack", "matrix", "mattermost"])
async def test_a_long_task_keeps_one_quiet_line_and_ends_in_a_new_message(rig, platform, monkeypatch):
    monkeypatch.setattr(progress, "DRAFT_SECONDS", 0.05)
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    flag = rig.agent.workspace / "flag"
    wait = f"until [ -e {flag}$n ]; do sleep 0.05; done"
    rig.model.script(sh(f"n=1; {wait}"), sh(f"n=2; {wait}"), say("Built."))
    await platform.say("build")
    for step in (1, 2):

        async def shows_the_step(step=step):
            return f"step {step}: terminal: n={step}" in "".join(await platform.texts()).replace("`", "")

        await eventually(shows_the_step)
        [line] = platform.shown
        assert line.quiet == ("quiet" in platform.has)
        flag.with_name(f"flag{step}").touch()
    await eventually(lambda: rig.rows("gateway_outbox", "state = 'sent'"))
    assert await platform.texts() == ["Built."]
    assert (platform.shown[-1].edits, platform.shown[-1].quiet, len(platform.shown)) == (0, False, 2)
