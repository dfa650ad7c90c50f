from tests.chaos.harness import Chaos


def test_mixed_work_survives_every_kind_of_fault_and_the_checker_sees_planted_ones(agent):
    chaos = Chaos(agent, seed=1)
    chaos.run(faults=7)
    assert chaos.violations() == []

    mark = (agent.workspace / "starts").read_text().split()[0]
    with (agent.workspace / "starts").open("a") as log:
        log.write(f"{mark}\n")
    agent.sql(
        "DELETE FROM messages WHERE id = (SELECT min(id) FROM messages WHERE owner = %s AND role = 'tool')", agent.owner
    )
    agent.sql("UPDATE turns SET reply = 'lost' WHERE owner = %s AND text LIKE '%% m0'", agent.owner)
    found = "\n".join(chaos.violations())
    assert f"{mark} started 2 times" in found and "a call has no result" in found and "m0 has the answers" in found
