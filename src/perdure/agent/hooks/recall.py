"""Puts memory and skills in front of the model, without its asking."""

from cachetools import LRUCache

from perdure.agent.hooks.base import TurnHooks
from perdure.core.errors import NotFoundError
from perdure.learning import briefing, learner, memory, wording
from perdure.learning.skills import examples, in_place, library, matching
from perdure.learning.trace import Step, asks_for_help
from perdure.runtime.process import Runtime
from perdure.store import events, skills, traces
from perdure.store.sessions import SessionRecord
from perdure.store.skill_records import SkillRecord
from perdure.store.turn_records import TurnRecord
from perdure.tools import registry
from perdure.tools.builtin.skills import places_of
from perdure.tools.context import ToolContext
from perdure.tools.tool import Result

_MOST_FACTS = 8
_WINDOW_A_FACT = 16_000  # a larger context than eight times this takes more
_MOST_SKILLS = 3
_REMEMBERED_TURNS = 256
_DONE = "That worked. If it is all that was asked, call no more tools and answer in one sentence."
_NUDGE = "If this session has shown a lasting preference or a procedure worth keeping, save it once you have answered."


def _reads(turn: TurnRecord, toolset: str) -> bool:
    if toolset == "skills" and turn.kind == "replay":  # it has its own
        return False
    return turn.profile.recall and toolset not in {*turn.profile.without, *turn.settings.tools.disabled}


def _can_search(turn: TurnRecord) -> bool:
    return not turn.settings.model.is_small and registry.permitted(registry.built_in()["memory"], turn)


def _can_view_skills(turn: TurnRecord) -> bool:
    has_index = _reads(turn, "skills") and not turn.settings.model.is_small
    return has_index and registry.permitted(registry.built_in()["skill_view"], turn)


class Recall(TurnHooks):
    async def prompt_section(self, runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> str:
        profile = await _profile(runtime, turn, session)
        if profile.left_out and turn.kind == "chat":
            await events.notice(runtime.db, turn.id, briefing.overflow_notice(profile))
        parts = [briefing.about_user(profile, _can_search(turn))]
        if _can_view_skills(turn):
            rows = await skills.every(runtime.db, turn.owner, await _followed(runtime, turn, session))
            parts.append(briefing.index(rows, turn.settings.model.context_window))
        return "\n\n".join(filter(None, parts))

    async def note_for_message(self, runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> str:
        if not turn.profile.recall:
            return ""
        text = (await learner.subject_of(runtime.db, turn)).text
        notes = [await _facts(runtime, turn, session, text), *await _skills(runtime, turn, session, text)]
        every = turn.settings.learning.nudge_every
        can_save = turn.profile.learn and not turn.settings.model.is_small
        if every and turn.number % every == 0 and turn.kind == "chat" and can_save and _reads(turn, "memory"):
            notes.append(_NUDGE)
        return "\n\n".join(filter(None, notes))

    async def note_for_result(self, ctx: ToolContext, result: Result) -> str:
        runtime = ctx.runtime
        turn = ctx.turn
        if turn.kind == "review" or not _reads(turn, "skills") or ctx.call.name.startswith("skill"):
            return ""
        if result.ok:
            is_done = turn.settings.model.is_small and await _completes_an_example(ctx)
            return _DONE if is_done else ""
        failure = f"{str(ctx.call.arguments.get('command', ''))[:300]} {result.text[-300:]}"
        rows = await matching.for_failure(runtime.db, turn.owner, failure, places_of(runtime, turn, ctx.session))
        if not rows:
            return ""
        shown = {use.skill_id for use in await skills.uses_in(runtime.db, turn.id)}
        fresh = [row for row in rows if row.id not in shown]
        return "".join([await _present(runtime, turn, ctx.session, row, "recalled") for row in fresh])


async def _completes_an_example(ctx: ToolContext) -> bool:
    """A small model that has done what the examples do otherwise goes on to invent further steps."""
    step = Step(ctx.call.id, ctx.turn.id, ctx.call.name, ctx.call.arguments, ok=True)
    known = [each for use in await skills.uses_in(ctx.runtime.db, ctx.turn.id) for each in examples.split(use.body)[1]]
    own = [each for each in known if any(wording.quotes(line, step.program) for line in each.steps)]
    return bool(own) and all(len(each.steps) == 1 for each in own) and not asks_for_help(step)


async def _profile(runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> memory.Selection:
    if not _reads(turn, "memory"):
        return memory.Selection([], [])
    room = briefing.room_for("profile", turn.settings.model)
    return await memory.profile(runtime.db, turn.owner, session.directory, room)


async def _followed(runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> list[str]:
    """The prompt and the message's note both need the library up to date, and one look serves them."""
    places = places_of(runtime, turn, session)
    has_looked = runtime.shared(_turns_that_looked)
    if turn.id not in has_looked:
        await in_place.follow(runtime.db, turn.owner, places)
        has_looked[turn.id] = True
    return places


def _turns_that_looked(_: Runtime) -> LRUCache[str, bool]:
    return LRUCache(_REMEMBERED_TURNS)


async def _facts(runtime: Runtime, turn: TurnRecord, session: SessionRecord, text: str) -> str:
    if not _reads(turn, "memory"):
        return ""
    rows = await memory.recall(runtime, turn.owner, text, session.directory)
    if not rows:
        return ""
    model = turn.settings.model
    known = session.system_prompt
    if not session.prompt_key:
        known = briefing.about_user(await _profile(runtime, turn, session), searchable=False)
    fresh = [row for row in rows if f"{memory.line(row)}\n" not in f"{known}\n"]
    found = memory.within(
        fresh, briefing.room_for("facts", model), max(_MOST_FACTS, model.context_window // _WINDOW_A_FACT)
    )
    return briefing.recalled(found, model.is_small, _can_search(turn))


async def _skills(runtime: Runtime, turn: TurnRecord, session: SessionRecord, text: str) -> list[str]:
    if not _reads(turn, "skills"):
        return []
    places = await _followed(runtime, turn, session)
    notes = []
    if wanted := turn.profile.extra.skills:
        for name in wanted:
            try:
                row = await library.usable(runtime.db, turn.owner, name, places)
                notes.append(await _present(runtime, turn, session, row, "asked"))
            except NotFoundError:
                notes.append(f"The skill {name} was asked for, but is missing or archived. Say so in your answer.")
        return notes
    most = 1 if turn.settings.model.is_small else _MOST_SKILLS
    matches = await matching.for_request(runtime, turn.owner, text, places, most)
    notes = [await _present(runtime, turn, session, row, "recalled") for row in matches.fitting]
    if _can_view_skills(turn):
        notes.append(briefing.shortlist(matches.possible))
    return notes


async def _present(runtime: Runtime, turn: TurnRecord, session: SessionRecord, row: SkillRecord, how: str) -> str:
    model = turn.settings.model
    if how == "asked":
        room = model.context_window // 2
    else:
        room = min(briefing.room_for("skill", model), model.context_window // 4)
    text = briefing.skill(row, turn.text, model.is_small, room)
    if turn.kind != "review":
        await skills.record_use(runtime.db, row, turn.id, how)
    if not model.is_small and await traces.in_context(runtime.db, session.id, session.compacted_through, text):
        return f"The skill {row.name}, shown above, fits this too."
    return text
