import json
import re

import pytest

from perdure.core.errors import ConflictError
from tests.learning.world import PUT, create, remember
from tests.support.model import call, refuse, say, sh
from tests.support.stack import until


def curate(world, **body):
    run = world.post("/v1/curator/runs", **body)
    report = world.get(f"/v1/curator/runs/{run['id']}", wait=100)
    assert report["status"] == "completed", report
    return report


def states(world):
    return {name: (skill["state"], skill["version"]) for name, skill in world.skills().items()}


def age(world, days):
    """Move the library 100 days into the past, on `days` of which there was a chat."""
    sql, owner = world.agent.sql, world.agent.owner
    for day in range(days):
        sql("UPDATE turns SET created_at = now() - make_interval(days => %s) WHERE id = %s", day, world.turn("hi").turn)
    sql("UPDATE skills SET touched_at = now() - interval '100 days' WHERE owner = %s", owner)
    sql("UPDATE facts SET reinforced_at = now() - interval '100 days' WHERE owner = %s", owner)


def test_only_days_of_use_age_a_skill_and_only_the_agents_skills_are_touched(world):
    world.agent.configure(learning={"stale_days": 2, "archive_days": 3, "fade_days": 3})
    for n in range(20):
        world.write_skill(f"mine{n}", "The same as all the others")
    world.turn("Our depot is in Leeds", sh(PUT), create(), remember("The depot is in Leeds", target="memory"))
    age(world, 0)
    assert curate(world)["changes"] == []
    age(world, 3)
    before = states(world)
    assert "skill archived: tally" in world.agent.cli("curator", "run", "--dry-run").stdout and states(world) == before
    report = curate(world)
    assert states(world) == before | {"tally": ("archived", 1)} and world.facts() == []
    world.post(f"/v1/curator/runs/{report['id']}/undo")
    assert states(world) == before and world.facts() == ["The depot is in Leeds"]
    assert curate(world)["changes"] == []


def test_duplicates_are_merged_and_the_run_can_be_undone(world):
    longer = f"Request: add 5 bolts\nCommand: {PUT}\n\nQuick."
    world.turn("Go", sh(PUT), create("a"), create("b", longer))
    report = curate(world)
    assert states(world) == {"a": ("active", 2), "b": ("merged", 1)}
    assert world.get("/v1/skills/a")["body"] == longer
    world.post(f"/v1/curator/runs/{report['id']}/undo")
    assert states(world) == {"a": ("active", 1), "b": ("active", 1)}


def test_a_merge_that_waits_does_not_bring_back_what_the_user_has_rolled_back(world):
    peek = "./tally peek --item nuts"
    patches = [call("skill_manage", action="patch", name=name, content=f"Command: {peek}") for name in "ab"]
    world.turn("Go", sh(PUT), sh(peek), create("a"), create("b"), *patches)
    world.agent.configure(learning={"approve": "all"})
    [merge] = curate(world)["changes"]
    world.post("/v1/skills/b/rollback")
    with pytest.raises(ConflictError):
        world.post(f"/v1/learned/{merge['id']}/approve")
    assert states(world) == {"a": ("active", 2), "b": ("active", 1)}


def test_the_curators_model_decides_doubtful_pairs(world):
    world.turn("Go", sh(PUT), create("a"), create("b", description="Count inventory."))
    assert curate(world)["changes"] == []  # the main model gives no answer
    world.agent.configure(learning={"curator_model": {"name": "tidy"}})
    world.model.script(lambda request: say('{"same": true}' if request["model"] == "tidy" else "?"))
    assert [change["action"] for change in curate(world)["changes"]] == ["skill merged"]


def test_three_wordings_of_one_deploy_are_merged_and_its_twin_is_not_whatever_the_model_says(world):
    (world.agent.workspace / "ship").write_text("#!/bin/sh\n")
    (world.agent.workspace / "ship").chmod(0o755)
    live = "./ship billing --env production"
    staging = "./ship billing --env staging"
    world.turn(
        "Go",
        sh(live),
        sh(staging),
        create("deploy", f"Command: {live}", "Deploy billing"),
        create("release", f"To put it before customers, run `{live}`.", "Release the invoicing service"),
        create("go-live", f"Going live takes one step:\n\n```sh\n{live}\n```", "Roll out payments code"),
        create("twin", f"Command: {staging}", "Deploy billing"),
    )
    world.model.script(say('```json\n{"same": true}\n```'))
    asked = len(world.model.requests)
    assert [change["subject"] for change in curate(world, dry_run=True)["changes"]] == ["release, go-live"]
    report = curate(world)
    assert len(world.model.requests) == asked + 2  # for both runs
    merged = {"deploy": ("active", 2), "release": ("merged", 1), "go-live": ("merged", 1), "twin": ("active", 1)}
    assert states(world) == merged
    world.post(f"/v1/curator/runs/{report['id']}/undo")
    assert curate(world)["changes"] == []


def test_the_curator_takes_back_its_own_pin_once_the_skill_fails_but_not_the_users(world):
    world.turn("Go", sh(PUT), create("a"))
    world.write_skill("mine", "Sweep the floor")
    world.post("/v1/skills/mine/pin")

    def use(ok, times):
        sql = """INSERT INTO skill_uses (owner, skill_id, version, how, ok, judge)
                 SELECT owner, id, version, 'recalled', %s, 'exit_code' FROM skills, generate_series(1, %s)
                 WHERE owner = %s"""
        world.agent.sql(sql, ok, times, world.agent.owner)
        return [(change["action"], change["subject"]) for change in curate(world)["changes"]]

    assert use(True, 17) == [("skill pinned", "a")]
    peek = "./tally peek --item nuts"
    world.turn("Look", sh(peek), call("skill_manage", action="patch", name="a", content=f"Command: {peek}"))
    assert states(world)["a"] == ("active", 2)  # its own pin holds back no repair
    assert use(False, 1) == [("skill unpinned", "a")]
    assert world.skills()["mine"]["pinned"]


def judge_homes(request):
    """Of the pairs that it is shown, two homes contradict each other."""
    homes = re.findall(r'(?m)^(\d+)\. "Lives in \w+" \| "Lives in \w+"$', request.user)
    return say(json.dumps({"same": [], "contradicting": list(map(int, homes))}))


def test_added_facts_are_compared_in_one_batch_and_a_new_home_supersedes_the_old(world):
    world.agent.configure(learning={"review": "auto"})
    world.model.in_order(refuse(400, "no response_format here"), judge_homes)
    liked = ["Likes tea", "Likes coffee", *(f"Likes drink number {n}" for n in range(20))]
    for text in ["Lives in Berlin", *liked, "Lives in Lisbon"]:
        world.post("/v1/memory", text=text, kind="user")
    until(lambda: "Lives in Berlin" not in world.facts())
    assert sorted(world.facts()) == sorted([*liked, "Lives in Lisbon"])
    assert len(world.model.requests) <= 3

    change = world.agent.client.learned.list(limit=1)[0]
    assert (change.action, change.subject) == ("fact superseded", "Lives in Lisbon")
    world.agent.client.learned.decide(change.id, "undo")
    assert curate(world)["changes"] == []
    assert {"Lives in Berlin", "Lives in Lisbon"} <= {*world.facts()}


def test_with_reviews_off_only_a_curators_run_compares_facts(world):
    world.model.respond = judge_homes
    for city in ("Berlin", "Lisbon", "Porto"):
        world.post("/v1/memory", text=f"Lives in {city}")
    assert world.agent.sql("SELECT fact_id FROM facts_to_compare WHERE owner = %s", world.agent.owner) == []
    assert len(curate(world, dry_run=True)["changes"]) == 2
    curate(world)
    assert world.facts() == ["Lives in Porto"]
    assert len(world.model.requests) == 1


def test_a_job_shields_its_skill_from_the_curator_and_follows_a_merge(world):
    world.turn("Go", sh(PUT), create("a"), create("b"))
    job = world.post("/v1/jobs", prompt="count", schedule="0 9 1 1 *", skills=["a"])
    assert curate(world)["changes"] == []
    unsynced = "SELECT 1 FROM jobs WHERE id = %s AND sync_at <= now()"
    until(lambda: not world.agent.sql(unsynced, job["id"]))  # or the reconciler may be the row's last writer
    world.post("/v1/skills/merge", skill="a", into="b")
    assert world.get(f"/v1/jobs/{job['id']}")["skills"] == ["b"]
    writers = "SELECT xmin::text FROM jobs WHERE owner = %s UNION SELECT xmin::text FROM skills WHERE owner = %s"
    assert len(world.agent.sql(writers, world.agent.owner, world.agent.owner)) == 1  # one transaction wrote all three


def test_the_schedule_curates_for_each_idle_owner(world):
    agent = world.agent
    agent.configure(learning={"curator": True})
    agent.sql(  # the other tests' owners have just been curated
        """INSERT INTO curator_runs (id, owner, dry_run, settings, finished_at)
           SELECT 'before-' || owner, owner, false, '{}', now()
           FROM (SELECT owner FROM facts UNION SELECT owner FROM skills) known WHERE owner <> %s""",
        agent.owner,
    )
    world.turn("Go", sh(PUT), create("a"), create("b"))
    agent.sql("UPDATE turns SET finished_at = now() - interval '1 hour' WHERE owner = %s", agent.owner)
    with agent.for_owner(f"{agent.owner}-2").client as with_own_facts:
        with_own_facts.request("POST", "/v1/memory", {"text": "Keeps bees"})
        assert agent.stack.trigger("curation").spec.intervals[0].every.total_seconds() == 6 * 3600
        until(lambda: states(world)["b"] == ("merged", 1))
        until(lambda: [run.status for run in with_own_facts.curator.list()] == ["completed"])
