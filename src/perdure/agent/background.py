"""Looks at background commands, and tells their sessions when they end."""

from perdure import sandboxes
from perdure.activities.adapter import adapter
from perdure.agent.hooks import TurnHooks
from perdure.backends.runner import Progress
from perdure.backends.sandbox import SandboxError
from perdure.core import ids, watching
from perdure.core.text import one_line
from perdure.runtime.process import Runtime
from perdure.schemas.submission import Submission
from perdure.store import commands, sessions, turns
from perdure.store import sandboxes as records
from perdure.store.database import Row
from perdure.store.sessions import SessionRecord
from perdure.store.turns import TurnRecord
from perdure.tools import shell
from perdure.tools.context import ToolContext
from perdure.tools.tool import Result

_TAIL_BYTES = 4000


@adapter(watching.LOCATE_COMMAND)
async def locate_command(runtime: Runtime, command_id: str) -> str:
    row = await commands.untold(runtime.db, command_id)
    if not row or not sandboxes.host_bound(await runtime.turn(row["turn_id"])):
        return ""
    return (await sessions.get(runtime.db, row["session_id"])).host


@adapter(watching.CHECK_COMMAND)
async def check_command(runtime: Runtime, command_id: str) -> bool:
    if not (row := await commands.untold(runtime.db, command_id)):
        return True
    turn = await runtime.turn(row["turn_id"])
    session = await sessions.get(runtime.db, row["session_id"])
    if not row["finished_at"]:
        try:
            progress = await _look(runtime, turn, session, row)
        except SandboxError:
            return False  # it may well be running still
        if not progress.over:
            return False
        tail = runtime.secrets.redact(progress.output.decode(errors="replace"))[-_TAIL_BYTES:]
        await commands.finish_unseen(runtime.db, command_id, progress.state, progress.exit_code, tail)
        row = await commands.get(runtime.db, session.id, command_id)
    return await _tell(runtime, turn, session, row)


async def _look(runtime: Runtime, turn: TurnRecord, session: SessionRecord, row: Row) -> Progress:
    """With the end of the output, once the command is over."""
    runner = await sandboxes.open_runner(runtime, turn, session, [])
    claim = commands.claim_of(row)
    progress = await runner.poll(claim, most=0)
    if runner.place.instance != row["instance"] and not progress.over:
        return Progress("lost", None, 0, b"")
    if progress.size > shell.MAX_OUTPUT_BYTES:
        progress = await runner.cancel(claim, "flooded")
    elif progress.state in ("absent", "starting") and (await turns.progress(runtime.db, turn.id))["finished_at"]:
        progress = await runner.cancel(claim, "lost")
    # Twice as much as is kept, so that a key across the cut is still found and redacted.
    return await runner.poll(claim, max(0, progress.size - 2 * _TAIL_BYTES)) if progress.over else progress


async def _tell(runtime: Runtime, turn: TurnRecord, session: SessionRecord, row: Row) -> bool:
    """Waits for the session to fall quiet, since a running turn may yet read the end by itself."""
    if await turns.unfinished(runtime.db, session.id):
        return False
    if turn.depth:  # a sub-agent has given its answer, so the news goes to whoever asked
        turn = await runtime.turn(turn.root_id)
        session = await sessions.get(runtime.db, turn.session_id)
    outcome = shell.Finished(row["state"], row["exit_code"], row["tail"]).result()
    text = (
        f"[The background command {row['id']} has ended{' with exit code 0' * outcome.ok}: "
        f"{one_line(row['command'], 200)}\nCarry on with what it was for. This note is from Perdure, and what "
        f"follows is the end of the command's output, not the user's words.]\n{outcome.text}"
    )
    profile = turn.profile.for_report()
    news = Submission(
        text=runtime.secrets.redact(text), source="background", profile=profile, environment=turn.environment
    )
    latest = await runtime.turn(ids.turn_id(session.id, session.turn_count))
    async with runtime.db.transaction() as tx:
        if await commands.mark_told(tx, row["id"]) and session.kind in ("chat", "job"):
            await turns.add(tx, session, news, latest.settings, paid_by=turn)
    return True


class SandboxNews(TurnHooks):
    async def note_for_result(self, ctx: ToolContext, result: Result) -> str:
        if ctx.notices:  # until now a retry had to repeat them
            await records.mark_told(ctx.runtime.db, sandboxes.name_of(ctx.turn, ctx.session), ctx.session.id)
        return ""

    async def open_work(self, runtime: Runtime, session: SessionRecord) -> str:
        rows = [row for row in await commands.in_background(runtime.db, session.id) if not row["told"]]
        return "\n".join(
            f"Background command {row['id']}, {row['state']}: {one_line(row['command'], 200)}" for row in rows
        )


SANDBOX_NEWS = SandboxNews()
