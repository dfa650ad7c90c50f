"""Caps in dollars. Every call of the scripted model costs $1."""

import asyncio
import subprocess
import sys
import threading
from datetime import UTC, datetime

import pytest

from perdure import SyncClient
from perdure.core import settings
from perdure.core.errors import NotFoundError, PerdureError, SettingsError
from perdure.runtime import caps
from tests.support.model import Raw, call, delta, refuse, say, sh
from tests.support.stack import until

PRICE = {"input": 10_000, "output": 0}


@pytest.fixture
def paying(agent):
    """A day's cap covers the whole home, so the other tests' calls are put aside."""
    agent.sql("UPDATE usage SET created_at = now() - interval '70 days'")
    agent.sql("DELETE FROM budget_grants")
    agent.configure(model={"price": PRICE})
    return agent


def counting(model, steps):
    model.script(*(sh(f"echo {n} >> log") for n in range(steps - 1)), say("done"))


def next_approval(agent, *decided):
    known = {each["id"] for each in decided}
    return until(lambda: [each for each in agent.client.approvals() if each["id"] not in known])[0]


def test_a_turn_waits_at_its_cap_across_a_restart_and_goes_on_at_the_same_step(paying, model):
    counting(model, 5)
    paying.configure(approvals={"timeout": 0.01})
    turn = paying.client.turn(paying.json("run", "go", "--budget", 2, "--yes", "--detach")["turn"])
    first = paying.approval()
    assert (first["kind"], first["expires_at"], first["reason"]) == (
        "budget",
        None,
        "turn has reached its budget of $2.00",
    )
    assert "$2.00 on conversation (custom/scripted, 2 calls)" in first["subject"]
    paying.stack.kill("worker", "temporal")
    waiting = paying.client.turn(turn.turn)
    assert (waiting.status, waiting.usage["cost"], len(model.requests)) == ("waiting", 2, 2)
    paying.cli("approve")
    second = next_approval(paying, first)
    assert len(model.requests) == 4 and "$4.00" in second["reason"]
    paying.client.approve(second["id"])
    ended = paying.wait(turn)
    assert (ended.reply, ended.usage["cost"], len(model.requests)) == ("done", 5, 5)
    assert (paying.workspace / "log").read_text().split() == ["0", "1", "2", "3"]


def test_a_grant_always_buys_a_step_and_a_denial_stops_the_turn(paying, model):
    counting(model, 5)
    turn = paying.submit(budget=0.1)
    paying.client.approve((first := paying.approval())["id"])
    paying.client.deny(next_approval(paying, first)["id"])
    assert (paying.wait(turn).status, len(model.requests)) == ("cancelled", 2)


def fanning_out(model, children):
    def respond(request):
        if request.user.startswith("child"):
            threading.Event().wait(0.1)  # so that calls would overlap, if they were let
            return say("child's answer")
        if request.step:
            return say("done")
        return call("delegate_task", tasks=[{"goal": f"child {n}"} for n in range(children)])

    model.respond = respond


@pytest.mark.parametrize("cap", ["turn", "day"])
def test_a_fan_out_passes_the_cap_by_no_more_than_one_call_and_asks_once(paying, model, cap):
    fanning_out(model, 8)
    paying.configure(budget={cap: 5.5})
    turn = paying.submit()
    waiting = "SELECT id FROM turns WHERE root_id = %s AND awaits IS NOT NULL"
    until(lambda: len(paying.sql(waiting, turn.turn)) == 3)
    (asked,) = paying.client.approvals()
    assert (len(model.requests), paying.client.turn(turn.turn).status) == (6, "waiting")
    assert "$5.00 on sub-agents" in asked["subject"]
    paying.client.approve(asked["id"])
    ended = paying.wait(turn)
    assert (ended.reply, ended.usage["cost"], ended.usage["prompt_tokens"]) == ("done", 10, 1000)


def test_a_denial_stops_the_whole_fan_out(paying, model):
    fanning_out(model, 6)
    turn = paying.submit(budget=2)
    paying.client.deny(paying.approval()["id"])
    assert paying.wait(turn).status == "cancelled"
    until(lambda: not paying.sql("SELECT FROM turns WHERE root_id = %s AND finished_at IS NULL", turn.turn))
    assert (len(model.requests), paying.client.approvals()) == (2, [])


def test_the_budget_in_tokens_counts_sub_agents(agent, model):
    fanning_out(model, 6)
    agent.configure(agent={"max_tokens": 300})
    turn = agent.run()
    assert "300 tokens" in turn.error
    assert (len(model.requests), turn.usage["total_tokens"]) == (3, 330)


@pytest.mark.parametrize("cap", ["day", "month"])
def test_turns_wait_for_the_day_or_month_to_turn(paying, model, cap):
    paying.configure(budget={cap: 1})
    paying.run()
    turn = paying.submit()
    assert "goes on by itself at 00:00" in paying.approval()["subject"]
    history = until(lambda: timers_of(paying, turn))
    assert 0 < history[0] <= (25 if cap == "day" else 31 * 24 + 1) * 3600
    # In place of that timer: the calls become earlier ones, and the turn looks again.
    paying.sql("UPDATE usage SET created_at = now() - interval '35 days'")
    paying.sql("SELECT pg_notify('perdure', %s)", f'wake\n{{"turn": "{turn.turn}"}}')
    assert (paying.wait(turn).reply, paying.client.approvals()) == ("ok", [])


def timers_of(agent, turn):

    async def read():
        history = await (await agent.stack.temporal()).get_workflow_handle(f"turn-{turn.turn}").fetch_history()
        timers = (event.timer_started_event_attributes for event in history.events)
        return [timer.start_to_fire_timeout.seconds for timer in timers if timer.timer_id]

    return asyncio.run(read())


@pytest.mark.parametrize(
    ("now", "day", "month"),
    [
        ("2026-03-29T12:00", ("2026-03-28T23:00", "2026-03-29T22:00"), ("2026-02-28T23:00", "2026-03-31T22:00")),
        ("2026-12-31T23:30", ("2026-12-31T23:00", "2027-01-01T23:00"), ("2026-12-31T23:00", "2027-01-31T23:00")),
    ],
)
def test_days_and_months_are_those_of_the_homes_zone(now, day, month):
    loaded = settings.parse('[budget]\nday = 1\nmonth = 2\n[jobs]\ntimezone = "Europe/Berlin"')
    found = caps.of_calendar(loaded, datetime.fromisoformat(now).replace(tzinfo=UTC))
    assert [tuple(f"{at.astimezone(UTC):%Y-%m-%dT%H:%M}" for at in (cap.since, cap.until)) for cap in found] == [
        month,
        day,
    ]


def test_a_guests_calls_count_and_only_the_owner_can_allow_more(paying, model):
    paying.configure(budget={"day": 1})
    with SyncClient(paying.home.path, owner=f"{paying.owner}+guest.telegram.1") as guest:
        guest.run("hi")
        theirs, own = guest.submit("again"), paying.submit()
        asked = until(lambda: len(found := paying.client.approvals()) == 2 and found)
        assert "$1.00 on guests" in asked[0]["subject"] and guest.approvals() == []
        assert guest.get("/v1/usage")["budgets"] == []
        with pytest.raises(NotFoundError):
            guest.approve(asked[0]["id"])
        paying.client.approve(asked[0]["id"])
        # One yes is one more dollar, for whichever of the two comes first.
        paying.client.approve(next_approval(paying, *asked)["id"])
        assert guest.wait(theirs.turn).reply == paying.wait(own).reply == "ok"
    found = paying.json("usage")
    assert (found["total"]["cost"], found["budgets"]) == (3, [{"period": "day", "limit": 3, "spent": 3}])


def test_a_review_spends_its_turns_budget(paying, model):
    paying.configure(learning={"review": "always"})
    assert paying.run(budget=1).reply == "ok"
    assert "stops the review" in paying.approval()["subject"] and len(model.requests) == 1


def test_a_job_has_a_cap_for_each_run(paying, model):
    counting(model, 2)
    job = paying.json("cron", "add", "@yearly", "go", "--budget", 1)
    turn = paying.client.turn(paying.client.request("POST", f"/v1/jobs/{job['id']}/run")["turn"])
    asked = paying.approval()
    assert job["budget"] == 1 and "run of a job" in asked["reason"]
    paying.client.approve(asked["id"])
    assert paying.wait(turn).reply == "done"
    assert paying.json("cron", "edit", job["id"], "--budget", 0)["budget"] is None


def test_a_call_outside_a_turn_is_refused_at_the_cap(paying, model):
    paying.configure(budget={"day": 1})
    paying.run()
    paying.client.request("POST", "/v1/memory", {"text": "Likes tea"})
    with pytest.raises(PerdureError, match=r"budget\.day"):
        paying.client.request("POST", "/v1/memory/ask", {"question": "Tea?"})
    assert len(model.requests) == 1


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_an_abandoned_call_is_counted_and_a_refused_one_is_not(paying, model, how):
    begun, release = threading.Event(), threading.Event()
    model.in_order(refuse(500), Raw([delta(content="half"), begun.set, lambda: release.wait(60)]), say("whole"))
    turn = paying.submit()
    assert begun.wait(60)
    if how == "stop":
        paying.client.stop(turn.turn)
    else:
        paying.stack.kill("worker")
    ended = paying.wait(turn)
    release.set()
    total = paying.json("usage")["total"]
    assert (total["calls"], total["estimated_calls"]) == (1 + (how == "kill"), 1)
    assert ended.usage["prompt_tokens"] > model.requests[1].size // 8 and ended.usage["cost"] > 1


def test_a_cap_on_a_model_with_no_price_is_refused_and_its_cost_is_unknown(agent, model):
    assert "model.price" in agent.json("run", "hi", "--budget", 1, code=2)["error"]["message"]
    assert "model.price" in agent.cli("cron", "add", "@yearly", "go", "--budget", 1, code=2).stderr
    assert "cost unknown" in agent.cli("run", "hi").stderr
    assert agent.cli("usage").stdout.split()[-1] == "unknown"
    agent.configure(model={"price": PRICE, "fallbacks": [{"base_url": model.url, "name": "spare"}]}, budget={"day": 1})
    with pytest.raises(SettingsError, match=r"custom/spare .* under model\.fallbacks"):
        agent.submit()
    assert len(model.requests) == 1


@pytest.mark.parametrize("amount", ["0", "-1", "nan", "inf", "lots"])
def test_a_budget_is_a_positive_amount(fresh, amount):
    assert "--budget" in fresh.cli("run", "hi", f"--budget={amount}", code=2).stderr


def test_a_new_home_gets_a_budget_if_its_model_has_a_price_and_an_older_one_never(fresh):
    def budget_after(*arguments):
        fresh.home.config.unlink(missing_ok=True)
        fresh.cli("model", *arguments, "--base-url", fresh.model.url)
        return settings.load(fresh.home).budget

    assert budget_after("custom/claude-sonnet-5-6").day == 20
    assert not budget_after("custom/unheard-of").is_set
    fresh.home.folder("stack")
    assert not budget_after("custom/claude-sonnet-5-6").is_set


def test_a_batch_says_that_it_waits_at_the_cap(paying):
    paying.configure(budget={"day": 1})
    (paying.workspace / "items.jsonl").write_text('{"prompt": "one"}\n{"prompt": "two"}\n')
    command = [sys.executable, "-m", "perdure", "batch", "run", "items.jsonl", "--out=o", "--concurrency=1"]
    options = {"cwd": paying.workspace, "env": paying.environment(), "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as batch:
        told = next(line for line in batch.stderr if "perdure approve" in line)
        paying.cli(*told.split("`")[1].split()[1:])
        batch.communicate()
    assert batch.returncode == 0 and "budget of $1.00" in told


def test_a_grant_does_not_add_to_a_cap_that_is_set_later(paying):
    paying.configure(budget={"day": 1})
    paying.run()
    turn = paying.submit()
    paying.client.approve(paying.approval()["id"])
    paying.wait(turn)
    assert paying.client.get("/v1/usage")["budgets"] == [{"period": "day", "limit": 2, "spent": 2}]
    paying.configure(budget={"day": 3})
    assert paying.client.get("/v1/usage")["budgets"][0]["limit"] == 3


def test_a_steering_message_cannot_change_the_budget(paying, model):
    counting(model, 2)
    turn = paying.submit(budget=1)
    paying.approval()
    with pytest.raises(PerdureError, match="perdure approve"):
        paying.submit(session=turn.session, mode="steer", budget=5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[budget]\nturn = true", "budget.turn"), ("[model]\nprice = {input = 3e-6, output = 15e-6}", "one token")],
)
def test_an_amount_that_cannot_be_meant_is_refused(text, cause):
    with pytest.raises(SettingsError, match=cause):
        settings.parse(text)
