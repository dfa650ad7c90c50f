"""diff and rewind, as a user meets them."""

import asyncio
import os
import subprocess

import pytest

from perdure import Client, slash
from perdure.core.errors import ConflictError, NotFoundError
from tests.support.model import call, echo_results, say, sh
from tests.support.stack import until


def state_of(folder):
    found = {}
    for path in sorted(folder.rglob("*")):
        if path.is_symlink():
            found[str(path.relative_to(folder))] = os.readlink(path)
        elif path.is_file():
            found[str(path.relative_to(folder))] = (path.read_bytes(), path.stat().st_mode)
    return found


def turn_with(agent, *steps, text="go", **options):
    agent.model.script(*steps, say("done"))
    turn = agent.run(text, profile={"risky": "allow"}, **options)
    assert turn.status == "completed", turn.error
    return turn


def seen_by_model(agent, session):
    turn_with(agent, text="what now", session=session)
    return [message["content"] for message in agent.model.requests[-1].messages if message["role"] == "user"]


def test_a_commands_changes_are_shown_and_taken_back_and_the_users_git_is_untouched(agent):
    files = agent.workspace
    (files / "crlf.txt").write_bytes(b"one\r\ntwo\r\n")
    (files / ".gitattributes").write_text("* text=auto\n")
    (files / "private").write_text("mine")
    (files / "private").chmod(0o600)
    (files / "run.sh").write_text("echo")
    (files / "run.sh").chmod(0o755)
    (files / "link").symlink_to("run.sh")
    (files / "nested").mkdir()
    (files / "nested/-odd name\n\udcff").write_bytes(bytes(range(256)))
    (files / "nested/kept").write_text("in a repository of its own\n")
    for repository in (files, files / "nested"):
        subprocess.run(["git", "init", "-q"], cwd=repository, check=True)
    before = state_of(files)

    changes = "sed -i s/two/2/ crlf.txt; echo x > private; rm run.sh link nested/-*; mkdir -p link/a; echo > link/a/b"
    turn = turn_with(agent, sh(changes), call("write_file", path="nested/kept", content="changed\n"), text="tidy up")
    after = state_of(files)
    diff = agent.cli("diff", turn.session).stdout
    assert "-two\n+2\n" in diff and "+++ b/nested/kept" in diff and "deleted file mode 100755" in diff

    assert "Removed: link/a/b" in agent.cli("rewind", turn.session).stdout
    assert state_of(files) == before
    assert agent.json("diff", turn.session)["files"] == []
    agent.cli("rewind", turn.session, "--undo")
    assert state_of(files) == after
    assert seen_by_model(agent, turn.session) == ["tidy up", "what now"]


def test_going_back_several_turns_keeps_what_the_user_did_meanwhile(agent):
    files = agent.workspace
    first = turn_with(agent, sh("echo 1 > first"), text="one")
    session = first.session
    second = turn_with(agent, sh("echo 2 | tee first shared edited"), text="two", session=session)
    (files / "own").write_text("the user's")
    (files / "shared").write_text("the user's\n")
    turn_with(agent, sh("echo 3 | tee -a shared third"), text="three", session=session)
    (files / "edited").write_text("the user's")
    assert "own" not in agent.client.sessions.diff(session).files

    planned = agent.json("rewind", session, "--to", second.turn, "--dry-run")
    assert (files / "third").exists()
    assert agent.json("rewind", session, "--to", "2") == planned
    assert (planned["restored"], planned["removed"], planned["kept"]) == (["first"], ["third"], ["edited", "shared"])
    assert (files / "edited").read_text() == (files / "own").read_text() == "the user's"

    agent.client.sessions.undo_rewind(session)
    agent.client.sessions.rewind(session, second.turn, force=True)
    assert sorted(state_of(files)) == ["first", "own"]
    agent.client.sessions.undo_rewind(session)
    assert (files / "edited").read_text() == "the user's"  # even force loses nothing

    agent.client.sessions.rewind(session, second.turn)
    assert seen_by_model(agent, session) == ["one", "what now"]
    with pytest.raises(ConflictError, match="gone on since"):
        agent.client.sessions.undo_rewind(session)
    with pytest.raises(NotFoundError, match=first.turn):
        agent.client.sessions.rewind(session, second.turn)


def test_an_edit_made_while_the_turn_waits_for_the_user_is_the_users(agent):
    agent.model.script(sh("echo 1 > a"), call("clarify", question="Go on?"), sh("echo 2 > b"), echo_results)
    turn = agent.submit()
    question = agent.approval()
    until(lambda: not agent.sql("SELECT 1 AS one FROM checkpoints WHERE turn_id = %s AND is_open", turn.turn))
    (agent.workspace / "own").write_text("the user's")
    assert agent.client.sessions.diff(turn.session).files == ["a"]
    with pytest.raises(ConflictError, match="still running"):
        agent.client.sessions.rewind(turn.session)
    agent.client.answer(question["id"], "Yes")
    agent.wait(turn)
    assert agent.client.sessions.rewind(turn.session).removed == ["a", "b"]


def test_what_was_never_recorded_is_never_removed(agent):
    files = agent.workspace
    (files / ".gitignore").write_text("notes\n")
    (files / "notes").write_text("ignored until the turn")
    with (files / "video").open("wb") as video:
        video.truncate(21_000_000)
    turn = turn_with(agent, sh("rm .gitignore; echo short > video; echo > new"))
    done = agent.client.sessions.rewind(turn.session)
    assert sorted(state_of(files)) == [".gitignore", "notes", "video"]
    assert done.notes == ["Too large to record, or not readable: video."]


def test_a_sub_agents_changes_and_a_stopped_turns_are_taken_back(agent):
    def respond(request):
        if request.results:
            return sh("echo > second; sleep 100") if "delegate_task" in str(request.messages[2]) else say("done")
        if "the part" in request.messages[-1]["content"]:
            return sh("echo > first")
        return call("delegate_task", tasks=[{"goal": "the part"}])

    agent.model.respond = respond
    turn = agent.submit()
    until((agent.workspace / "second").exists)
    agent.client.stop(turn.turn)
    assert agent.client.sessions.rewind(turn.session).removed == ["first", "second"]


def test_a_workspace_past_the_limits_is_said_and_the_turn_goes_on(agent):
    many = agent.workspace / "many"
    many.mkdir()
    (many / "0").touch()
    for number in range(1, 50_002):
        os.link(many / "0", many / str(number))
    turn = turn_with(agent, sh("echo > a"))
    [notice] = agent.events(turn, "notice")
    assert "cannot be rewound" in notice.data["text"] and "50,000 new files" in notice.data["text"]
    assert "were not recorded" in agent.cli("rewind", turn.session).stdout
    assert (agent.workspace / "a").exists()

    (agent.workspace / ".gitignore").write_text("many\n")
    turn = turn_with(agent, sh("echo > b"))
    assert agent.client.sessions.rewind(turn.session).removed == ["b"]


def test_a_turn_that_only_looks_records_nothing(agent):
    turn = turn_with(agent, sh("ls; git status"), call("read_file", path="a"))
    assert not agent.sql("SELECT id FROM checkpoints WHERE turn_id = %s", turn.turn)


async def test_the_same_works_in_a_chat(agent):
    agent.model.script(sh("echo '```' > a"), say("done"))
    turn = await asyncio.to_thread(agent.run)
    async with Client(agent.home.path, owner=agent.owner) as client:
        chat = slash.Chat(client, turn.session)
        assert (await slash.dispatch(chat, "/diff")).text.endswith("+```\n````")
        assert "Removed: a" in (await slash.dispatch(chat, "/rewind")).text
        assert not (agent.workspace / "a").exists()
        await slash.dispatch(chat, "/rewind undo")
    assert (agent.workspace / "a").exists()
