"""What must hold once the work has ended, whatever happened on the way."""

import asyncio
import re
from collections import Counter, defaultdict
from itertools import chain, pairwise

import psutil

from tests.chaos.work import AT_MOST_ONCE, BUDGET, IMPORTED, THROUGH_THE_GATEWAY
from tests.support.model import transcript_fault

_STORE_SECONDS = 3  # from a reply until it is stored


def violations(work):
    turns = work.agent.sql("SELECT id, session_id, kind, source, key, text, status, reply FROM turns")
    found = (_answers(work, turns), _starts(work), _calls(work), _deliveries(work), _transcripts(work))
    return [*chain(*found), *_budgets(work, turns), *_index(work), *_running(work, turns)]


def repeats(work):
    return sum(len(times) - 1 for times in work.calls.values())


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
        if kind == "import":
            continue
        answers = [turn["reply"] or "" for turn in asked[mark]]
        if kind == "background" and len(answers) == 1 and "Started in" in answers[0]:
            answers = reports[asked[mark][0]["session_id"]]  # unless it was quick, its output comes in a report
        if len(answers) != 1 or not all(f"done-{name}." in answers[0] for name in work.commands_of(mark) or [mark]):
            yield f"{kind} {mark} has the answers {answers}"
        due = [turn["id"] for turn in asked[mark] if turn["kind"] != "workflow"]
        yield from (f"{turn} has no review" for turn in due if f"review:{turn}" not in reviewed)


def _starts(work):
    starts = work.started()
    for mark, kind in work.accepted.items():
        is_tool = kind in AT_MOST_ONCE
        for name in [mark] if is_tool else work.commands_of(mark):
            if starts[name] > 1 + work.taken_back[name] or not (starts[name] or is_tool):
                yield f"{name} started {starts[name]} times"


def _calls(work):
    """A call may be made again only if a kill came while it was in flight, or if a restore took it back."""
    for (text, step, _), times in list(work.calls.items()):
        for (came, answered), (again, _) in pairwise(sorted(times)):
            was_killed = any(began < answered + _STORE_SECONDS and came - 1 < ended for began, ended in work.kills)
            if not (was_killed or any(began < again and came < ended for began, ended in work.restores)):
                yield f"step {step} of {text[:60]!r} was asked for again with no kill"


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


def _budgets(work, turns):
    """A turn may pass what it was allowed by its last call, and no further."""
    for turn in turns:
        if not turn["text"].startswith("budget m"):
            continue
        [money] = work.agent.sql(
            """SELECT sum(u.cost) - max(u.cost) AS spent, (SELECT amount FROM budget_grants WHERE scope = %s) granted
               FROM usage u JOIN turns t ON t.id = u.turn_id WHERE %s IN (t.root_id, t.account)""",
            f"turn:{turn['id']}",
            turn["id"],
        )
        if (money["spent"] or 0) >= BUDGET + (money["granted"] or 0):
            yield f"{turn['text']} spent {money['spent']} before its last call, with {money['granted']} granted"


def _index(work):
    """Each message is indexed and counted once, and has its vector."""
    sql = work.agent.sql
    while (left := work.agent.client.search.index(messages=True)).by_words or left.by_meaning:
        pass
    copies = Counter(
        row["content"].split()[1] for row in sql("SELECT content FROM messages WHERE content ^@ 'import m'")
    )
    imports = (mark for mark, kind in work.accepted.items() if kind == "import")
    yield from (f"{copies[mark]} messages of {mark} were imported" for mark in imports if copies[mark] != IMPORTED)
    [index] = sql(
        """SELECT (SELECT count(*) FROM messages WHERE role = 'user' AND content ~ '^\\w+ m\\d+'
                   AND id NOT IN (SELECT message_id FROM search_documents)) AS "messages are not indexed",
                  (SELECT count(*) FROM search_documents) - (SELECT coalesce(sum(documents), 0) FROM search_terms
                   WHERE term = '*') AS "messages are miscounted",
                  (SELECT count(*) FROM search_documents d, vector_indexes i WHERE role = 'user' AND i.owner = d.owner
                   AND NOT EXISTS (SELECT FROM vectors v WHERE v.message_id = d.message_id AND v.index_id = i.id
                                   AND signs IS NOT NULL)) AS "messages have no vector" """
    )
    yield from (f"{count} {what}" for what, count in index.items() if count)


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
