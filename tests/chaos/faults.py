"""The faults. Each returns whether it met work in flight, and only then is it counted."""

import os
import random
import signal
import time
from contextlib import suppress

import psutil

from perdure.workflows.calling import HEARTBEAT_TIMEOUT, TASK_TIMEOUT
from tests.support.model import Raw, delta, refuse
from tests.support.stack import soon

WORKERS = ("worker", "second")
_FREEZE_SECONDS = max(HEARTBEAT_TIMEOUT, TASK_TIMEOUT).total_seconds() + 2
_FAILURES = [refuse(500), refuse(503), refuse(429), Raw([delta(content="cut")]), Raw(["[DONE]"])]


class Faults:
    def __init__(self, work, seed):
        self._work, self._stack, self._draw = work, work.agent.stack, random.Random(seed)
        self.by_name = {
            "kill a worker": self.kill_worker,
            "freeze a worker": self.freeze_worker,
            "kill Temporal": lambda: self.kill("temporal"),
            "erase Temporal": self.erase_temporal,
            "kill Postgres": lambda: self.kill("postgres"),
            "kill the gateway": self.kill_gateway,
            "kill everything": lambda: self.kill(*WORKERS, "temporal", "postgres", "gateway"),
            "cut connections": self.cut_connections,
            "fail the provider": self.fail_provider,
        }

    def kill(self, *names):
        met = soon(self._turn_is_running)
        self._stack.kill(*names)
        return met

    def kill_worker(self):
        if worker := soon(self._busy_worker):
            worker.kill()
        return bool(worker)

    def freeze_worker(self):
        """The other worker takes its work over, and then it wakes and carries on with the same."""
        if worker := soon(self._busy_worker):
            worker.send_signal(signal.SIGSTOP)
            time.sleep(_FREEZE_SECONDS)
            worker.send_signal(signal.SIGCONT)
        return bool(worker)

    def erase_temporal(self):
        met = soon(self._turn_is_running)
        with suppress(FileNotFoundError):
            os.unlink(self._stack.services["temporal"]["data"])
        self._stack.kill("temporal")
        return met

    def kill_gateway(self):
        self._work.submit("message")
        met = soon(self._mail_is_under_way, 10)
        time.sleep(self._draw.uniform(0, 0.5))
        met = met and self._mail_is_under_way()
        self._stack.kill("gateway")
        return met

    def cut_connections(self):
        async def cut():
            self._work.telegram.cut()
            self._work.telegram.mend()

        met = soon(self._turn_is_running)
        self._work.on_platform(cut())
        self._stack.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = user AND pid <> pg_backend_pid()"
        )
        return met

    def fail_provider(self):
        self._work.failures.append(self._draw.choice(_FAILURES))
        met = soon(lambda: not self._work.failures)
        self._work.failures.clear()
        return met

    def _turn_is_running(self):
        return bool(self._stack.sql("SELECT FROM turns WHERE finished_at IS NULL AND status = 'running' LIMIT 1"))

    def _mail_is_under_way(self):
        return bool(
            self._stack.sql(
                "SELECT FROM gateway_outbox WHERE state IN ('expected', 'pending') "
                "UNION ALL SELECT FROM gateway_inbox WHERE message IS NOT NULL"
            )
        )

    def _busy_worker(self):
        """One that has a child process, and so is following a command at this moment."""
        services = self._stack.services
        for name in self._draw.sample(WORKERS, len(WORKERS)):
            with suppress(psutil.Error):
                if services[name]["pid"] and (worker := psutil.Process(services[name]["pid"])).children():
                    return worker
        return None
