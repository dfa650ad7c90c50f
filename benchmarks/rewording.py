"""Whether a reworded request brings its fact or skill before the model: python -m benchmarks.rewording [--words]

The sets in benchmarks/meaning are model-labelled. Each request starts a session, and what the model is sent is read.
Facts are of the kind `fact`, which no prompt holds unasked. With --words, the embedding model is left out.
"""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from statistics import mean

from benchmarks.rig import scratch_agent
from tests.learning.world import skill_text
from tests.support.embeddings import real_model
from tests.support.model import Request, say
from tests.support.stack import Agent


def read(name: str) -> list[list[str]]:
    lines = (Path(__file__).parent / "meaning" / f"{name}.txt").read_text().splitlines()
    return [line.split(" | ") for line in lines if not line.startswith("#")]


def sent_for(agent: Agent, text: str) -> Request:
    sent: list[Request] = []
    agent.model.respond = lambda request: sent.append(request) or say("done")
    agent.run(text)
    return sent[0]


def with_facts(agent: Agent, owner: str, texts: Iterable[str]) -> Agent:
    agent = agent.for_owner(owner)
    for text in texts:
        agent.client.memory.add(text, kind="fact")
    settle(agent)
    return agent


def settle(agent: Agent) -> None:
    while agent.client.search.index(messages=False).waiting:
        pass


def facts_brought(agent: Agent, pairs: list[list[str]]) -> str:
    return f"{sum(f'- {fact} [' in sent_for(agent, request).user for fact, request in pairs)} of {len(pairs)}"


def measure_facts(agent: Agent, rows: list[list[str]], unrelated: list[str]) -> None:
    agent = with_facts(agent, f"facts-{len(rows)}", (row[0] for row in rows))
    brought = facts_brought(agent, [row for row in rows if len(row) == 2])
    stray = mean(sent_for(agent, request).user.count("\n- ") for request in unrelated)
    print(f"{len(rows)} facts: the right one for {brought}; an unrelated request brings {stray:.1f}", flush=True)


def measure_languages(agent: Agent, rows: list[list[str]]) -> None:
    agent = with_facts(agent, "languages", (row[1] for row in rows))
    own = facts_brought(agent, [[row[1], row[2]] for row in rows])
    english = facts_brought(agent, [[row[1], row[3]] for row in rows])
    print(f"facts in other languages: {own} asked in that language, {english} asked in English", flush=True)


def measure_skills(agent: Agent, rows: list[list[str]], unrelated: list[str]) -> None:
    agent = agent.for_owner("skills")
    for name, description, *_ in rows:
        agent.client.skills.write(skill_text(name, f'"{description}"'))
    settle(agent)
    asked = [(row[0], sent_for(agent, row[2])) for row in rows if len(row) == 3]
    whole = sum(f"The skill {name}:" in request.user for name, request in asked)
    noted = sum(f" {name}:" in request.user for name, request in asked)
    sent = sum(f" {name}:" in request.user + request.system for name, request in asked)
    print(f"{len(rows)} skills, {len(asked)} requests: the right one in full for {whole}, ", end="")
    print(f"named with the request for {noted}, there or in the prompt's index for {sent}")
    notes = [sent_for(agent, request).user for request in unrelated]
    in_full = mean(len(re.findall(r"^The skill ", note, re.M)) for note in notes)
    by_name = mean(note.count("\n- ") for note in notes)
    print(f"an unrelated request brings {in_full:.2f} in full and {by_name:.1f} by name")


def main(with_meaning: bool) -> None:
    facts = read("facts")
    unrelated = [row[0] for row in read("unrelated")]
    with scratch_agent() as agent:
        if with_meaning:
            agent.configure(embeddings=real_model(other_languages=True))
        measure_facts(agent, [row for row in facts if len(row) == 2], unrelated)
        measure_facts(agent, facts, unrelated)
        measure_languages(agent, read("languages"))
        measure_skills(agent, read("skills"), unrelated)


if __name__ == "__main__":
    main(with_meaning="--words" not in sys.argv)
