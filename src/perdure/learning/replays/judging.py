"""Whether a replay succeeded. Only checks, files, output and exit codes decide, never what the model says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from perdure.checkpoints.git_store import Entry
from perdure.core.markers import NO_OUTPUT
from perdure.core.text import one_line
from perdure.learning import wording
from perdure.learning.trace import Step, asks_for_help
from perdure.schemas.replays import ReplayJudge

_EDITING_TOOLS = {"write_file", "patch", "move_file", "copy_file", "delete_file", "execute_code", "python_repl"}
_LOOKING_PROGRAMS = {"ls", "cat", "pwd", "head", "tail", "grep", "wc", "stat", "file", "echo", "test"}
_NO_OUTPUT = ("", NO_OUTPUT)


@dataclass(frozen=True)
class Work:
    """What a turn did, be it the past one or a replay."""

    steps: Sequence[Step] = ()
    skills: str = ""  # the text of the tested skill, as that turn had it
    files: Mapping[str, Entry | None] = field(default_factory=dict)  # those that it changed, as it left them
    reward: float | None = None

    @property
    def commands(self) -> list[Step]:
        """Those that ran to their end, less calls for help."""
        return [step for step in self.steps if step.exit_code is not None and not asks_for_help(step)]

    @property
    def own_commands(self) -> list[Step]:
        """Those that ran a script of the skill's or a program that it names."""
        named = [step for step in self.commands if step.command and wording.quotes(self.skills, step.program)]
        return [step for step in self.commands if step.name == "skill_run" or (step in named and not _looks(step))]

    @property
    def decisive_commands(self) -> list[Step]:
        """The skill's commands that succeeded, or else the last one that did."""
        own = [step for step in self.own_commands if step.succeeded]
        return own or [step for step in self.commands if step.succeeded][-1:]

    @property
    def stumbled(self) -> bool:
        return any(not step.succeeded for step in self.own_commands)


class Judgement(NamedTuple):
    success: bool
    why: str


def judge_for(past: Work, changed_files: bool, skill_succeeded: bool) -> ReplayJudge | None:
    """For a turn without a check that the user did not fault. None means that it shows nothing to compare with."""
    ended_well = all(step.succeeded for step in past.commands[-1:])
    if changed_files and (skill_succeeded or ended_well):
        return "files"
    recovered = any(step.succeeded for step in past.own_commands[-1:])
    if past.decisive_commands and (skill_succeeded or recovered):
        return "output"
    if past.stumbled:
        return "exit_codes"
    return None


def judge(how: ReplayJudge, past: Work, replay: Work) -> Judgement:
    if how == "check":
        return _by_check(past, replay)
    if how == "exit_codes":
        return _by_exit_codes(past, replay)
    if differing := _differing_files(past, replay):
        more = f" and {len(differing) - 1:,} more" if len(differing) > 1 else ""
        return Judgement(False, f"Not as the past turn left it: {one_line(differing[0], 100)}{more}.")
    if how == "files":
        return Judgement(True, "It left the same files as the past turn.")
    return _by_output(past, replay)


def ran_the_same_commands(past: Work, replay: Work) -> bool:
    """The lesser proof, for results that differ each time: the same deeds, in the same files."""
    decisive = {_signature(step) for step in past.decisive_commands}
    done = {_signature(step) for step in replay.commands if step.succeeded}
    same_paths = past.files.keys() == replay.files.keys()
    return bool(decisive) and decisive <= done and _deeds(replay) <= _deeds(past) and same_paths


def _by_check(past: Work, replay: Work) -> Judgement:
    """A checker that gives part marks must give as many as it did before, or full ones."""
    reward = replay.reward or 0
    if reward <= 0:
        return Judgement(False, "The check failed.")
    if past.reward and reward < min(past.reward, 1):
        return Judgement(False, f"The check gave {reward:g}, and the past turn had {past.reward:g}.")
    return Judgement(True, "The check passed.")


def _by_output(past: Work, replay: Work) -> Judgement:
    last = past.decisive_commands[-1]
    succeeded = [step for step in replay.commands if step.succeeded]
    if last.output.strip() in _NO_OUTPUT:
        if any(_signature(step) == _signature(last) for step in succeeded):
            return Judgement(True, "It ran the past turn's command, which succeeded.")
        return Judgement(False, "The past turn's command did not succeed in it.")
    if any(step.program == last.program and step.output.strip() == last.output.strip() for step in succeeded):
        return Judgement(True, f"{last.program} printed the same as in the past turn.")
    return Judgement(False, f"{last.program} did not print the same as in the past turn.")


def _by_exit_codes(past: Work, replay: Work) -> Judgement:
    programs = {step.program for step in (*past.own_commands, *replay.own_commands)}
    ran = [step for step in replay.commands if step.program in programs]
    if not ran:
        return Judgement(False, "It ran none of the skill's programs.")
    for step in ran:
        if not step.succeeded:
            return Judgement(False, f"{step.program} exited with {step.exit_code}.")
    return Judgement(True, "Each of the skill's commands exited with 0.")


def _differing_files(past: Work, replay: Work) -> list[str]:
    return sorted({path for path, _ in past.files.items() ^ replay.files.items()})


def _looks(step: Step) -> bool:
    return step.program in _LOOKING_PROGRAMS and not {*step.command} & {*">|;&\n"}


def _deeds(work: Work) -> set[str]:
    acting = (step for step in work.steps if step.name in _EDITING_TOOLS or step in work.commands)
    return {_signature(step) for step in acting if step.succeeded and not _looks(step)}


def _signature(step: Step) -> str:
    return wording.squeeze(step.written)
