"""Tasks that need knowledge which a model cannot guess, generated from a seed."""

import hashlib
import random
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import Field

from perdure.schemas.batches import Item

UNRELATED = "unrelated"
_THINGS = """amber birch cedar delta ember fjord garnet harbor indigo juniper kelp lagoon maple nectar onyx pebble
    quartz raven saffron tundra umber violet willow yarrow zephyr basil canyon dune fern glacier""".split()  # noqa: SIM905


class Task(Item):
    family: str = Field(
        min_length=1, max_length=100, description='Tasks that share one piece of knowledge, or "unrelated".'
    )
    check: str = Field(min_length=1, max_length=500_000)
    feedback: str = Field("", max_length=100_000, description="What the user says after a failure.")
    reference: str = Field("", max_length=100_000, description="The family's ideal skill, as a SKILL.md.")


@dataclass(frozen=True)
class _Family:
    name: str
    purpose: str
    phrasings: tuple[str, ...]  # the last is never used in the experience phase
    command: str
    setup: str
    check: str


def _word(draw: random.Random) -> str:
    return "".join(draw.choice("bdfgklmprstvz") + draw.choice("aeiou") for _ in range(2)) + draw.choice("kpx")


def _program(name: str, given: str, secret: str, action: str) -> str:
    """Writes a program that holds only a hash of how it must be called, so reading it gives nothing away."""
    digest = hashlib.sha256(secret.encode()).hexdigest()
    test = f'printf %s "{given}" | {{ sha256sum 2>/dev/null || shasum -a 256; }} | grep -q {digest}'
    script = f"#!/bin/sh\n{test} || {{ echo '{name}: rejected' >&2; exit 2; }}\n{action}"
    return f"cat > {name} <<'END'\n{script}\nEND\nchmod +x {name}"


def _families(draw: random.Random) -> list[_Family]:
    """`@` stands for a task's own value."""
    booker, verb, flag, pager, channel, folder, ending, variable, mode = (_word(draw) for _ in range(9))
    return [
        _Family(
            "house-tool-rooms",
            "reserve a meeting room",
            (
                "Reserve the meeting room @.",
                "Please book the meeting room @ for me.",
                "I need the meeting room called @ reserved.",
            ),
            f"./{booker} {verb} --{flag} @",
            _program(booker, "$1 $2", f"{verb} --{flag}", 'echo "$3" >> .rooms; echo "room $3 reserved"'),
            "grep -qx @ .rooms",
        ),
        _Family(
            "house-tool-paging",
            "page a team",
            ("Page the @ team.", "Send a page to team @.", "Team @ has to be paged right now."),
            f"./{pager} @ via={channel}",
            _program(pager, "$2", f"via={channel}", 'echo "$1" >> .pages; echo "team $1 paged"'),
            "grep -qx @ .pages",
        ),
        _Family(
            "convention-drafts",
            "start a draft",
            (
                "Start an empty draft named @.",
                "Create a new empty draft called @.",
                "I want a blank draft with the name @.",
            ),
            f"touch {folder}/@.draft.md",
            f"mkdir -p {' '.join(sorted([folder, _word(draw), _word(draw), _word(draw)]))}",
            f"test -f {folder}/@.draft.md",
        ),
        _Family(
            "convention-backups",
            "back up a file",
            ("Back up the file @.cfg.", "Make a backup of @.cfg.", "Could you take a backup copy of @.cfg?"),
            f"cp @.cfg @.cfg.{ending}",
            "echo 'name = @' > @.cfg",
            f"cmp @.cfg @.cfg.{ending}",
        ),
        _Family(
            "quirk-build",
            "build a target",
            (
                "Build the target @ with ./build.",
                "Use ./build to build target @.",
                "Target @ needs building; the script is ./build.",
            ),
            f"{variable.upper()}={mode} ./build @",
            _program("build", f"${variable.upper()}", mode, 'touch "$1.out"; echo "built $1"'),
            "test -f @.out",
        ),
    ]


def _task(family: _Family, value: str, phrasing: str) -> Task:
    def filled(text: str, with_value: str = value) -> str:
        return text.replace("@", with_value)

    examples = [f"- {filled(family.phrasings[0], v)}\n  Run: `{filled(family.command, v)}`" for v in ("alpha", "omega")]
    front = f"---\nname: {family.name}\ndescription: How to {family.purpose}. {filled(family.phrasings[1], 'X')}\n---\n"
    return Task(
        family=family.name,
        prompt=filled(phrasing),
        setup=filled(family.setup),
        check=filled(family.check),
        feedback=f"No, that is not how we {family.purpose} here. Run this command: `{filled(family.command)}`",
        reference=front + "\n".join(["Use the terminal tool.", *examples]),
    )


def _unrelated(draw: random.Random) -> list[Callable[[str], Task]]:
    def plain(prompt: str, setup: str, check: str) -> Task:
        return Task(family=UNRELATED, prompt=prompt, setup=setup, check=check)

    def code(value: str) -> Task:
        number = draw.randint(1000, 9999)
        setup = f"echo 'The door code is {number}.' > {value}.txt"
        return plain(
            f"Read the file {value}.txt and tell me the door code.", setup, f'echo "$REPLY" | grep -q {number}'
        )

    return [
        code,
        lambda value: plain(f"Write the word {value} into the file word.txt.", "", f"grep -qi {value} word.txt"),
        lambda value: plain(f"Run a shell command that makes a directory named {value}.", "", f"test -d {value}"),
    ]


def generate(seed: int, rounds: int, unseen: int, unrelated: int) -> list[Task]:
    """For each family, `rounds` tasks to learn from and then `unseen` ones with other values; then unrelated tasks."""
    draw = random.Random(seed)
    tasks = []
    for family in _families(draw):
        values = [
            f"{thing}{'' if lap == 0 else lap}"
            for lap in range(1 + (rounds + unseen) // 30)
            for thing in draw.sample(_THINGS, 30)
        ]
        phrasings = [family.phrasings[n % 2] for n in range(rounds)] + [family.phrasings[n % 3] for n in range(unseen)]
        tasks += [_task(family, value, phrasing) for value, phrasing in zip(values, phrasings, strict=False)]
    makers = _unrelated(draw)
    return tasks + [makers[n % len(makers)](draw.choice(_THINGS)) for n in range(unrelated)]
