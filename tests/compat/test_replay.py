"""A running workflow must survive an upgrade. `python -m tests.compat.record` saves today's histories."""

import gzip
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer

import perdure
from perdure.workers.registered import WORKFLOWS

SAVED = sorted(Path(__file__).with_name("histories").glob("*/*.json.gz"))


def test_there_are_histories_to_replay():
    assert {"conversation", "turn", "fanout"} <= {path.name.partition("-")[0] for path in SAVED}
    assert {"0.1.0", perdure.__version__} <= {path.parent.name for path in SAVED}


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.name}")
async def test_a_saved_history_replays(path):
    history = WorkflowHistory.from_json(path.name, gzip.decompress(path.read_bytes()).decode())
    # In the SDK's sandbox, which refuses clocks, randomness and I/O.
    replayer = Replayer(workflows=WORKFLOWS, data_converter=pydantic_data_converter)
    assert (await replayer.replay_workflow(history)).replay_failure is None
