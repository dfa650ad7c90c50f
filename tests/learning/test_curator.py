import asyncio
from contextlib import suppress

from temporalio.service import RPCError

from tests.learning.world import PUT, create, remember
from tests.support.model import say, sh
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


def test_the_curators_model_decides_doubtful_pairs(world):
    world.turn("Go", sh(PUT), create("a"), create("b", description="Count inventory."))
    assert curate(world)["changes"] == []
    world.agent.configure(learning={"curator_model": {"name": "tidy"}})
    world.model.script(lambda request: say('{"same": true}' if request["model"] == "tidy" else "?"))
    assert [change["action"] for change in curate(world)["changes"]] == ["skill merged"]


def test_a_job_shields_its_skill_from_the_curator_and_follows_a_merge(world):
    world.turn("Go", sh(PUT), create("a"), create("b"))
    job = world.post("/v1/jobs", prompt="count", schedule="0 9 1 1 *", skills=["a"])
    assert curate(world)["changes"] == []
    world.post("/v1/skills/merge", skill="a", into="b")
    assert world.get(f"/v1/jobs/{job['id']}")["skills"] == ["b"]
    writers = "SELECT xmin::text FROM jobs WHERE owner = %s UNION SELECT xmin::text FROM skills WHERE owner = %s"
    assert len(world.agent.sql(writers, world.agent.owner, world.agent.owner)) == 1  # one transaction wrote all three


def test_the_schedule_curates_for_an_idle_owner(world):
    world.turn("Go", sh(PUT), create("a"), create("b"))
    world.agent.sql("UPDATE turns SET finished_at = now() - interval '1 hour' WHERE owner = %s", world.agent.owner)

    async def fire():
        handle = await world.agent.stack.schedule("curation")
        with suppress(RPCError):  # until the worker has made it
            await handle.trigger()
            return (await handle.describe()).schedule.spec.intervals[0].every.total_seconds()

    assert until(lambda: asyncio.run(fire())) == 6 * 3600
    until(lambda: states(world)["b"] == ("merged", 1))
