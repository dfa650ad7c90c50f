"""What runs or waits, and what for."""

from dataclasses import dataclass
from datetime import datetime

from perdure.core.errors import NotFoundError
from perdure.core.text import one_line
from perdure.schemas.approvals import ApprovalKind
from perdure.schemas.processes import Process, SubAgent, SubAgents
from perdure.schemas.sessions import SessionKind
from perdure.schemas.turns import ENDED, TurnStatus, WaitsFor
from perdure.schemas.workflows import Function, waits_for
from perdure.store.database import Query
from perdure.store.turns import WITH_TOTALS

_TITLE_CHARACTERS = 120
_OF_APPROVAL: dict[ApprovalKind, WaitsFor] = {"approval": "approval", "question": "answer", "budget": "budget"}
# Of turns named t. A question of a sub-agent holds up the turn at the top too.
_TURNS = f"""SELECT t.id AS turn, t.session_id AS session, t.kind AS role, t.status, t.parent_id AS parent,
        t.created_at, extract(epoch FROM coalesce(t.finished_at, now()) - t.created_at)::float AS age, totals.cost,
        CASE WHEN t.kind IN ('workflow', 'review', 'replay') THEN (SELECT title FROM sessions WHERE id = t.session_id)
             ELSE coalesce(t.profile #>> '{{extra,job,name}}', left(t.text, 1000)) END AS title,
        asked.id AS approval, asked.kind AS approval_kind, left(asked.subject, 1000) AS subject,
        EXISTS (SELECT FROM turns e WHERE e.session_id = t.session_id AND e.number < t.number
                AND e.finished_at IS NULL) AS is_behind,
        (SELECT count(*) FROM turns c WHERE c.parent_id = t.id AND c.finished_at IS NULL) AS agents,
        EXISTS (SELECT FROM usage WHERE turn_id = t.id AND state = 'open') AS asks_model,
        tool.name AS tool, tool.summary AS call, script.*
    FROM chosen t CROSS JOIN {WITH_TOTALS}
    LEFT JOIN LATERAL (SELECT a.* FROM approvals a JOIN turns asker ON asker.id = a.turn_id
        WHERE a.state = 'pending' AND a.owner = t.owner AND (t.id IN (asker.id, asker.root_id) OR a.id = t.awaits)
        ORDER BY a.created_at LIMIT 1) asked ON true
    LEFT JOIN LATERAL (SELECT name, summary FROM tool_calls WHERE turn_id = t.id AND ok IS NULL
        ORDER BY step, position LIMIT 1) tool ON true
    CROSS JOIN LATERAL (SELECT coalesce(array_agg(DISTINCT function), '{{}}') AS running, min(due_at) AS until,
            min(subject) FILTER (WHERE function = 'wait_for') AS event
        FROM script_calls WHERE script = t.id AND state = 'running') script"""


@dataclass(frozen=True)
class _TurnRow:
    turn: str
    session: str
    role: SessionKind
    status: TurnStatus
    parent: str | None
    created_at: datetime
    age: float
    cost: float | None
    title: str
    approval: str | None
    approval_kind: ApprovalKind | None
    subject: str | None
    is_behind: bool
    agents: int
    asks_model: bool
    tool: str | None
    call: str | None
    running: list[Function]
    until: datetime | None
    event: str | None

    def process(self) -> Process:
        what, detail = self._wait()
        known = vars(self) | {"title": one_line(self.title, _TITLE_CHARACTERS), "kind": "turn", "id": self.turn}
        if self.role == "workflow":
            known |= {"kind": "workflow", "id": self.session}
        if self.approval and self.status == "running":
            known["status"] = "waiting"
        return Process.model_validate(known | {"waits_for": what, "detail": one_line(detail or "", _TITLE_CHARACTERS)})

    def _wait(self) -> tuple[WaitsFor | None, str | None]:
        if self.status in ENDED:
            return None, None
        if self.approval_kind:
            return _OF_APPROVAL[self.approval_kind], self.subject
        if self.status == "queued":
            return ("turn" if self.is_behind else "room"), None
        of_script = waits_for(self.running)
        if of_script == "sub-agents" or (self.agents and self.tool == "delegate_task"):
            return "sub-agents", f"{self.agents:,} at work or queued"
        if self.call:
            return "tool", self.call
        if of_script:
            return of_script, self.event
        return ("model" if self.asks_model else None), None


async def unfinished(db: Query, owner: str, limit: int, with_sub_agents: bool, session: str | None) -> list[Process]:
    """The oldest first, with sub-agents after all else and queued turns after those that have begun."""
    order = "t.depth > 0, t.status = 'queued', t.created_at, t.id"
    rows = await db.records(
        _TurnRow,
        f"""WITH chosen AS (SELECT * FROM turns t WHERE owner = %s AND finished_at IS NULL AND (%s OR depth = 0)
                            AND session_id = coalesce(%s, session_id) ORDER BY {order} LIMIT %s)
            {_TURNS} ORDER BY {order}""",
        [owner, with_sub_agents, session, limit],
    )
    found = [row.process() for row in rows]
    found += [command for command in await _commands(db, owner, None) if session in (None, command.session)]
    return sorted(found, key=lambda each: (each.parent is not None, each.status == "queued"))[:limit]


async def of_turn(db: Query, turn_id: str) -> Process:
    sql = f"WITH chosen AS (SELECT * FROM turns WHERE id = %s) {_TURNS}"
    return (await db.record(_TurnRow, sql, [turn_id])).process()


async def of_command(db: Query, owner: str, command_id: str) -> Process:
    found = await _commands(db, owner, command_id)
    if not found:
        raise NotFoundError(f"No background command {command_id!r}. `perdure ps` lists those that run.")
    return found[0]


async def _commands(db: Query, owner: str, command_id: str | None) -> list[Process]:
    """That background command, or else all that run."""
    found = await db.records(
        Process,
        f"""SELECT 'command' AS kind, c.id, c.session_id AS session, left(c.command, 1000) AS title, t.kind AS role,
                  t.id AS turn, c.created_at,
                  extract(epoch FROM coalesce(c.finished_at, now()) - c.created_at)::float AS age,
                  CASE WHEN c.finished_at IS NULL THEN 'running' WHEN c.state = 'cancelled' THEN 'cancelled'
                       WHEN c.exit_code = 0 THEN 'completed' ELSE 'failed' END AS status
           FROM commands c JOIN turns t ON t.id = c.turn_id
           WHERE c.owner = %(owner)s AND c.background AND {"c.id = %(id)s" if command_id else "c.finished_at IS NULL"}
           ORDER BY c.created_at""",
        {"owner": owner, "id": command_id},
    )
    return [Process.of(each, title=one_line(db.redact(each.title), _TITLE_CHARACTERS)) for each in found]


async def sub_agents(db: Query, turn_id: str, status: TurnStatus | None, offset: int, limit: int) -> SubAgents:
    """In the order in which they were started."""
    counted = await db.all("SELECT status, count(*) FROM turns WHERE parent_id = %s GROUP BY 1", [turn_id])
    agents = await db.records(
        SubAgent,
        f"""WITH page AS (
                SELECT t.id, row_number() OVER (ORDER BY t.created_at, m.number, t.id) AS place FROM turns t
                LEFT JOIN (SELECT member.* FROM fanouts f, unnest(f.members) WITH ORDINALITY member (id, number)
                           WHERE f.turn_id = %(turn)s
                           UNION ALL SELECT subject, number FROM script_calls WHERE script = %(turn)s) m ON m.id = t.id
                WHERE t.parent_id = %(turn)s AND t.status = coalesce(%(status)s, t.status)
                ORDER BY place OFFSET %(offset)s LIMIT %(limit)s)
            SELECT t.id AS turn, t.session_id AS session, t.status, left(t.text, 300) AS goal, t.steps, totals.cost,
                   left(coalesce(t.reply, t.error, ''), 300) AS outcome,
                   (SELECT count(*) FROM turns c WHERE c.parent_id = t.id) AS agents
            FROM page JOIN turns t ON t.id = page.id, {WITH_TOTALS} ORDER BY place""",
        {"turn": turn_id, "status": status, "offset": offset, "limit": limit},
    )
    return SubAgents(counts={row["status"]: row["count"] for row in counted}, agents=agents)
