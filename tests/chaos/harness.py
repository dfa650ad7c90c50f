"""Runs mixed work while parts of the stack fail, then checks what must hold whatever happened."""

import os
import random
import re
import signal
import time
from collections import Counter

from tests.support.model import Raw, call, delta, echo_results, refuse, say, sh, transcript_fault
from tests.support.stack import until

FAULTS = ("kill worker", "kill temporal", "kill postgres", "kill all", "freeze worker", "cut connections", "provider")
WORK = ("chat", "command", "agents", "background", "job")
_BEYOND_TIMEOUTS = 5.5


class Chaos:
    def __init__(self, agent, seed):
        self.agent, self._draw = agent, random.Random(seed)
        self.hits = Counter()  # faults by kind, counting only those that met work in flight
        self.accepted = {}  # a message's mark, and its kind
        self._provider_faults = []
        agent.configure(learning={"review": "always"})
        agent.model.respond = self._respond

    def _command(self, mark, **options):
        return sh(f"echo {mark} >> starts; sleep {self._draw.uniform(0, 2):.1f}; echo done-{mark}", **options)

    def _respond(self, request):
        if self._provider_faults:
            self.hits["provider"] += 1
            return self._provider_faults.pop()
        time.sleep(self._draw.uniform(0, 0.3))
        if not (found := re.search(r"^(\w+) (m\d+\w?)$", request.user, re.M)):
            return say("noted")  # a review, or the report of a background command
        kind, mark = found.groups()
        if request.step or kind == "chat":
            return echo_results(request) if request.step else say(f"done-{mark}")
        if kind == "agents":
            return call("delegate_task", tasks=[{"goal": f"command {mark}{letter}"} for letter in "abc"])
        return self._command(mark, background=kind == "background")

    def submit(self):
        kind, mark = self._draw.choice(WORK), f"m{len(self.accepted)}"
        if kind == "job":
            spec = {"prompt": f"job {mark}", "schedule": "in 1s", "key": mark, "directory": str(self.agent.workspace)}
            self.agent.client.request("POST", "/v1/jobs", spec, repeatable=True)
        else:
            self.agent.submit(f"{kind} {mark}")
        self.accepted[mark] = kind

    def strike(self, fault):
        stack = self.agent.stack
        if fault == "provider":
            self._provider_faults.append(self._draw.choice([refuse(500), refuse(429), Raw([delta(content="cut")])]))
            return
        self.hits[fault] += bool(self._unfinished("AND status = 'running'"))
        if fault == "freeze worker":
            worker = stack.services["worker"]["pid"]
            os.kill(worker, signal.SIGSTOP)
            time.sleep(_BEYOND_TIMEOUTS)
            os.kill(worker, signal.SIGCONT)
        elif fault == "cut connections":
            stack.sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE usename = user AND pid <> pg_backend_pid()"
            )
        else:
            stack.kill(*(("worker", "temporal", "postgres") if fault == "kill all" else fault.split()[1:]))
        stack.up()

    def run(self, faults):
        """Go on until `faults` have met work in flight, every kind in turn, and let the work end."""
        order = []
        while self.hits.total() < faults:
            order = order or self._draw.sample(FAULTS, len(FAULTS))
            while len(self._unfinished()) < 4:
                self.submit()
            time.sleep(self._draw.uniform(0.1, 1.5))
            self.strike(order.pop())
        deadline = time.monotonic() + 180
        until(lambda: time.sleep(1) or not self.violations() or time.monotonic() > deadline, timeout=300)

    def _unfinished(self, more=""):
        return self.agent.sql(f"SELECT id FROM turns WHERE owner = %s AND finished_at IS NULL {more}", self.agent.owner)

    def violations(self):
        agent, found = self.agent, []
        turns = agent.sql(
            "SELECT id, session_id, kind, source, text, status, reply FROM turns WHERE owner = %s", agent.owner
        )
        log = agent.workspace / "starts"
        starts = Counter(log.read_text().split() if log.exists() else [])
        found += [f"{turn['id']} is {turn['status']}" for turn in turns if turn["status"] != "completed"]
        for mark, kind in self.accepted.items():
            answers = [t for t in turns if t["kind"] != "review" and re.search(rf"^{kind} {mark}$", t["text"], re.M)]
            commands = {"chat": [], "agents": [mark + letter for letter in "abc"]}.get(kind, [mark])
            found += [f"{name} started {starts[name]} times" for name in commands if starts[name] != 1]
            if kind == "background":  # its output comes with the first answer if it was quick, or else in a report
                answers = [
                    t | {"reply": t["text"] if t["source"] == "background" else t["reply"]}
                    for first in answers
                    for t in turns
                    if t["session_id"] == first["session_id"]
                ]
                answers = [
                    t for t in answers if f"done-{mark}" in (t["reply"] or "") and "Started in" not in t["reply"]
                ]
            if len(answers) != 1 or not all(
                f"done-{name}" in (answers[0]["reply"] or "") for name in commands or [mark]
            ):
                found.append(f"{kind} {mark} has the answers {[turn['reply'] for turn in answers]}")
        for session in {turn["session_id"] for turn in turns}:
            rows = agent.sql("SELECT * FROM messages WHERE session_id = %s ORDER BY id", session)
            calls = [[{"id": f"{row['id']}.{c['id']}", "function": c} for c in row["tool_calls"]] for row in rows]
            stored, asker = [], None
            for row, made in zip(rows, calls, strict=True):
                asker = row["id"] if made else asker
                stored.append(
                    {"role": row["role"], "tool_calls": made, "tool_call_id": f"{asker}.{row['tool_call_id']}"}
                )
            found += [f"{session}: {fault}" for fault in [transcript_fault(stored)] if fault]
        running = agent.sql("SELECT id FROM commands WHERE owner = %s AND finished_at IS NULL", agent.owner)
        return found + [f"the command {row['id']} is still running" for row in running]
