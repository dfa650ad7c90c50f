"""The stack follows a newer package, a moved environment and a moved home."""

import time

import pytest

from tests.support.model import echo_results, say, sh
from tests.support.releases import later_release
from tests.support.stack import Agent, Stack, until

HELD = "echo started >> starts; until [ -e go ]; do sleep 0.1; done; echo built"
HAS_LATER = "SELECT FROM pg_tables WHERE tablename = 'later'"


def test_the_next_command_drains_the_stack_backs_it_up_and_starts_the_new_one(fresh, model, tmp_path):
    def respond(request):
        if request.user == "think":
            time.sleep(10)
            return say("thought")
        return echo_results(request) if request.step else sh(HELD)

    model.respond = respond
    newer = later_release(tmp_path / "newer", "99.0", "CREATE TABLE later ()")
    (fresh.home.folder("workspaces") / "kept").write_text("mine")
    building = fresh.submit("build")
    until((fresh.workspace / "starts").exists)
    supervisor = fresh.json("status")["supervisor"]
    assert "this is 99.0" in fresh.json("status", env=newer)["outdated"]
    thinking = fresh.submit("think")
    until(lambda: len(model.requests) == 2)

    told = fresh.cli("sessions", "list", env=newer).stderr
    [saved] = fresh.home.upgrade_backups()
    assert "Replacing the stack" in told and "finishing its model calls" in told and str(saved) in told
    assert fresh.client.stack.health().version == "99.0" and fresh.sql(HAS_LATER)
    assert fresh.json("status")["supervisor"] == supervisor  # a service manager notices nothing
    (fresh.workspace / "go").touch()
    assert [fresh.wait(turn).reply for turn in (thinking, building)] == ["thought", "built\n"]
    assert len(model.requests) == 3 and (fresh.workspace / "starts").read_text() == "started\n"

    assert fresh.cli("sessions", "list").stderr == ""  # an older client leaves it alone
    (tmp_path / "newer").rename(tmp_path / "moved")
    assert "was moved or removed" in fresh.cli("sessions", "list", env={"PYTHONPATH": str(tmp_path / "moved")}).stderr

    fresh.cli("restore", saved, "--force")
    assert fresh.json("wait", building.turn)["reply"] == "built\n"
    assert not fresh.sql(HAS_LATER) and (fresh.home.path / "workspaces/kept").read_text() == "mine"


def test_no_migration_runs_without_its_backup_unless_the_user_says_so(fresh, tmp_path):
    fresh.stack.up().down()
    newer = later_release(tmp_path / "newer", "99.0", "CREATE TABLE later ()")
    (fresh.home.path / "upgrade-backups").write_text("in the way")
    assert "stack.backup_before_migration false" in fresh.cli("up", env=newer, code=2).stderr
    fresh.configure(stack={"backup_before_migration": False})
    fresh.cli("up", env=newer)
    assert fresh.sql(HAS_LATER)


@pytest.mark.parametrize("state", ["running", "last used by 0.1.0"])
def test_sessions_jobs_and_shells_follow_a_moved_home(fresh, model, tmp_path, state):
    fresh.use(sh("mkdir sub; cd sub; echo mine > file"), directory=None)
    [session] = fresh.client.sessions()
    fresh.client.request("POST", "/v1/jobs", {"prompt": "Report", "schedule": "0 9 1 1 *"})
    fresh.sql("UPDATE jobs SET directory = %s", session["directory"])
    if state != "running":
        fresh.stack.down()
        (fresh.home.path / "stack/location").unlink()

    fresh.home.path.rename(tmp_path / "elsewhere")
    moved = Agent(Stack(tmp_path / "elsewhere"), model, fresh.workspace, owner="owner")
    folder = moved.home.path / "workspaces/owner"
    try:
        model.script(sh("pwd; cat file"), echo_results)
        assert moved.json("run", "again", "--session", session["id"])["reply"] == f"{folder}/sub\nmine\n"
        assert moved.sql("SELECT directory FROM jobs") == [{"directory": str(folder)}]
    finally:
        moved.client.close()
        moved.stack.remove()


def test_a_copy_of_a_running_home_leaves_the_originals_stack_alone(stack, tmp_path):
    before = stack.up().services
    copy = Stack(tmp_path / "copy")
    (copy.home.run / "stack.json").write_bytes(stack.home.stack_state.read_bytes())
    copy.down()
    assert stack.services == before
