"""One replay: its copy, its sealed turn, its judgement, and the clearing up."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from perdure.backends import confinement
from perdure.checkpoints import workspaces
from perdure.checkpoints.copies import Copy
from perdure.checkpoints.git_store import CheckpointError, Entry, GitStore
from perdure.core.errors import NotFoundError, PerdureError
from perdure.core.home import SCRATCH
from perdure.core.settings import TurnSettings
from perdure.core.settings.backends import LocalBackend
from perdure.learning.replays import judging, selection, shown
from perdure.learning.replays.judging import Judgement, Work
from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.sandboxes import stopping
from perdure.schemas.submission import Extra, Image, Profile, Submission
from perdure.schemas.turns import Turn
from perdure.store import checkpoints, messages, sessions, skill_tests, turns
from perdure.store.sessions import SessionRecord
from perdure.store.skill_tests import Case, Side, SkillTestRecord, StoredReplay
from perdure.store.turn_records import TurnRecord

COMMAND_SECONDS = 600
_BACKEND = "sealed copy"
_SKILL_LEFT_OUT = "[The skill's text is no longer shown here.]"
# How a turn ends that ran out of steps or went round in circles. Any other error is no fault of the skill's.
_GAVE_UP = ("Stopped at the budget of", "Stopped a loop")


def copy_for(runtime: Runtime, test: SkillTestRecord) -> Copy:
    return Copy(runtime.home.folder(f"{SCRATCH}/replays") / test.id)


async def start(runtime: Runtime, test: SkillTestRecord, case: Case, side: Side, dollars: float | None) -> None:
    """Make the copy, and queue the turn. `dollars` is what is left of the budget."""
    db = runtime.db
    past = await turns.get(db, case.turn_id)
    source = await sessions.get(db, past.session_id)
    _require_mount_point(runtime, source.directory)
    copy = copy_for(runtime, test)
    settings = _sealed(intake.settings_for(runtime, source.model), past, copy, dollars)
    await intake.require_prices(runtime, settings)

    store = workspaces.local_store(runtime.home, source.directory)
    tree = case.tree or await _fix_start(runtime, case, past, source, store)
    await copy.make(store, tree, confinement.private_in(runtime.home, _local(settings, _BACKEND)))

    submission = Submission(
        text=past.text,
        images=[Image.model_validate(image) for image in await turns.images(db, past.id)],
        profile=_profile(past, (await turns.progress(db, past.id)).steps),
        environment=past.environment,
        source=past.source if past.kind == "chat" else "background",
    )
    opening = await messages.opening_id(db, past.id) or 0
    # A summary that was written later tells how the turn went.
    is_summary_older = source.compacted_through < opening
    async with db.transaction() as tx:
        if (await skill_tests.lock(tx, test.id, test.owner)).stopping:
            return
        session = await sessions.create(
            tx,
            test.owner,
            id=skill_tests.session_id(case, side),
            kind="replay",
            directory=source.directory,
            host=source.host,
            backend=_BACKEND,
            digest=source.digest if is_summary_older else "",
        )
        after = source.compacted_through if is_summary_older else 0
        await skill_tests.copy_transcript(tx, source.id, session.id, after, opening, test.skill_ids, _SKILL_LEFT_OUT)
        await turns.add(tx, session, submission, settings, fanout=test.id)


async def conclude(runtime: Runtime, test: SkillTestRecord, case: Case, side: Side, ended: Turn) -> None:
    """Keep the figures of a replay that has ended, and nothing else of it."""
    with suppress(NotFoundError):  # its processes must end before its files are read
        await stopping.request_and_wait(runtime, test.owner, ended.session, "remove", force=True)
    usage = ended.usage
    result = StoredReplay(
        success=False,
        why="",
        worked_around=False,
        steps=usage["steps"],
        tokens=usage["total_tokens"],
        cost=usage["cost"],
    )
    skipped = ""
    if ended.status == "cancelled":
        skipped = "Its replay was stopped."
    elif ended.error and not ended.error.startswith(_GAVE_UP):
        skipped = ended.error
    else:
        try:
            result = await _judged(runtime, test, case, side, ended, result)
        except (CheckpointError, NotFoundError) as error:
            skipped = str(error)
    async with runtime.db.transaction() as tx:
        await skill_tests.change_case(tx, case, skipped=skipped, **{side: result})
        await sessions.remove(tx, ended.session)


async def _judged(
    runtime: Runtime, test: SkillTestRecord, case: Case, side: Side, ended: Turn, figures: StoredReplay
) -> StoredReplay:
    assert case.judge
    db = runtime.db
    past_turn = await turns.get(db, case.turn_id)
    past = await selection.past_work(db, past_turn, test.skill_ids)
    rows = [row for row in await shown.on_side(db, test, case, side) if row.id in test.skill_ids]
    replay = await selection.work_of(db, await turns.get(db, ended.turn), "\n".join(row.body for row in rows))
    if case.judge in ("files", "output"):
        past = await _with_files(runtime, past_turn, past)
        changes = await copy_for(runtime, test).changes()
        replay = replace(replay, files={path: after for path, (_, after) in changes.items()})

    judgement = judging.judge(case.judge, past, replay)
    same_commands = case.judge in ("files", "output") and judging.ran_the_same_commands(past, replay)
    if ended.error:
        judgement = Judgement(False, "It ran out of steps, or went round in circles.")
        same_commands = False
    found = {**judgement._asdict(), "worked_around": replay.stumbled, "same_commands": same_commands}
    return figures.model_copy(update=found)


async def _with_files(runtime: Runtime, turn: TurnRecord, work: Work) -> Work:
    session = await sessions.get(runtime.db, turn.session_id)
    store = workspaces.local_store(runtime.home, session.directory)
    files: dict[str, Entry | None] = {}
    for stretch in await checkpoints.of_turn(runtime.db, turn.id):
        changes = await store.changes(stretch.before, stretch.after)
        files |= {path: after for path, (_, after) in changes.items()}
    return replace(work, files=files)


async def _fix_start(runtime: Runtime, case: Case, past: TurnRecord, source: SessionRecord, store: GitStore) -> str:
    """A turn that changed nothing has no checkpoint, so the nearest state that is known stands in."""
    if own := await checkpoints.of_turn(runtime.db, past.id):
        tree = own[0].before
        files_from = "own checkpoint"
        if not await store.has(tree):
            raise CheckpointError("Its checkpoint has expired.")
    else:
        tree = await checkpoints.nearest_tree(runtime.db, source, past.created_at)
        files_from = "nearest checkpoint"
        if not tree or not await store.has(tree):
            tree = (await store.snapshot()).tree
            files_from = "workspace now"
    await skill_tests.change_case(runtime.db, case, tree=tree, files_from=files_from)
    return tree


def _require_mount_point(runtime: Runtime, directory: str) -> None:
    """The copy is mounted at the workspace's path, and a missing one can be made only where the seal has its own."""
    place = Path(directory)
    if place == Path("/"):
        raise PerdureError("Its workspace is the whole machine.")
    can_be_made = place.is_relative_to(confinement.TEMPORARY) or place.is_relative_to(runtime.home.path)
    if os.path.realpath(place) != directory or not (place.is_dir() or can_be_made):
        raise PerdureError(f"Its workspace {directory} is gone.")


def _local(settings: TurnSettings, name: str) -> LocalBackend:
    backend = settings.backends.get(name)
    return backend if isinstance(backend, LocalBackend) else LocalBackend()


def _sealed(now: TurnSettings, past: TurnRecord, copy: Copy, dollars: float | None) -> TurnSettings:
    """Today's settings, less every way out. What was hidden then stays hidden."""
    present = _local(now, past.backend)
    hidden = list(dict.fromkeys([*present.hidden, *_local(past.settings, past.backend).hidden]))
    backend = LocalBackend(confine=True, network=False, outside="never", readable=present.readable)
    backend = backend.model_copy(update={"hidden": hidden, "sealed_copy": str(copy.files)})
    agent = {"backend": _BACKEND, "pass_env": [], "command_timeout": min(now.agent.command_timeout, COMMAND_SECONDS)}
    return now.model_copy(
        update={
            "backends": {_BACKEND: backend},
            "agent": now.agent.model_copy(update=agent),
            "budget": now.budget.model_copy(update={"turn": dollars}),
            "checkpoints": now.checkpoints.model_copy(update={"enabled": False}),
            "hooks": [],
            "mcp": {},
        }
    )


def _profile(past: TurnRecord, steps: int) -> Profile:
    """It never has more rights than the past turn, and nobody is there to give it any."""
    most_steps = 3 * steps + 10
    return past.profile.model_copy(
        update={
            "risky": "allow" if past.profile.risky == "allow" else "deny",
            "attended": False,
            "learn": False,
            "max_steps": min(past.profile.max_steps or most_steps, most_steps),
            "extends": None,
            "goal": None,
            "extra": Extra(),
        }
    )
