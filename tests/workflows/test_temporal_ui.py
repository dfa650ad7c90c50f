import asyncio

from tests.support.model import say, sh


async def test_a_history_is_labelled_and_searchable_and_holds_no_text(agent, model):
    model.script(sh("cat secret-plans; sleep 1"), say("a private reply"))
    (agent.workspace / "secret-plans").write_text("a private output")
    turn = await asyncio.to_thread(agent.run, "a private message")
    temporal = await agent.stack.temporal()
    await temporal.get_workflow_handle(f"conversation-{turn.session}").result()
    history = await temporal.get_workflow_handle(f"turn-{turn.turn}").fetch_history()
    labels = [
        event.user_metadata.summary.data.decode().strip('"')
        for event in history.events
        if event.HasField("activity_task_scheduled_event_attributes")
    ]
    assert [label for label in labels if "workspace" not in label] == [
        "Model, step 1",
        "terminal: cat secret-plans; sleep 1",
        "Model, step 2, after terminal: cat secret-plans; sleep 1",
    ]
    assert not any(b"private" in event.SerializeToString() for event in history.events)
    query = f"PerdureSession = '{turn.session}' AND PerdureKind = 'chat'"
    assert {run.id async for run in temporal.list_workflows(query)} == {
        f"turn-{turn.turn}",
        f"conversation-{turn.session}",
    }
