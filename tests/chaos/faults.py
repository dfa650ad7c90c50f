"""The faults. Each returns whether it met work in flight, and only then is it counted."""

import random
import shutil
import signal
import time
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

import psutil

from perdure.core.home import Home
from perdure.infra.postgres import Postgres
from perdure.tools.browser.files import BrowserFiles
from perdure.workflows.calling import HEARTBEAT_TIMEOUT, TASK_TIMEOUT
from tests.chaos.work import BAD_TOOLS
from tests.support.model import Raw, delta, refuse
from tests.support.releases import later_release
from tests.support.shop import has_chromium
from tests.support.stack import soon, until

WORKERS = ("worker", "second")
_FREEZE_SECONDS = max(HEARTBEAT_TIMEOUT, TASK_TIMEOUT).total_seconds() + 2
_RECONCILE_SECONDS = 3
_LONGEST_CALL_SECONDS = 4
_BURST = 20
_FAILURES = [refuse(500), refuse(503), refuse(429), Raw([delta(content="cut")]), Raw(["[DONE]"])]


class Faults:
    def __init__(self, work, seed):
        self._work, self._stack, self._draw = work, work.agent.stack, random.Random(seed)
        self._upgrades = 0
        rare = {
            "erase Temporal": self.erase_temporal,
            "kill everything": lambda: self.kill(*WORKERS, "temporal", "postgres", "gateway"),
            "a burst": self.burst,
            "take Temporal's port": self.take_port,
            "restore": self.restore,
            "upgrade": self.upgrade,
        }
        usual = {
            "kill a worker": lambda: self.end_worker(signal.SIGKILL),
            "drain a worker": lambda: self.end_worker(signal.SIGTERM),
            "freeze a worker": self.freeze_worker,
            "kill Temporal": lambda: self.kill("temporal"),
            "kill Postgres": lambda: self.kill("postgres"),
            "kill the gateway": self.kill_gateway,
            **{f"a tool that {kind}": partial(self.run_bad_tool, kind) for kind in BAD_TOOLS},
        }
        if has_chromium():
            usual["kill the browser"] = self.kill_browser
        frequent = {
            "freeze Temporal": partial(self.freeze, "temporal"),
            "freeze Postgres": partial(self.freeze, "postgres"),
            "cut all connections": self.cut_connections,
            "cut one connection": partial(self.cut, "true ORDER BY random() LIMIT 1"),
            "cut the notifications": partial(self.cut, "query ^@ 'LISTEN'"),
            "fail the provider": self.fail_provider,
        }
        self.by_name = rare | usual | frequent
        # In a long run, a fault comes the more often the less time its recovery takes.
        self.weights = dict.fromkeys(rare, 1) | dict.fromkeys(usual, 2) | dict.fromkeys(frequent, 37)

    def kill(self, *names):
        met = soon(self._turn_is_running)
        with self._costing_calls() if "worker" in names else nullcontext():
            self._stack.kill(*names)
        return met

    def end_worker(self, number):
        if worker := soon(self._busy_worker):
            with self._costing_calls():
                worker.send_signal(number)
                until(lambda: not worker.is_running())
        return bool(worker)

    def freeze(self, name):
        met = soon(self._turn_is_running)
        server = psutil.Process(self._stack.services[name]["pid"])
        processes = [server, *server.children()]
        _signal(processes, signal.SIGSTOP)
        time.sleep(self._draw.uniform(0.1, 0.6))
        _signal(processes, signal.SIGCONT)
        return met

    def kill_browser(self):
        """While the site has an order, and has yet to answer."""
        shop = self._work.shop
        shop.may_answer.clear()
        mark = self._work.submit("browser")
        if met := soon(lambda: self._work.started()[mark], 30):
            BrowserFiles.of(self._stack.home, self._work.agent.owner).kill_chromium()
        shop.may_answer.set()
        return met

    def freeze_worker(self):
        """Temporal hands its work to the other worker, and then it wakes and carries on with the same."""
        if worker := soon(self._busy_worker):
            worker.send_signal(signal.SIGSTOP)
            time.sleep(_FREEZE_SECONDS)
            worker.send_signal(signal.SIGCONT)
        return bool(worker)

    def erase_temporal(self):
        met = soon(self._turn_is_running)
        with self._costing_calls():
            self._stack.erase_temporal()
            time.sleep(_RECONCILE_SECONDS)  # the turns start over, and their calls in flight are dropped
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

        self._work.on_platform(cut())
        return self.cut("true")

    def cut(self, which):
        met = soon(self._turn_is_running)
        others = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
        return self._stack.sql(f"SELECT pg_terminate_backend(pid) FROM ({others} AND {which}) chosen") and met

    def fail_provider(self):
        self._work.failures.append(self._draw.choice(_FAILURES))
        met = soon(lambda: not self._work.failures)
        self._work.failures.clear()
        return met

    def run_bad_tool(self, kind):
        mark = self._work.submit(kind)
        return soon(lambda: self._work.started()[mark], 30) and self._turn_is_running()

    def burst(self):
        for _ in range(_BURST):
            self._work.submit(self._draw.choice(["chat", "command"]))
        return True

    def take_port(self):
        met = soon(self._turn_is_running)
        before = self._stack.home.service("temporal")["address"]
        with self._costing_calls(), self._stack.take_temporals_port():  # the workers are started again
            until(lambda: self._stack.home.service("temporal")["address"] != before)
        return met

    def restore(self):
        """A message that arrives after a backup is lost with its restore, so none may be on its way."""
        work = self._work
        sent = {f"message {mark}" for mark, kind in work.accepted.items() if kind == "message"}
        if not soon(lambda: sent <= {row["text"] for row in self._stack.sql("SELECT text FROM turns")}, 30):
            return False
        met = soon(self._turn_is_running)
        started = work.started()
        began = time.monotonic()
        file = work.agent.workspace.parent / "backup.tar.gz"
        work.agent.cli("backup", file, "--force")
        work.agent.cli("restore", file, "--force")
        work.restores.append((began - _LONGEST_CALL_SECONDS, time.monotonic()))
        names = (name for mark in work.accepted for name in work.commands_of(mark) or [mark])
        work.taken_back.update(name for name in names if not started[name])
        for aside in self._stack.home.path.glob("before-restore-*"):
            shutil.rmtree(Postgres(Home(aside)).folder)
            shutil.rmtree(aside)
        return met

    def upgrade(self):
        self._upgrades += 1
        version = f"99.{self._upgrades}"
        environment = later_release(self._work.agent.workspace.parent / "release", version)
        met = soon(self._turn_is_running)
        self._work.agent.cli("sessions", "list", env=environment)
        assert self._work.agent.client.stack.health().version == version
        return met

    @contextmanager
    def _costing_calls(self):
        began = time.monotonic()
        yield
        self._work.kills.append((began, time.monotonic()))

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


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
