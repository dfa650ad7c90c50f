"""What Temporal shows is what happened, and what is done there holds."""

import asyncio
import json
from datetime import timedelta

import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import WorkflowFailureError
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer

from perdure.core.failures import cause_in
from perdure.workers.registered import WORKFLOWS
from tests.support.model import call, refuse, say, sh
from tests.support.stack import is_gone, until
from tests.support.workflows import start, waiting_at

STEP_COST = 0.00011


@pytest.fixture
def temporal(agent):
    agent.configure(model={"price": {"input": 1.0, "output": 1.0}})
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        yield Temporal(runner.run, runner.run(agent.stack.temporal()))


class Temporal:
    def __init__(self, run, client):
        self.run, self.client = run, client

    def do(self, verb, name):
        return self.run(getattr(self.client.get_workflow_handle(name), verb)())

    def ending(self, name):
        until(lambda: self.do("describe", name).close_time)
        return self.do("describe", name).status.name

    def labels(self, turn):
        found = self.do("describe", f"turn-{turn}").typed_search_attributes
        return {pair.key.name.removeprefix("Perdure"): pair.value for pair in found}

    def listed(self, query):
        async def ids():
            return {each.id async for each in self.client.list_workflows(query)}

        return self.run(ids())

    def replay(self, name):
        replayer = Replayer(workflows=WORKFLOWS, data_converter=pydantic_data_converter)
        self.run(replayer.replay_workflow(self.do("fetch_history", name)))


def pid_in(file):
    return int(until(lambda: file.exists() and file.read_text()))


def test_a_history_names_each_call_is_searchable_and_holds_no_text(agent, model, temporal):
    model.script(call("read_file", path="plans"), sh("cat plans; sleep 1"), say("a private reply"))
    (agent.workspace / "plans").write_text("a private output")
    turn = agent.run("a private message")
    temporal.do("result", f"conversation-{turn.session}")
    events = temporal.do("fetch_history", f"turn-{turn.turn}").events
    scheduled = [event for event in events if event.HasField("activity_task_scheduled_event_attributes")]
    summaries = [json.loads(event.user_metadata.summary.data) for event in scheduled]
    assert {"Model, step 1", "terminal: cat plans; sleep 1", "Model, step 3"} <= set(summaries)
    markers = [event.marker_recorded_event_attributes.details["data"].payloads for event in events]
    types = [json.loads(payloads[0].data)["activity_type"] for payloads in markers if payloads]
    assert "run_tool • read_file: plans" in types
    assert not any(b"private" in event.SerializeToString() for event in events)

    assert temporal.labels(turn.turn).items() >= {"Title": "Chat in workspace", "Model": "custom/scripted"}.items()
    assert temporal.labels(turn.turn)["Cost"] == pytest.approx(3 * STEP_COST)
    of_session = f"PerdureSession = '{turn.session}' AND PerdureKind = 'chat'"
    assert temporal.listed(of_session) == {f"turn-{turn.turn}", f"conversation-{turn.session}"}
    by_labels = "PerdureTitle = 'workspace' AND PerdureModel = 'custom/scripted' AND PerdureCost > 0.0003"
    until(lambda: temporal.listed(f"{of_session} AND {by_labels}") == {f"turn-{turn.turn}"})
    temporal.replay(f"turn-{turn.turn}")


def test_a_title_is_a_name_and_a_message_only_on_request(agent, temporal):
    first = agent.run("Mend the gate")
    agent.client.sessions.change(first.session, title="Garden")
    assert temporal.labels(agent.run(session=first.session).turn)["Title"] == "Garden"
    job = agent.client.jobs.add("@yearly", "Water the a/b beds")
    run = agent.wait(agent.client.jobs.run(job.id))
    agent.client.jobs.remove(job.id)
    assert temporal.labels(run.turn).items() >= {"Title": f"Job {job.id}", "Parent": f"job:{job.id}"}.items()
    agent.configure(temporal={"message_titles": True})
    assert temporal.labels(agent.run("Mend the gate").turn)["Title"] == "Mend the gate"


def test_a_failed_turn_is_a_failed_workflow_and_its_conversation_goes_on(agent, model, temporal):
    model.in_order(refuse(400, "No such model"), say("fine"))
    failed = agent.submit()
    assert agent.run(session=failed.session).reply == "fine"
    with pytest.raises(WorkflowFailureError) as raised:
        temporal.do("result", f"turn-{failed.turn}")
    assert "No such model" in raised.value.cause.message and len(model.requests) == 2
    assert temporal.ending(f"conversation-{failed.session}") == "COMPLETED"
    temporal.replay(f"turn-{failed.turn}")
    temporal.replay(f"conversation-{failed.session}")


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("Line 3: RuntimeError: terminal: a private output", "Line 3: RuntimeError"),
        ("The answer does not meet its schema: 'private' is not a number", "The answer does not meet its schema"),
        ("Stopped, since it came no nearer to its goal. The judge says: private", None),
        ("The set-up failed:\nprivate", "The set-up failed:"),
    ],
)
def test_a_cause_quotes_no_text(error, cause):
    assert cause_in(error) == (cause or "Stopped, since it came no nearer to its goal.")


def test_a_stopped_turn_is_cancelled_and_says_meanwhile_what_it_waits_for(agent, model, temporal):
    model.script(call("clarify", question="Which?"), sh("rm -rf build"))
    turn = agent.submit()
    question = agent.approval()
    until(lambda: f"turn-{turn.turn}" in temporal.listed("PerdureWaitsFor = 'answer'"))
    agent.client.answer(question["id"], "That")
    until(lambda: temporal.labels(turn.turn).get("WaitsFor") == "approval")
    assert temporal.labels(turn.turn)["Cost"] == pytest.approx(2 * STEP_COST)
    agent.client.stop(turn.turn)
    assert temporal.ending(f"turn-{turn.turn}") == "CANCELED" and "WaitsFor" not in temporal.labels(turn.turn)
    assert temporal.ending(f"conversation-{turn.session}") == "COMPLETED"
    temporal.replay(f"turn-{turn.turn}")


@pytest.mark.parametrize("verb", ["cancel", "terminate"])
@pytest.mark.parametrize("workflow", ["turn", "conversation"])
def test_cancel_and_terminate_stop_a_turn_and_its_commands_for_good(agent, model, temporal, verb, workflow):
    model.script(sh("echo $$ > behind; exec sleep 600", background=True), sh("echo $$ > front; exec sleep 600"))
    turn = agent.submit()
    pids = [pid_in(agent.workspace / name) for name in ("behind", "front")]
    temporal.do(verb, f"turn-{turn.turn}" if workflow == "turn" else f"conversation-{turn.session}")
    assert agent.wait(turn).status == "cancelled"
    until(lambda: all(map(is_gone, pids)))
    until(lambda: not agent.sql("SELECT 1 FROM commands WHERE owner = %s AND NOT told", agent.owner))
    assert len(model.requests) == 2 and len(agent.client.sessions.turns(turn.session)) == 1

    model.script(say("again"))
    assert agent.run(session=turn.session).reply == "again"


def test_a_turn_that_was_terminated_while_no_worker_ran_stays_stopped(agent, model, temporal):
    model.script(sh("rm -rf build; touch ran"), say("done"))
    turn = agent.submit()
    approval = agent.approval()
    with agent.stack.frozen("worker"):
        temporal.do("terminate", f"turn-{turn.turn}")
        agent.sql("UPDATE approvals SET state = 'approved' WHERE id = %s", approval["id"])
    assert agent.wait(turn).status == "cancelled" and not (agent.workspace / "ran").exists()


@pytest.mark.parametrize("verb", ["cancel", "terminate"])
def test_a_fan_out_and_a_watch_can_be_ended_alone(agent, model, temporal, verb):
    def respond(request):
        if request.user.endswith("child"):
            return sh("echo $$ > child; exec sleep 600")
        steps = [sh("echo $$ > behind; exec sleep 600", background=True), call("delegate_task", goal="child")]
        return [*steps, say("went on")][request.step]

    model.respond = respond
    turn = agent.submit()
    child = pid_in(agent.workspace / "child")
    [member] = [each.turn for each in agent.client.sessions.agents(turn=turn.turn) if each.depth]
    assert temporal.labels(member).items() >= {"Parent": turn.turn, "Title": "child", "Kind": "agent"}.items()
    assert temporal.labels(turn.turn)["WaitsFor"] == "sub-agents"
    temporal.do(verb, f"fanout-{turn.turn}.2.0")
    assert agent.wait(turn).reply == "went on" and is_gone(child)

    behind = pid_in(agent.workspace / "behind")
    assert not is_gone(behind)
    temporal.do(verb, f"watch-{turn.turn}.1.0")
    until(lambda: is_gone(behind))


def test_a_script_shows_its_wait_and_its_sub_agents_cost_and_can_be_cancelled(agent, temporal):
    workflow = start(agent, "await agent('x')\nawait wait_for('go')", name="nightly")
    turn = waiting_at(agent, workflow, 2).turn
    wanted = {"Title": "nightly", "Kind": "workflow", "WaitsFor": "event", "Cost": STEP_COST}
    until(lambda: temporal.labels(turn).items() >= wanted.items())
    temporal.do("cancel", f"turn-{turn}")
    assert agent.client.workflows.wait(workflow, 60).status == "cancelled"
    assert temporal.ending(f"turn-{turn}") == "CANCELED"
    temporal.replay(f"turn-{turn}")


def test_histories_are_kept_for_a_week(agent, temporal):
    def retention():
        request = DescribeNamespaceRequest(namespace="default")
        found = temporal.run(temporal.client.workflow_service.describe_namespace(request))
        return found.config.workflow_execution_retention_ttl.ToTimedelta()

    until(lambda: retention() == timedelta(days=7))
    agent.stack.kill("temporal")
    agent.stack.up()
    assert retention() == timedelta(days=7)


def test_a_title_and_a_model_that_are_too_long_for_temporal_are_cut(agent, temporal):
    session = agent.client.request("POST", "/v1/sessions", {"title": "🌳" * 1000})["id"]
    turn = agent.run(session=session, model="🌳" * 400)
    assert temporal.labels(turn.turn)["Title"] == "🌳" * 160
    assert temporal.labels(turn.turn)["Model"] == "custom/" + "🌳" * 153
