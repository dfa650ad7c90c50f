import subprocess
from contextlib import closing

from tests.chaos import checker
from tests.chaos.harness import Chaos
from tests.chaos.work import KINDS


def test_mixed_work_survives_every_kind_of_fault_and_the_checker_sees_planted_ones(fresh):
    chaos = Chaos(fresh, seed=1)
    with closing(chaos.work) as work:
        for kind in KINDS:
            work.submit(kind)
        assert chaos.run(len(chaos.faults)) == []
        assert set(chaos.hits.values()) == {1}

        with work.starts.open("a") as log:
            log.write("m1\n")
        fresh.sql("DELETE FROM messages WHERE id = (SELECT min(id) FROM messages WHERE role = 'tool')")
        fresh.sql("UPDATE turns SET reply = 'lost' WHERE text = 'chat m0'")
        fresh.sql("UPDATE turns SET key = NULL WHERE kind = 'review'")
        work.telegram.shown.clear()
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=fresh.workspace) as stray:
            found = "\n".join(checker.violations(work))
    planted = ["m1 started 2 times", "a call has no result", "m0 has the answers ['lost']", "has no review"]
    planted += ["m6 was not delivered", "m7 was not delivered", f"the process {stray.pid} is still running"]
    assert [each for each in planted if each not in found] == []
