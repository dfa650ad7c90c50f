"""Before the first model call: the turn's context, the session's prompt, and the user's message."""

import asyncio
import hashlib
import json
import posixpath
from typing import Any

from perdure import sandboxes
from perdure.agent import hooks, mentioned_files, project_instructions
from perdure.agent.tool_step import QUICK_SECONDS
from perdure.backends.files import Files
from perdure.core.errors import PerdureError, UnavailableError
from perdure.core.settings import snapshot
from perdure.core.text import read_text
from perdure.learning.mirror import syncing
from perdure.llm.advice import window_advice
from perdure.llm.prompt import context_note, room_for_instructions, system_prompt
from perdure.runtime.crashes import Crashes
from perdure.runtime.process import Runtime
from perdure.store import admissions, events, messages, sessions, turns
from perdure.store import sandboxes as records
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord
from perdure.tools import registry
from perdure.workflows.contract import CallOutcome, CallRequest

# Prints NAME=value lines, an empty line, and then the instructions from the repository's root down to the workspace.
# A workspace inside the home, such as a guest's, does not belong to a repository around the home.
_SURVEY = r"""
[ -z "$1" ] || PATH=$1
export GIT_CEILING_DIRECTORIES="$2" GOTOOLCHAIN=local RUSTUP_AUTO_INSTALL=0
echo "directory=$PWD"
cd "$workspace"
{ read -r top; read -r commit; read -r branch; } <<END
$(git rev-parse --show-toplevel HEAD --abbrev-ref HEAD 2>/dev/null)
END
[ -z "$branch" ] || printf 'git_commit=%s\ngit_branch=%s\n' "$commit" "$branch"
version() {
    for marker in $1; do
        if [ -e "$marker" ]; then shift; echo "runtime_$1=$("$@" 2>/dev/null </dev/null | head -n 1)"; return; fi
    done
}
version "pyproject.toml setup.py requirements.txt" python3 --version
version package.json node --version
version Cargo.toml rustc --version
version go.mod go version
version Gemfile ruby --version
version "pom.xml build.gradle build.gradle.kts" java --version
echo
mark=$3 root=$top
cd -P .
case $PWD/ in "${top:-none}"/*) ;; *) find_root "$PWD" "$2" ;; esac
print_places "$PWD"
print_folder "$root"
print_down "$root" "$PWD"
"""


async def prepare(runtime: Runtime, request: CallRequest) -> CallOutcome:
    turn = await runtime.turn(request.ref.turn)
    if await messages.opening_id(runtime.db, turn.id):
        return CallOutcome("done")
    try:
        async with asyncio.timeout(QUICK_SECONDS if request.quick else None):
            await syncing.catch_up(runtime, turn.owner)
    except TimeoutError:
        return CallOutcome("slow")
    session = await sessions.get(runtime.db, turn.session_id)
    if request.quick and not sandboxes.is_at_hand(runtime, turn, session):
        return CallOutcome("slow")
    crashes = runtime.shared(Crashes)
    if request.quick and crashes.suspects(turn.id):
        return CallOutcome("slow")
    async with crashes.at_work_on(turn.id):
        return await _prepare(runtime, request, turn, session)


async def _prepare(runtime: Runtime, request: CallRequest, turn: TurnRecord, session: SessionRecord) -> CallOutcome:
    notices: list[str] = []
    try:
        async with asyncio.timeout(QUICK_SECONDS if request.quick else None):
            model = await runtime.models.describe(turn.settings.model)
            is_changed = model != turn.settings.model
            turn = turn.model_copy(update={"settings": turn.settings.model_copy(update={"model": model})})
            context = await _context(runtime, turn, session, notices)
            mentioned = await mentioned_files.note(runtime, turn, session, notices)
    except TimeoutError:
        return CallOutcome("slow")
    prompt = await _prompt(runtime, turn, session, context)
    notes = await hooks.gather(lambda each: each.note_for_message(runtime, turn, session))
    async with turns.hold(runtime.db, request.ref) as (tx, _):
        for earlier in await turns.overtaken_by(tx, turn):
            place = {"turn_id": turn.id, "position": earlier.number, "images": earlier.images}
            await messages.add(tx, turn.owner, session.id, "user", earlier.text, **place)
        images = await turns.images(tx, turn.id)
        note = context_note(*notices, *notes, mentioned)
        if await messages.add(tx, turn.owner, session.id, "user", turn.text, turn_id=turn.id, note=note, images=images):
            await turns.change(tx, turn.id, context=context)
            await admissions.request(tx)  # it is no longer starting
            if is_changed:
                await turns.change(tx, turn.id, settings=snapshot(turn.settings))
            if notices:
                await records.mark_told(tx, sandboxes.name_of(turn, session), session.id)
            if prompt:
                await sessions.freeze_prompt(tx, session.id, *prompt)
            await events.emit(tx, turn.id, "start", {"model": model.label, "context_window": model.context_window})
            if turn.number == 1 and turn.kind == "chat" and (advice := window_advice(model)):
                await events.notice(tx, turn.id, advice)
    return CallOutcome("done")


async def _context(runtime: Runtime, turn: TurnRecord, session: SessionRecord, notices: list[str]) -> dict[str, Any]:
    """Where the turn runs. A sandbox that cannot be reached does not keep the model from answering."""
    if source := turn.profile.extends or turn.parent_id:
        inherited = await turns.context(runtime.db, source)
        is_same_place = inherited.get("sandbox") == session.sandbox and inherited.get("backend") == turn.backend
        if turn.profile.extends or (is_same_place and not turn.profile.worktree):
            return inherited
    context: dict[str, Any] = {"backend": turn.backend, "host": session.host, "sandbox": session.sandbox}
    if turn.kind == "review":  # it reads only the record, and must not wake a sandbox
        return context
    if sandboxes.is_paid(turn):
        # Talk alone must not cost sandbox time, so one that sleeps is described as it was last seen.
        record = await records.find(runtime.db, sandboxes.name_of(turn, session))
        if not record:
            return context
        if record.state != "awake":
            return record.survey | context
    try:
        runner = await sandboxes.open_runner(runtime, turn, session, notices)
        environment = runner.sandbox.environment(turn.environment)
        files = Files(runner)
        mark = project_instructions.new_mark()
        script = project_instructions.FUNCTIONS + _SURVEY
        done = await files.sh(script, environment.get("PATH", ""), str(runtime.home.path), mark)
        head, _, rest = done.stdout.partition(b"\n\n")
        instructions = await project_instructions.from_output(files, rest, mark)
    except UnavailableError:
        raise
    except PerdureError as error:
        return context | {"directory": session.directory, "error": str(error)}
    found = dict(line.partition("=")[::2] for line in head.decode(errors="replace").splitlines())
    runtimes = {name.removeprefix("runtime_"): found.pop(name) for name in list(found) if name.startswith("runtime_")}
    survey = found | {
        "workspace": runner.place.workspace,
        "environment": environment,
        "runtimes": runtimes,
        "instructions": _for_prompt(turn, instructions),
    }
    if sandboxes.is_paid(turn):
        await records.change(runtime.db, runner.sandbox.spec.name, survey=survey)
    return context | survey


def _for_prompt(turn: TurnRecord, instructions: project_instructions.Instructions) -> str:
    def heading(document: project_instructions.Document) -> str:
        return f"From {posixpath.relpath(document.path, instructions.workspace)}:"

    return project_instructions.rendered(instructions.documents, heading, room_for_instructions(turn.settings.model))


async def _prompt(
    runtime: Runtime, turn: TurnRecord, session: SessionRecord, context: dict[str, Any]
) -> tuple[str, list[dict[str, Any]], str] | None:
    """A new system prompt, tool list and their key, or None while nothing that the user controls has changed."""
    if turn.profile.extends:
        earlier = await sessions.get(runtime.db, (await runtime.turn(turn.profile.extends)).session_id)
        return earlier.system_prompt, earlier.tools, earlier.prompt_key
    if turn.kind == "review":
        return turn.profile.instructions, registry.offered(turn), turn.id
    if "error" in context and session.prompt_key:
        return None
    soul = read_text(runtime.home.soul) if runtime.home.soul.is_file() else ""
    own = [turn.profile.instructions]
    if schema := turn.profile.answer_schema:
        own.append(f"Your final answer must be only JSON that meets this schema: {json.dumps(schema)}")
    # As it is set, where it is, so that the prompt is the same before and after the sandbox first starts.
    workspace = getattr(turn.settings.backend(turn.backend), "workspace", context.get("workspace", session.directory))
    tools = registry.offered(turn)
    parts = (turn.settings.model, soul, context.get("instructions", ""), workspace)
    inputs = [system_prompt(*parts, own), tools, turn.profile.recall, turn.settings.model.context_window]
    key = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
    if key == session.prompt_key:
        return None
    sections = await hooks.gather(lambda each: each.prompt_section(runtime, turn, session))
    return system_prompt(*parts, [*sections, *own]), tools, key
