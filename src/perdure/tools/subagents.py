"""Makes a sub-agent out of a task, for `delegate_task` and for scripts alike."""

from perdure.core.ids import new_session_id, token
from perdure.core.settings import TurnSettings
from perdure.llm import answer_schemas
from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.schemas.submission import Extra, Submission
from perdure.schemas.tasks import Task
from perdure.store import sessions, turns
from perdure.store.database import Transaction
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord
from perdure.tools import registry
from perdure.tools.tool import ToolError

_ROLE = (
    "You are a sub-agent with one task, and nobody to ask. Do it, then reply with the result. "
    "Only that reply reaches the agent that sent you."
)
_IN_WORKTREE = (
    "You have a git worktree and a branch of your own, and your shell and file tools begin there. Use relative paths, "
    "and change nothing outside it. What you leave uncommitted is committed for you."
)


def leaves_sandbox(parent: TurnRecord, backend: str) -> bool:
    """Whether a task's backend would take it out of what its parent is kept in."""
    if backend in ("", parent.backend):
        return False
    parent.settings.backend(backend)
    return parent.settings.backend(parent.backend).kind != "local"


def settings_for(runtime: Runtime, parent: TurnRecord, model: str) -> TurnSettings:
    if not model and parent.settings.model.name:
        return parent.settings
    chosen = intake.settings_for(runtime, model, parent.settings)
    if chosen.model.provider == "local" and chosen.model.label != parent.settings.model.label:
        raise ToolError("Only the user can choose a local model, since it must be downloaded.")
    return chosen


async def submission_for(runtime: Runtime, parent: TurnRecord, task: Task) -> Submission:
    """A child starts from its parent's profile, which it can only narrow."""
    tools = task.tools
    if tools is not None:
        known = (await registry.every(runtime, parent.settings)).values()
        named = [tool for tool in known if registry.names_of(tool) & {*tools}]
        tools = [tool.name for tool in named if registry.permitted(tool, parent)]
    if task.answer_schema:
        answer_schemas.require_valid(task.answer_schema)
    if task.worktree and not registry.permitted(registry.built_in()["git_commit"], parent):
        raise ToolError("A worktree needs the git tools, which are not allowed here.")
    if task.worktree and task.own_sandbox:
        raise ToolError("A worktree belongs to your own repository, so it cannot go with own_sandbox.")
    limit = parent.settings.delegation.max_steps
    narrowed = {
        "instructions": f"{_ROLE} {_IN_WORKTREE}" if task.worktree else _ROLE,
        "worktree": _branch(task),
        "goal": None,
        "tools": parent.profile.tools if tools is None else tools,
        "attended": False,
        "learn": False,
        "max_steps": min(limit, parent.profile.max_steps or limit),
        "answer_schema": task.answer_schema,
        "setup": "",
        "check": "",
        "extends": None,
        "extra": Extra(),
    }
    text = task.goal
    if task.context:
        text += f"\n\nContext:\n{task.context}"
    profile = parent.profile.model_copy(update=narrowed)
    return Submission(text=text, profile=profile, source="agent", environment=parent.environment)


def _branch(task: Task) -> str | None:
    if task.worktree is True:
        return f"perdure/{token(8)}"
    return task.worktree or None


async def add(
    tx: Transaction,
    parent: TurnRecord,
    beside: SessionRecord,
    task: Task,
    submission: Submission,
    settings: TurnSettings,
    fanout: str,
) -> TurnRecord:
    """Queue it in a session of its own. `fanout` names what starts its workflow."""
    own = new_session_id()
    columns = {
        "id": own,
        "kind": "agent",
        "title": sessions.title_from(tx, task.goal),
        "backend": task.backend or parent.backend,
        "sandbox": own if task.own_sandbox else beside.sandbox,
    }
    session = await sessions.create(tx, parent.owner, beside, **columns)
    return await turns.add(tx, session, submission, settings, parent=parent, fanout=fanout)
