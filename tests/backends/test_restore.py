"""A restore takes the database back in time, and leaves a sandbox as it is."""

import asyncio
from urllib.parse import unquote

import pytest

from perdure.backends.runner import Runner
from perdure.cli.links import ui_link
from perdure.core.secrets import save_key
from tests.backends.test_contract import EVERY_KIND, HELD
from tests.support.model import call, echo_results, say, sh
from tests.support.stack import until


def roll_back(agent, first):
    """Leave the rows as a backup taken after a session's first turn has them, so that their ids are given out again."""
    [edit] = agent.sql("SELECT min(id) AS id FROM edits WHERE session_id = %s", first.session)
    agent.sql("DELETE FROM turns WHERE session_id = %s AND id <> %s", first.session, first.turn)
    agent.sql("UPDATE sessions SET turn_count = 1, revision = revision + 1 WHERE id = %s", first.session)
    agent.sql("SELECT setval('edits_id_seq', %s::bigint, false)", edit["id"])


def wait_for_it(request):
    """A background command that has ended at once has no id to wait for."""
    _, found, rest = request.results[0].partition(" id ")
    if not found:
        return sh("true")
    return call("process", action="wait", session_id=rest.partition(".\n")[0])


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_commands_and_writes_run_although_their_ids_were_used_before(agent, kind):
    agent.work_on(kind)
    first = agent.run()
    for day in ("tuesday", "wednesday"):
        results = agent.use(
            sh(f"echo {day}"),
            sh(f"echo {day} > background", background=True),
            wait_for_it,
            call("write_file", path=day, content=day),
            sh(f"cat background {day}"),
            session=first.session,
        )
        assert results[0] == f"{day}\n"
        assert results[-1] == f"{day}\n{day}"
        roll_back(agent, first)


def test_scripts_cells_set_up_and_checks_run_although_their_ids_were_used_before(agent):
    first = agent.run()
    for day in ("tuesday", "wednesday"):
        script = f"import perdure_tools\nprint(perdure_tools.terminal('echo {day}'), end='')"
        (agent.workspace / "day").write_text(f"{day}\n")
        printed, value, _ = agent.use(
            call("execute_code", code=script),
            call("python_repl", code=f"print('{day}')"),
            call("python_repl", reset=True),
            session=first.session,
            profile={"setup": "cp day set-up; cd /", "check": "cp day checked; cd /"},
        )
        assert printed == f"{day}\n"
        assert value.endswith(f"{day}\n")
        assert (agent.workspace / "set-up").read_text() == f"{day}\n"
        assert (agent.workspace / "checked").read_text() == f"{day}\n"
        roll_back(agent, first)


def test_a_command_runs_after_a_real_restore(fresh, sshd, model, tmp_path):
    fresh.configure(backends={"far": sshd.settings}, agent={"backend": "far"})
    model.script(say("hello"))
    session = fresh.run().session
    fresh.cli("backup", tmp_path / "monday.tar.gz")
    assert fresh.use(sh("echo tuesday"), session=session) == ["tuesday\n"]
    fresh.cli("restore", tmp_path / "monday.tar.gz", "--force")
    fresh.stack.up()
    assert fresh.use(sh("echo wednesday"), session=session) == ["wednesday\n"]


def test_no_name_comes_round_again_in_a_temporal_that_outlasts_the_restore(fresh, stack, model, tmp_path):
    save_key(fresh.home, "PERDURE_TEMPORAL_ADDRESS", stack.up().services["temporal"]["address"])
    session = fresh.run().session
    fresh.cli("backup", tmp_path / "monday.tar.gz")
    turns = []
    event_ids = []
    for day in ("tuesday", "wednesday", "thursday"):
        # Each day ends with workflows that wait, which the restore leaves running.
        model.script(sh(f"echo {day}"), call("clarify", question="And now?"))
        turns.append(fresh.submit(session=session))
        fresh.approval()
        assert model.requests[-1].results == [f"{day}\n"]
        event_ids += [row["id"] for row in fresh.sql("SELECT id FROM events WHERE turn_id = %s", turns[-1].turn)]
        if day != "thursday":
            fresh.cli("restore", tmp_path / "monday.tar.gz", "--force")
            fresh.stack.up()
    assert len({turn.turn for turn in turns}) == 3
    assert len(set(event_ids)) == len(event_ids)

    name = unquote(ui_link(fresh.home, turns[-1].turn, "http://ui").rpartition("/")[2])
    assert asyncio.run(described(stack, name)).status.name == "RUNNING"
    assert fresh.json("stop", turns[-1].turn)["status"] == "cancelled"


async def described(stack, workflow):
    return await (await stack.temporal()).get_workflow_handle(workflow).describe()


def test_a_command_that_runs_through_a_restore_keeps_its_output(fresh, model, tmp_path):
    model.script(sh(HELD), echo_results)
    turn = fresh.submit()
    until((fresh.workspace / "starts").exists)
    fresh.cli("backup", tmp_path / "backup.tar.gz")
    fresh.cli("restore", tmp_path / "backup.tar.gz", "--force")
    (fresh.workspace / "go").touch()
    assert fresh.json("wait", turn.turn)["reply"] == "before\nafter\n"
    assert (fresh.workspace / "starts").read_text() == "started\n"


def test_a_command_that_was_started_without_a_nonce_is_attached_to(agent, model):
    """Version 0.1.0 named a claim by the call's id alone, and ignored arguments that it did not know."""
    command = f"rm -rf nothing; {HELD}"
    model.script(sh(command), echo_results)
    turn = agent.submit()
    approval = agent.approval()
    sandbox = agent.behind_its_back(turn.session)
    place = agent.loop.run(sandbox.start())
    [stored] = agent.sql(
        "UPDATE tool_calls SET nonce = '', arguments = arguments || %s WHERE turn_id = %s RETURNING id",
        '{"workdir": "nowhere", "colour": true}',
        turn.turn,
    )
    agent.sql(
        """INSERT INTO commands (id, owner, session_id, turn_id, instance, command, background)
           VALUES (%s, %s, %s, %s, %s, %s, false)""",
        *(stored["id"], agent.owner, turn.session, turn.turn, place.instance, command),
    )
    agent.loop.run(Runner(sandbox, place, turn.session).start(stored["id"], command, {}))
    until((agent.workspace / "starts").exists)
    agent.client.approve(approval["id"])
    (agent.workspace / "go").touch()
    assert agent.wait(turn).reply == "before\nafter\n"
    assert (agent.workspace / "starts").read_text() == "started\n"
