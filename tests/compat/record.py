"""Runs each path through the workflows, and saves the histories under this version's number."""

import asyncio
import gzip
import re
from collections import Counter
from pathlib import Path

from benchmarks.rig import scratch_agent
from perdure import __version__
from tests.learning.test_replay import finished, run, teach
from tests.learning.world import World
from tests.support.model import call, calls, refuse, say, sh
from tests.support.stack import until

SCRIPT = """import asyncio
await asyncio.gather(agent("a"), agent("b"), tool("terminal", command="sleep 1"), tool("read_file", path="met"))
await ask("Go on?")
await sleep(1)
await wait_for("go")
await notify("Done.")
"""


def exercise(agent):
    reads = calls(("read_file", {"path": "a"}), ("search_files", {"pattern": "b"}))
    agent.model.in_order(refuse(500), reads, sh("sleep 1"), sh("rm -r a"), refuse(400, "context length"), say("done"))
    turn = agent.submit(profile={"setup": "touch a", "check": "true"})
    agent.client.approve(agent.approval()["id"])
    agent.wait(turn)

    agent.model.in_order(sh("touch begun; sleep 60"))
    turn = agent.submit()
    until((agent.workspace / "begun").exists)
    agent.client.stop(turn.turn)

    agent.model.respond = lambda request: sh(f"echo {request.step}") if request.step < 160 else say("done")
    agent.run()  # long enough to go on with a fresh history

    agent.configure(learning={"review": "always"})
    agent.model.in_order(
        call("delegate_task", tasks=[{"goal": "a"}]), say("a"), sh("sleep 1", background=True), say("done")
    )
    agent.run()
    agent.client.request("POST", "/v1/jobs", {"prompt": "a", "schedule": "in 1s"})
    agent.cli("curator", "run")
    until(lambda: len(agent.sql("SELECT 1 FROM turns WHERE kind = 'job' OR source = 'background'")) == 2)
    until(lambda: not agent.sql("SELECT 1 FROM turns WHERE finished_at IS NULL"))


def exercise_waits_and_scripts(agent):
    hook = {"event": "turn_end", "command": "true"}
    agent.configure(learning={"review": "off"}, model={"price": {"input": 10_000, "output": 0}}, hooks=[hook])
    agent.model.in_order(sh("echo 1"), call("clarify", question="Which?"), say("not yet"), sh("touch met"), say("done"))
    turn = agent.submit(budget=1, profile={"goal": {"until": "test -e met"}})
    while not agent.client.wait(turn.turn, timeout=0.5).ended:
        for waiting in agent.client.approvals():
            agent.client.answer(waiting["id"], "This one.")
    agent.client.request("POST", f"/v1/sessions/{turn.session}/compress", {})
    agent.configure(hooks=[])

    agent.model.in_order(refuse(401))
    assert agent.run().status == "failed"

    agent.model.script(say("a"))
    workflow = agent.client.workflows.start(SCRIPT, directory=str(agent.workspace))
    agent.client.answer(agent.approval()["id"], "yes")
    agent.client.workflows.signal("go")
    until(lambda: agent.client.workflows.get(workflow.workflow).ended)


def exercise_replays_and_sandboxes(agent):
    world = World(agent)
    teach(world, "echo 5 > stock")
    session = run(world).session
    teach(world, "echo 6 > stock")
    assert finished(world, agent.client.skills.start_test("tally")).replayed
    agent.cli("sandboxes", "rm", session)


async def save(agent, folder):
    temporal, counts = await agent.stack.temporal(), Counter()
    await asyncio.sleep(2)
    async for listed in temporal.list_workflows():
        history = await temporal.get_workflow_handle(listed.id, run_id=listed.run_id).fetch_history()
        counts[listed.workflow_type] += 1
        text = re.sub(r'"(identity|name|taskQueue)": "\d+@[^"]*"', r'"\1": "worker"', history.to_json())
        text = re.sub(r'"stackTrace": ".*"', '"stackTrace": ""', text)  # it names this machine's paths
        (folder / f"{listed.workflow_type}-{counts[listed.workflow_type]}.json.gz").write_bytes(
            gzip.compress(text.encode(), mtime=0)
        )


if __name__ == "__main__":
    target = Path(__file__).with_name("histories") / __version__
    target.mkdir(parents=True)
    with scratch_agent() as scratch:
        exercise(scratch)
        exercise_waits_and_scripts(scratch)
        exercise_replays_and_sandboxes(scratch)
        asyncio.run(save(scratch, target))
