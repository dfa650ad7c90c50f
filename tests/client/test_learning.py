"""Memory, skills, their changes, and the curator."""

import base64
import subprocess

from perdure.schemas.changes import Change, NoReview, Review
from perdure.schemas.skills import InvalidSkill
from tests.learning.world import World, remember, skill_text
from tests.support.model import say


def put(folder, text):
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(text)


def test_a_fact_is_added_reworded_and_forgotten(client, model):
    added = client.memory.add("Likes tea", kind="user")
    assert added.result == "added" and client.memory.room().shown == [added.id]
    edited = client.memory.edit(added.id, "Likes green tea")
    detail = client.memory.get(edited.id)
    assert [older.text for older in detail.history] == ["Likes tea"] and detail.evidence
    assert [fact.state for fact in client.memory.list(past=True)] == ["superseded", "active"]
    assert [fact.id for fact in client.memory.list(query="green")] == [edited.id]
    model.script(say("Green tea"))
    assert client.memory.ask("Which tea?").answer == "Green tea"
    assert client.memory.forget(edited.id).forgotten == 2
    assert client.memory.list() == []


def test_a_skill_has_versions_files_and_states(client):
    client.skills.write(skill_text("tides", "Tide tables", "one"), files={"data.bin": b"\xff"})
    assert client.skills.write(skill_text("tides", "Tide tables", "two"), name="tides").version == 2
    assert base64.b64decode(client.skills.get("tides", contents=True).contents["data.bin"]) == b"\xff"
    assert {each.version: each.current for each in client.skills.history("tides")} == {1: False, 2: True}
    assert "-one\n+two" in client.skills.diff("tides").diff
    assert client.skills.change("tides", "rollback").version == 1
    client.skills.write(skill_text("ebb", "Low water"))
    assert client.skills.merge("ebb", "tides").state == "applied"
    assert client.skills.change("tides", "pin").pinned


def test_an_unreadable_skill_is_listed_only_when_asked_for(agent, client):
    put(agent.workspace / ".agents/skills/good", skill_text("good", "Works"))
    put(agent.workspace / ".agents/skills/bad", "---\nname: [\n---\n")
    directory = str(agent.workspace)
    assert [skill.name for skill in client.skills.list(directory=directory)] == ["good"]
    assert isinstance(client.skills.list_with_invalid(directory=directory)[-1], InvalidSkill)


def test_a_skill_is_installed_from_a_hub(client, tmp_path):
    put(tmp_path / "hub/tides", skill_text("tides", "Tide tables"))
    commit = "git init -q && git add . && git -c user.name=t -c user.email=t@example.org commit -qm skills"
    subprocess.run(commit, shell=True, cwd=tmp_path / "hub", check=True)
    hub = client.skills.add_hub("team", f"file://{tmp_path}/hub")
    assert client.skills.hubs() == [hub]
    assert [skill.name for skill in client.skills.search_hubs("tide")] == ["team/tides"]
    [preview] = client.skills.install("team/tides", dry_run=True).preview
    assert client.skills.list() == []
    assert client.skills.install("team/tides", digests=[preview.digest]).installed == ["tides"]
    assert client.skills.remove_hub("team").removed == "team"


def test_a_checker_judges_the_skills_that_a_turn_used(agent, client):
    client.skills.write(skill_text("tides", "Tide tables"))
    turn = agent.run(profile={"extra": {"skills": ["tides"]}})
    assert [use.name for use in client.skills.used_in(turn.turn)] == ["tides"]
    assert [(use.ok, use.judge) for use in client.skills.report_outcome(turn.turn, False)] == [(False, "checker")]


def test_a_reviews_change_is_shown_and_undone(agent, client):
    assert client.learned.review(agent.run().turn, wait=60) == NoReview(status="none")
    agent.configure(learning={"review": "always"})
    turn = World(agent).turn("I live in Leeds", review=[remember("Lives in Leeds")])
    review = client.learned.review(turn.turn)
    assert isinstance(review, Review) and review.changes == client.learned.list()
    [change] = review.changes
    assert client.learned.get(change.id).subject == "Lives in Leeds"
    assert client.learned.decide(change.id, "undo").state == "undone"
    assert client.memory.list() == []


def test_a_curators_run_is_tried_made_and_undone(agent, client):
    world = World(agent)
    agent.configure(learning={"fade_days": 1})
    world.turn("Our depot is in Leeds", remember("The depot is in Leeds", target="memory"))
    agent.sql("UPDATE facts SET reinforced_at = now() - interval '100 days' WHERE owner = %s", agent.owner)
    tried = client.curator.get(client.curator.start(dry_run=True).id, wait=100)
    assert [isinstance(change, Change) for change in tried.changes] == [False]
    made = client.curator.get(client.curator.start().id, wait=100)
    assert [change.state for change in made.changes] == ["applied"]
    assert [change.state for change in client.curator.undo(made.id).changes] == ["undone"]
    assert {tried.id, made.id} <= {run.id for run in client.curator.list()}
