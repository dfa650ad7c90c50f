"""What a turn leaves behind is bounded and cleaned."""

import tarfile

from tests.support.model import call, echo_results, sh
from tests.support.stack import until

LOUD = "head -c 9000000 /dev/urandom | base64"


def test_large_output_is_cut_after_its_turn_and_stays_out_of_backups(agent, model, tmp_path):
    model.script(sh(LOUD), sh(f"sleep 0.5; {LOUD}", background=True), call("clarify", question="Done?"), echo_results)
    turn = agent.submit()
    question = agent.approval()
    model.script(echo_results)

    def sizes():
        return [each.stat().st_size for each in agent.home.path.glob(f"sandboxes/{turn.session}*/commands/*/output")]

    until(lambda: min(sizes()) > 12e6)
    assert (
        "command output"
        in next(each for each in agent.json("doctor", "--offline") if each["check"] == "space")["detail"]
    )
    agent.cli("backup", tmp_path / "backup.tar.gz")
    with tarfile.open(tmp_path / "backup.tar.gz") as backup:
        assert max(each.size for each in backup if each.name.endswith("/output")) == 1_000_000
    assert min(sizes()) > 12e6  # the model may still want it

    agent.client.answer(question["id"], "Yes")
    until(lambda: agent.stack.reconcile() or max(sizes()) < 1.1e6)
    assert len(sizes()) == 2


def test_old_details_go_and_the_conversation_stays(agent):
    steps = (call("write_file", path="a", content="one"), sh("seq 100000"))
    agent.use(*steps)
    agent.use(*steps)
    new, old = [session["id"] for session in agent.client.sessions()]
    before = agent.client.session(old)["messages"]
    for table in ("turns", "tool_calls"):
        agent.sql(f"UPDATE {table} SET finished_at = finished_at - interval '31 days' WHERE session_id = %s", old)

    def kept(session):
        return agent.sql(
            """SELECT (SELECT count(*) FROM edits WHERE session_id = %s) AS edits,
                      (SELECT max(length(output)) > 50000 FROM tool_calls WHERE session_id = %s) AS is_whole""",
            *(session, session),
        )[0]

    until(lambda: agent.stack.trigger("maintenance") and kept(old) == {"edits": 0, "is_whole": False})
    assert kept(new) == {"edits": 1, "is_whole": True}
    assert agent.client.session(old)["messages"] == before
    [ending] = agent.client.follow(f"{old}-t1")
    assert ending.kind == "end" and ending.data["reply"].endswith("100000\n")
