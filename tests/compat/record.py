"""Runs each path through the workflows, and saves the histories under this version's number."""

import asyncio
import gzip
import re
from collections import Counter
from pathlib import Path

from benchmarks.rig import scratch_agent
from perdure import __version__
from tests.support.model import call, calls, refuse, say, sh
from tests.support.stack import until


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


async def save(agent, folder):
    temporal, counts = await agent.stack.temporal(), Counter()
    await asyncio.sleep(2)
    async for run in temporal.list_workflows():
        history = await temporal.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        counts[run.workflow_type] += 1
        text = re.sub(r'"(identity|name|taskQueue)": "\d+@[^"]*"', r'"\1": "worker"', history.to_json())
        text = re.sub(r'"stackTrace": ".*"', '"stackTrace": ""', text)  # it names this machine's paths
        (folder / f"{run.workflow_type}-{counts[run.workflow_type]}.json.gz").write_bytes(
            gzip.compress(text.encode(), mtime=0)
        )


if __name__ == "__main__":
    target = Path(__file__).with_name("histories") / __version__
    target.mkdir(parents=True)
    with scratch_agent() as scratch:
        exercise(scratch)
        asyncio.run(save(scratch, target))
