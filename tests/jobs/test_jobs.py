import asyncio
import json
import os
import shutil
import signal
import threading
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.service import RPCError

from perdure import SyncClient
from perdure.cli.main import build_app
from perdure.core.errors import NotFoundError, UsageError
from perdure.infra import stack
from tests.learning.world import skill_text
from tests.support.model import Raw, call, echo_results, refuse, say, sh
from tests.support.stack import until


@pytest.fixture(autouse=True)
def _no_job_outlives_its_test(agent):
    yield
    for job in agent.client.get("/v1/jobs"):
        agent.client.request("DELETE", f"/v1/jobs/{job['id']}")


def add(agent, schedule="@yearly", **fields):
    body = {"prompt": "check", "schedule": schedule, "timezone": "UTC", "directory": str(agent.workspace)}
    return agent.client.request("POST", "/v1/jobs", body | fields)


def runs(agent, job, *statuses):
    found = agent.client.get(f"/v1/jobs/{job['id']}/runs", limit=1000)[::-1]
    return [run for run in found if not statuses or run["status"] in statuses]


def run_now(agent, job):
    return agent.client.wait(agent.client.request("POST", f"/v1/jobs/{job['id']}/run")["turn"], 100)


def described(agent, job):
    """The job's Schedule as Temporal has it, or None."""

    async def describe():
        return await (await agent.stack.schedule(f"job-{job['id']}")).describe()

    try:
        return asyncio.run(describe())
    except RPCError:
        return None


def cron_next(capsys, *arguments):
    build_app()(["cron", "next", *map(str, arguments), "--json"], result_action="return_value")
    return json.loads(capsys.readouterr().out)


def was_off_since(agent, job, due):
    agent.sql("UPDATE jobs SET next_at = %s WHERE id = %s", due, job["id"])


def test_temporal_fires_an_interval_at_the_times_that_cron_next_gives(agent, capsys):
    job = agent.json("cron", "add", "every 2s", "check", "--tz", "Asia/Tokyo", "--overlap", "allow")
    start = (datetime.fromisoformat(job["next_at"]) - timedelta(seconds=2)).isoformat()
    promised = cron_next(capsys, "every 2s", "--tz", "Asia/Tokyo", "--after", start, "--count", 200)
    until(lambda: described(agent, job))
    until(lambda: len(runs(agent, job, "completed")) >= 2 and described(agent, job).info.num_actions >= 2)
    fired = {action.scheduled_at for action in described(agent, job).info.recent_actions}
    ran = {datetime.fromisoformat(run["due_at"]) for run in runs(agent, job)}
    assert fired & ran and fired | ran <= set(map(datetime.fromisoformat, promised))


@pytest.mark.parametrize(
    ("line", "zone"),
    [("30 2 25-31 3,10 0", "Europe/Berlin"), ("30 2 * 3 0#2", "America/New_York"), ("30 1 * 11 0#1", "America/Denver")],
)
def test_temporal_plans_the_times_that_cron_next_gives_over_clock_changes(agent, capsys, line, zone):
    job = add(agent, line, timezone=zone)
    planned = until(lambda: described(agent, job)).info.next_action_times
    promised = cron_next(capsys, line, "--tz", zone, "--count", len(planned))
    assert len(planned) >= 5 and planned == [datetime.fromisoformat(time) for time in promised]


@pytest.mark.slow
def test_temporal_fires_a_cron_line_at_the_time_that_cron_next_gives(agent):
    job = add(agent, "* * * * *", timezone="Asia/Kathmandu")
    promised = agent.json("cron", "next", "* * * * *", "--tz", "Asia/Kathmandu", "--after", job["created_at"])
    (action,) = until(lambda: (found := described(agent, job)) and found.info.recent_actions, 120)
    assert action.scheduled_at == datetime.fromisoformat(promised[0])
    assert datetime.fromisoformat(until(lambda: runs(agent, job))[0]["due_at"]) == action.scheduled_at


def test_a_one_off_runs_once_and_leaves_no_schedule(agent, model):
    model.script(sh("pwd"), echo_results)
    job = add(agent, "in 3s")
    (run,) = until(lambda: runs(agent, job, "completed"))
    assert (run["reply"].strip(), run["late"]) == (str(agent.workspace), False)
    assert agent.client.get(f"/v1/jobs/{job['id']}")["state"] == "done"
    until(lambda: not described(agent, job))


def test_a_reminder_outlives_a_stop_and_the_loss_of_temporal_and_is_marked_late(agent, model):
    agent.configure(jobs={"grace": 0.5})
    reminder, yearly = add(agent, "in 1h", prompt="water the plants"), add(agent)
    data = os.path.dirname(agent.stack.services["temporal"]["data"])
    os.kill(stack.status(agent.home)["supervisor"], signal.SIGKILL)
    agent.stack.kill("worker", "temporal")
    due = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=3)
    agent.sql("UPDATE jobs SET next_at = %s, schedule = %s WHERE id = %s", due, due.isoformat(), reminder["id"])
    agent.stack.kill("postgres")
    shutil.rmtree(data)
    agent.stack.up()
    (run,) = until(lambda: runs(agent, reminder, "completed"))
    assert run["late"] and f"was due at {due.isoformat()}" in model.requests[0].user
    assert "completed, late" in agent.cli("cron", "history").stdout
    until(lambda: described(agent, yearly))


def test_after_a_sleep_each_job_follows_its_own_catch_up_rule(agent):
    last = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(days=2)
    line = f"{last.minute} {last.hour} * * {last.isoweekday()}"
    made = {rule: add(agent, line, catch_up=rule) for rule in ("latest", "all", "skip", "1d", "3d")}
    for job in made.values():
        was_off_since(agent, job, last - timedelta(weeks=2))
    expected = {
        "latest": ["missed", "completed"],
        "all": ["completed"] * 3,
        "skip": ["missed"],
        "1d": ["missed"],
        "3d": ["missed", "completed"],
    }
    until(lambda: {rule: [run["status"] for run in runs(agent, job)] for rule, job in made.items()} == expected)
    assert runs(agent, made["skip"])[0]["note"].startswith("3 runs missed")
    assert datetime.fromisoformat(runs(agent, made["latest"])[1]["due_at"]) == last
    assert {job["next_at"] for job in agent.client.get("/v1/jobs")} == {(last + timedelta(weeks=1)).isoformat()}


@pytest.mark.parametrize(
    ("overlap", "expected"),
    [("skip", ["running", "skipped"]), ("queue", ["running", "queued", "skipped"]), ("replace", ["cancelled"])],
)
def test_a_run_that_is_still_going_meets_the_overlap_rule(agent, model, overlap, expected):
    release = threading.Event()
    model.script(Raw([lambda: release.wait(120), *say("done").chunks]))
    job = add(agent, "every 1s", overlap=overlap)
    try:
        until(lambda: [run["status"] for run in runs(agent, job) if not run["late"]][: len(expected)] == expected)
    finally:
        release.set()


def test_a_job_ends_after_its_repeats(agent):
    job = add(agent, "every 1s", repeat=2, overlap="allow")
    until(lambda: agent.client.get(f"/v1/jobs/{job['id']}")["state"] == "done")
    assert len([run for run in runs(agent, job) if run["turn"]]) == 2


def test_the_commands_pause_edit_run_and_remove(agent, model):
    job = agent.json("cron", "add", "0 9 * * *", "say hello", "--name", "a/greeting", "--tz", "Europe/Berlin")
    assert agent.json("cron", "pause", job["id"])["next_at"] is None
    until(lambda: (found := described(agent, job)) and found.schedule.state.paused)
    agent.cli("cron", "edit", "a-greeting", "--schedule", "15 7 * * *", "--skill", "tidy", "--name", "greeting")
    assert "T07:15:00+0" in agent.json("cron", "resume", "greeting")["next_at"]
    until(lambda: described(agent, job).info.next_action_times[0].minute == 15)
    assert agent.cli("cron", "run", "greeting").stdout == "ok\n"
    assert [(each["name"], each["skills"], each["last_status"]) for each in agent.json("cron", "list")] == [
        ("greeting", ["tidy"], "completed")
    ]
    assert " 07:15\t" in agent.cli("cron", "list", env={"TZ": "UTC"}).stdout
    agent.cli("cron", "rm", "greeting")
    until(lambda: not described(agent, job))


@pytest.mark.parametrize(
    "fault",
    [
        {"schedule": "2020-01-01T00:00"},
        {"timezone": "Mars/Base"},
        {"backend": "no"},
        {"catch_up": "x"},
        {"prompt": " "},
    ],
)
def test_a_bad_job_is_refused(agent, fault):
    with pytest.raises(UsageError):
        add(agent, **fault)
    assert agent.client.get("/v1/jobs") == []


def test_a_key_makes_one_job_and_other_owners_cannot_see_it(agent):
    job = add(agent, key="k", paused=True)
    assert add(agent, key="k")["id"] == job["id"]
    with SyncClient(agent.home.path, owner="stranger") as other, pytest.raises(NotFoundError):
        other.request("DELETE", f"/v1/jobs/{job['id']}")


def test_failures_are_reported_as_turns_with_the_delivery_target(agent, model):
    model.script(refuse(401, "bad key"))
    job = add(agent, deliver="telegram:1", skills=["tidy"])
    assert "bad key" in run_now(agent, job).error
    shutil.rmtree(agent.workspace)
    failed = run_now(agent, job)
    assert "could not start" in failed.error and len(runs(agent, job, "failed")) == 2
    extra = agent.sql("SELECT profile FROM turns WHERE id = %s", failed.turn)[0]["profile"]["extra"]
    assert (extra["deliver"], extra["skills"]) == ("telegram:1", ["tidy"])


def test_a_risky_command_is_put_to_the_owner_and_denied_on_timeout(agent, model):
    agent.configure(approvals={"timeout": 0.3})
    (agent.workspace / "build").mkdir()
    made = agent.use(call("cronjob", action="create", prompt="clean", schedule="@yearly"), yes=True)
    model.script(sh("rm -rf build"), echo_results)
    turn = run_now(agent, json.loads(made[0]))
    assert "nobody approved it in time" in turn.reply and (agent.workspace / "build").exists()
    assert agent.events(turn, "approval")


def test_a_job_cannot_make_jobs(agent, model):
    model.script(call("cronjob", action="create", prompt="more", schedule="@daily"), echo_results)
    assert "not allowed" in run_now(agent, add(agent)).reply
    assert len(agent.client.get("/v1/jobs")) == 1


def test_nor_can_a_sub_agent_of_a_job(agent, model):
    def first(request):
        if "make one" in request.user:
            return call("cronjob", action="create", prompt="more", schedule="@daily")
        return call("delegate_task", tasks=[{"goal": "make one"}])

    model.script(first, echo_results)
    assert "not allowed" in run_now(agent, add(agent)).reply


def test_the_model_manages_jobs(agent):
    made, changed, paused, listed, removed = map(
        json.loads,
        agent.use(
            call("cronjob", action="create", name="tea", prompt="Remind me", schedule="in 2h"),
            call("cronjob", action="update", job_id="tea", prompt="Remind me of tea"),
            call("cronjob", action="pause", job_id="tea"),
            call("cronjob", action="list"),
            call("cronjob", action="remove", job_id="tea"),
        ),
    )
    assert made["deliver"].startswith("session:") and changed["next_at"] == made["next_at"]
    assert (paused["state"], listed[0]["prompt"], removed) == ("paused", "Remind me of tea", {"removed": made["id"]})


def test_a_job_has_no_more_rights_than_the_chat_that_made_it(agent, model):
    add(agent, name="private")
    made, listed = agent.use(
        call("cronjob", action="create", prompt="look", schedule="@yearly"),
        call("cronjob", action="list"),
        profile={"without": ["terminal"], "recall": False},
    )
    assert "private" not in listed
    model.script(sh("echo hello"), echo_results)
    assert "not allowed" in run_now(agent, json.loads(made)).reply


def test_jobs_follow_a_skill_that_is_merged_and_go_back_when_that_is_undone(agent):
    client = agent.client
    for name in "ab":
        client.skills.write(skill_text(name, f"About {name}"))
    edited, _, _, removed = (add(agent, skills=[*names])["id"] for names in ("ac", "ab", "b", "a"))
    merge = client.skills.merge("a", "b")
    assert [job.skills for job in client.jobs.list()] == [["b", "c"], ["b"], ["b"], ["b"]]

    client.jobs.edit(edited, skills=["d", "b"])
    client.jobs.remove(removed)
    client.learned.decide(merge.id, "undo")
    assert [job.skills for job in client.jobs.list()] == [["d", "a"], ["a", "b"], ["b"]]
