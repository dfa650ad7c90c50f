import subprocess
import time
from contextlib import closing

import pytest

from tests.chaos import checker
from tests.chaos.harness import Chaos
from tests.chaos.work import KINDS


@pytest.mark.timeout(600)
def test_mixed_work_survives_every_kind_of_fault_and_the_checker_sees_planted_ones(fresh):
    chaos = Chaos(fresh, seed=1)
    with closing(chaos.work) as work:
        for kind in KINDS:
            work.submit(kind)
        assert chaos.run(dict.fromkeys(chaos.faults.by_name, 1)) == []

        with work.starts.open("a") as log:
            log.write("m1\n" * (2 - work.started()["m1"]))
        fresh.sql("DELETE FROM messages WHERE id = (SELECT min(id) FROM messages WHERE role = 'tool')")
        fresh.sql("UPDATE turns SET reply = 'lost' WHERE text = 'chat m0'")
        fresh.sql("UPDATE turns SET key = NULL WHERE kind = 'review'")
        fresh.sql("DELETE FROM budget_grants")
        fresh.sql("DELETE FROM search_documents d USING messages m WHERE m.id = d.message_id AND content = 'chat m0'")
        fresh.sql("DELETE FROM messages WHERE content = 'import m10 3'")
        work.telegram.shown.clear()
        work.calls["chat m0", 9, 0] = [(time.monotonic() + later,) * 2 for later in (10, 20)]
        work.taken_back.clear()
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=fresh.workspace) as stray:
            found = "\n".join(checker.violations(work))
    planted = ["m1 started 2 times", "a call has no result", "m0 has the answers ['lost']", "has no review"]
    planted += ["m6 was not delivered", "m7 was not delivered", f"the process {stray.pid} is still running"]
    planted += ["step 9 of 'chat m0' was asked for again", "budget m9 spent", "1 messages are not indexed"]
    planted += ["19 messages of m10 were imported"]
    assert [each for each in planted if each not in found] == []
