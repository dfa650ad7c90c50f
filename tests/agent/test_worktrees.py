"""Sub-agents that each work in a git worktree."""

import pytest

from tests.support.git import git, repository
from tests.support.model import call, say
from tests.support.workflows import ended, result_of, start


@pytest.mark.parametrize("confine", [False, True])
def test_each_sub_agent_hands_back_a_branch_and_the_workspace_stays_as_it_is(agent, confine):
    repository(agent.workspace)
    agent.configure(backends={"local": {"confine": confine}})
    agent.model.script(lambda request: call("write_file", path="new", content=request.user[-1]), say("Done."))
    script = "import asyncio\nawait asyncio.gather(agent('a', worktree='fix/a'), agent('b', worktree=True))"
    named, unnamed = result_of(agent, script)
    assert named == "Done.\n\n[Its work is on the branch fix/a. New commits: 1.]"
    other = unnamed.partition("the branch ")[2].partition(". ")[0]
    assert [git(agent.workspace, "show", f"{branch}:new") for branch in ("fix/a", other)] == ["a", "b"]
    assert (
        not git(agent.workspace, "status", "--porcelain")
        and len(git(agent.workspace, "worktree", "list").splitlines()) == 1
    )


def test_a_worktree_outside_a_repository_says_so_and_asks_no_model(agent):
    assert "needs a git repository" in ended(agent, start(agent, "await agent('a', worktree=True)")).error
    assert not agent.model.requests


def test_a_sandbox_that_fails_as_the_work_is_handed_back_fails_the_turn(agent):
    def claims():
        [sandbox] = agent.sql("SELECT id FROM sandboxes WHERE owner = %s", agent.owner)
        return agent.home.path / "sandboxes" / sandbox["id"] / "commands"

    def break_the_sandbox(_):
        claims().rename(claims().with_name("earlier"))
        claims().touch()
        return say("Done.")

    repository(agent.workspace)
    agent.model.script(call("write_file", path="new", content="a"), break_the_sandbox)
    turn = agent.run(profile={"worktree": "fix"})
    claims().unlink()
    assert turn.status == "failed" and "could not be committed to fix" in turn.error
    assert (agent.workspace / ".perdure/worktrees/fix/new").exists()
    assert not agent.sql("SELECT 1 FROM rewards WHERE turn_id = %s", turn.turn)
