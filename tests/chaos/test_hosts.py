"""Three hosts, which are parted, lost and upgraded while they work."""

import os
import signal
import time
from contextlib import closing

import pytest

from perdure.store.claims import SILENT_SECONDS
from tests.chaos.harness import settle
from tests.chaos.hosts import new_site
from tests.chaos.work import Work
from tests.support.releases import later_release
from tests.support.stack import until

KINDS = ("command", "steps", "agents", "script")
# Each table that the running version reads whole gets a column.
MIGRATION = "".join(f"ALTER TABLE {table} ADD COLUMN later integer;" for table in ("turns", "sessions", "tool_calls"))


@pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root")
@pytest.mark.timeout(600)
def test_nothing_is_lost_or_done_twice_when_hosts_are_cut_off_lost_and_upgraded(tmp_path):
    with new_site(tmp_path) as site:
        first, second, third = hosts = [site.host(number) for number in (1, 2, 3)]
        with closing(Work(first, seed=1)) as work:
            for host in hosts:
                host.configure(learning={"review": "always"})
                host.stack.start()
            for host in hosts:
                host.stack.up()

            def set_to_work(local, remote):
                """Returns once a command of each host's has started."""
                marks = [work.submit(kind, local) for kind in KINDS]
                marks += [work.submit(kind, remote, backend="remote") for kind in KINDS]
                until(lambda: work.started()[marks[0]] and work.started()[marks[len(KINDS)]], 2 * SILENT_SECONDS)

            # A short cut costs no model call, since the host keeps its claims.
            set_to_work(local=second, remote=second)
            second.stack.cut_off()
            until(
                lambda: first.sql("SELECT FROM events WHERE data ->> 'text' ^@ %s", f"Waiting for {second.stack.name}")
            )
            second.stack.bring_back()
            assert settle(work) == []

            # The third is lost without a word. What came in through it is finished by the others.
            set_to_work(local=first, remote=third)
            lost = time.monotonic()
            third.stack.cut_off()
            third.stack.end(signal.SIGKILL)
            work.kills.append((lost, time.monotonic()))

            release = later_release(tmp_path / "release", "99.0", MIGRATION)
            for upgraded, other in ((first, second), (second, first)):
                marks = [work.submit(kind, upgraded) for kind in KINDS]
                until(lambda marks=marks: work.started()[marks[0]], 2 * SILENT_SECONDS)
                upgraded.stack.end(signal.SIGTERM)
                upgraded.stack.start(**release)
                work.submit("steps", other, backend="remote")
                assert upgraded.stack.up() and upgraded.client.stack.health().version == "99.0"
                work.submit("steps", other)
            assert settle(work) == []
