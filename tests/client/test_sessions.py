"""Sessions, search, approvals, usage and the stack."""

from datetime import UTC, datetime

from perdure import __version__
from perdure.schemas.history import PastMessage
from perdure.schemas.sessions import EarlierMessage
from tests.support.model import call, say, sh
from tests.support.stack import until


def test_a_session_is_opened_changed_and_removed(agent, client):
    earlier = [EarlierMessage(role="user", content="before")]
    opened = client.sessions.open(title="First", directory=str(agent.workspace), messages=earlier, key="once")
    assert client.sessions.open(key="once").id == opened.id
    assert client.sessions.change(opened.id, title="Second").title == "Second"
    assert [session.title for session in client.sessions.list()] == ["Second"]
    assert [message.content for message in client.sessions.get(opened.id).messages] == ["before"]
    assert client.sessions.setup(opened.id).model == "custom/scripted"
    assert client.sessions.remove(opened.id) == [opened.id]
    assert client.sessions.list() == []


def test_a_transcript_is_read_branched_and_undone(agent, client, model):
    model.script(sh("echo hi"), say("done"))
    turn = agent.run("greet")
    messages = client.sessions.get(turn.session).messages
    assert [message.role for message in messages] == ["user", "assistant", "tool", "assistant"]
    assert [(each.text, each.reply) for each in client.sessions.turns(turn.session)] == [("greet", "done")]
    assert client.sessions.trajectory(turn.session).tool_stats["terminal"].success == 1
    assert client.sessions.branch(turn.session, "Copy").parent_id == turn.session
    model.script(say("The gist"))
    assert client.sessions.compress(turn.session).summarised > 0
    assert client.sessions.undo(turn.session).text == "greet"


def test_sub_agents_follow_their_parent(agent, client, model):
    def respond(request):
        if request.user.startswith("split") and not request.step:
            return call("delegate_task", tasks=[{"goal": "count"}])
        return say("done")

    model.respond = respond
    turn = agent.run("split")
    parent, child = client.sessions.agents(turn=turn.turn)
    assert (parent.turn, child.parent, child.depth) == (turn.turn, turn.turn, 1)


def test_imported_messages_are_found(client, model):
    time = datetime(2026, 3, 1, tzinfo=UTC)
    messages = [PastMessage(session="old", role="user", content="The quince is ripe", id="m1", time=time)]
    assert client.sessions.import_messages(messages).imported == 1
    assert client.sessions.import_messages(messages).skipped == 1
    [hit] = client.search.find("quince")
    assert (hit.external_id, hit.time, hit.window[0].message) == ("m1", time, hit.message)
    assert [len(hits) for hits in client.search.find_many(["zebra", "quince"], role="user")] == [0, 1]
    assert client.search.find("quince", after=datetime(2026, 4, 1, tzinfo=UTC)) == []
    model.script(say("It is ripe [1]"))
    assert client.search.answer("quince").answer == "It is ripe [1]"


def test_approvals_are_listed_and_decided(agent, client, model):
    (agent.workspace / "junk").mkdir()
    model.script(sh("rm -rf junk"), sh("rm -rf ./junk"), say("done"))
    turn = agent.submit()
    [first] = until(client.approvals.list)
    assert (first.turn, first.subject, first.state) == (turn.turn, "rm -rf junk", "pending")
    assert client.stack.figures().approvals == 1
    assert client.approvals.deny(first.id, "Not yet").answer == "Not yet"
    [second] = until(client.approvals.list)
    assert client.approvals.approve(second.id).state == "approved"
    agent.wait(turn)
    assert not (agent.workspace / "junk").exists()


def test_usage_is_grouped_and_set_against_the_budget(agent, client):
    agent.configure(model={"price": {"input": 1, "output": 1}}, budget={"day": 5})
    turn = agent.run()
    report = client.usage.report(by="purpose", session=turn.session)
    assert all(row.purpose and row.model is None for row in report.rows)
    assert report.total.prompt_tokens == sum(row.prompt_tokens for row in report.rows) >= 100
    assert [(budget.period, budget.limit) for budget in report.budgets] == [("day", 5)]


def test_the_stack_describes_itself(client):
    assert client.stack.health().version == __version__
    assert "/v1/turns" in client.stack.openapi()["paths"]
