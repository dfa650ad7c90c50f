"""What must hold once the work has ended, whatever happened on the way."""

import asyncio
import re
from collections import Counter, defaultdict

import psutil

from tests.chaos.work import THROUGH_THE_GATEWAY
from tests.support.model import transcript_fault


def violations(work):
    turns = work.agent.sql("SELECT id, session_id, kind, source, key, text, status, reply FROM turns")
    return [*_answers(work, turns), *_starts(work), *_deliveries(work), *_transcripts(work), *_running(work, turns)]


def shown(work):
    """How often each answer shows. Telegram has no idempotency key, so a crash while sending may repeat one."""
    return Counter(mark for each in work.telegram.shown for mark in re.findall(r"done-(m\d+)\.", each.text))


def _answers(work, turns):
    asked, reports = defaultdict(list), defaultdict(list)
    for turn in turns:
        if turn["source"] == "background":
            reports[turn["session_id"]] += [turn["text"]] * (turn["kind"] != "review")
        elif turn["kind"] != "review" and (found := re.search(r"^\w+ (m\d+)$", turn["text"], re.M)):
            asked[found[1]].append(turn)
    reviewed = {turn["key"] for turn in turns if turn["kind"] == "review"}
    for mark, kind in work.accepted.items():
        answers = [turn["reply"] or "" for turn in asked[mark]]
        if kind == "background" and len(answers) == 1 and "Started in" in answers[0]:
            answers = reports[asked[mark][0]["session_id"]]  # unless it was quick, its output comes in a report
        if len(answers) != 1 or not all(f"done-{name}." in answers[0] for name in work.commands_of(mark) or [mark]):
            yield f"{kind} {mark} has the answers {answers}"
        yield from (f"{turn['id']} has no review" for turn in asked[mark] if f"review:{turn['id']}" not in reviewed)


def _starts(work):
    starts = Counter(work.starts.read_text().split() if work.starts.exists() else [])
    names = (name for mark in work.accepted for name in work.commands_of(mark))
    return [f"{name} started {starts[name]} times" for name in names if starts[name] != 1]


def _deliveries(work):
    counts = shown(work)
    due = (mark for mark, kind in work.accepted.items() if kind in THROUGH_THE_GATEWAY)
    return [*(f"{mark} was not delivered" for mark in due if not counts[mark]), *work.telegram.faults]


def _transcripts(work):
    sessions, asker = defaultdict(list), None
    for row in work.agent.sql("SELECT id, session_id, role, tool_calls, tool_call_id FROM messages ORDER BY 2, 1"):
        asker = row["id"] if row["tool_calls"] else asker  # the model reuses its ids, which is mended on the way out
        calls = [{"id": f"{asker}.{call['id']}", "function": call} for call in row["tool_calls"]]
        message = {"role": row["role"], "tool_calls": calls, "tool_call_id": f"{asker}.{row['tool_call_id']}"}
        sessions[row["session_id"]].append(message)
    return [f"{session}: {fault}" for session, messages in sessions.items() if (fault := transcript_fault(messages))]


def _running(work, turns):
    async def workflows():
        temporal = await work.agent.stack.temporal()
        listed = [temporal.get_workflow_handle(each.id) async for each in temporal.list_workflows("CloseTime IS NULL")]
        # The list is an index that lags, so each is asked for itself.
        return [each.id for each in listed if not (await each.describe()).close_time]

    yield from (f"{turn['id']} is {turn['status']}" for turn in turns if turn["status"] != "completed")
    for row in work.agent.sql("SELECT id FROM commands WHERE finished_at IS NULL"):
        yield f"the command {row['id']} is still running"
    for process in psutil.process_iter(["cwd"]):
        if process.info["cwd"] == str(work.agent.workspace.resolve()):
            yield f"the process {process.pid} is still running"
    yield from (f"the workflow {name} is still running" for name in asyncio.run(workflows()))
