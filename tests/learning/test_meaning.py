"""Recall by meaning, of facts, skills and messages."""

import asyncio
import json

import pytest

from benchmarks import rewording
from perdure.infra.stack import database_url
from perdure.store import vectors
from perdure.store.database import Database
from perdure.store.search_index import Filters
from tests.search.test_search import found, load
from tests.support.embeddings import ScriptedEmbeddings, real_model
from tests.support.stack import until

WAITING = """SELECT 1 FROM vectors v JOIN vector_indexes i ON i.id = v.index_id
             WHERE i.owner = %s AND starts_with(i.model, %s) AND v.signs IS NULL"""


@pytest.fixture
def endpoint(agent):
    server = ScriptedEmbeddings("car auto", "dog hound")
    agent.configure(embeddings=server.settings)
    yield server
    server.close()


def test_the_default_model_recalls_what_a_request_rewords_and_nothing_for_another(world):
    agent = world.agent
    agent.configure(embeddings=real_model())
    for text in ("Allergic to shellfish", "The office printer is on floor two", "Backups run at night"):
        agent.cli("memory", "add", text, "--kind", "fact")
    world.write_skill("release", "Deploy the billing service to production.", "Run ./ship")
    world.write_skill("invoices", "Turn scanned receipts into a spreadsheet.", "Run ./scan")
    load(agent, {"session": "a", "id": "cat", "content": "We adopted a kitten from the shelter"})

    world.turn("Can I bring shrimp crackers?")
    assert "Allergic to shellfish" in world.first.user and "printer" not in world.first.user
    world.turn("Push payments out to prod")
    assert "Run ./ship" in world.first.user and "Run ./scan" not in world.first.user
    world.turn("Push payments out to prod. By the way, bullet points make my eyes glaze over.")
    assert "release" in world.first.user
    world.turn("Who composed the Goldberg Variations?")
    assert "<context>" not in world.first.user
    assert found(agent, "new pet") == ["cat"]
    assert found(agent, "volcano") == []


def test_a_reworded_request_is_offered_its_skill_among_222(world):
    world.agent.configure(embeddings=real_model())
    skills = [(name, description) for name, description, *_ in rewording.read("skills")]
    skills += [(f"garden-{n}", f"Plan the planting of garden bed {n}") for n in range(222 - len(skills))]
    for name, description in skills:
        world.write_skill(name, f'"{description}"')
    rewording.settle(world.agent)
    world.turn("Push billing out to prod")
    assert " deploy-service:" in world.first.user and "scrape-site" not in world.first.user


def test_a_fact_is_recalled_across_languages(world):
    world.agent.configure(embeddings=real_model(other_languages=True))
    for text in ("Ich bin allergisch gegen Meeresfrüchte", "Der Drucker steht im zweiten Stock"):
        world.agent.cli("memory", "add", text, "--kind", "fact")
    for request in ("Can I eat seafood?", "¿Puedo comer mariscos?"):
        world.turn(request)
        assert "Meeresfrüchte" in world.first.user and "Drucker" not in world.first.user


def test_an_import_returns_once_its_oldest_message_is_found_by_meaning(agent, endpoint):
    lines = [{"session": "old", "id": "car", "role": "user", "content": "the car"}]
    lines += [{"session": f"s{n // 20}", "role": "user", "content": f"filler{n} words{n}"} for n in range(300)]
    (agent.workspace / "history.jsonl").write_text("\n".join(map(json.dumps, lines)))
    agent.cli("sessions", "import", "history.jsonl")
    assert found(agent, "auto") == ["car"]
    assert found(agent, "auto", role="assistant") == []
    agent.owner += "-other"
    assert agent.json("search", "auto") == []


def test_words_work_while_the_endpoint_is_down_and_a_new_model_indexes_anew(world, endpoint):
    agent = world.agent
    endpoint.answer = lambda texts: (500, {"error": "down"})
    assert "words alone" in agent.cli("memory", "add", "The car is red", "--kind", "fact").stderr
    assert "The car is red" in world.sent("Where is the red car?")
    assert "The car is red" not in world.sent("auto")

    endpoint.answer = None
    agent.configure(embeddings=endpoint.settings | {"model": "newer"})
    assert "The car is red" in world.sent("auto")


def test_indexing_goes_on_after_the_worker_is_killed(agent, endpoint):
    def kill_once(texts):
        if not killed and sum("filler" in text for text in endpoint.texts) > 60:
            killed.append(agent.stack.kill("worker"))

    killed = []
    load(agent, {"session": "old", "id": "dog", "content": "the dog"})
    assert found(agent, "hound") == ["dog"]
    endpoint.answer = kill_once
    load(agent, *({"session": f"s{n // 20}", "content": f"filler{n}"} for n in range(200)))
    until(lambda: agent.stack.reconcile() or killed)
    until(lambda: len({text for text in endpoint.texts if "filler" in text}) == 200, timeout=120)
    until(lambda: not agent.sql(WAITING, agent.owner, "words"))
    assert sum("filler" in text for text in endpoint.texts) <= 200 + 32


def test_a_forgotten_fact_leaves_no_vector(world, endpoint):
    own = "SELECT 1 FROM vectors v JOIN vector_indexes i ON i.id = v.index_id WHERE i.owner = %s AND v.kind = 'fact'"
    world.agent.cli("memory", "add", "The car is red")
    assert world.agent.sql(own, world.agent.owner)
    world.agent.client.memory.forget(world.get("/v1/memory")[0]["id"])
    assert not world.agent.sql(own, world.agent.owner)


def test_a_search_by_meaning_covers_the_newest_messages_that_pass_its_filters(agent, endpoint, monkeypatch):
    load(
        agent, *({"session": "s", "role": role, "content": "the car"} for role in ("assistant", "user", "user", "user"))
    )
    assert len(found(agent, "auto")) == 4
    assert len(found(agent, "auto", after="2001-01-01T00:00:00Z", before="2201-01-01T00:00:00Z")) == 4
    rows = agent.sql(
        """SELECT index_id, message_id, signs::text FROM vectors v JOIN vector_indexes i ON i.id = v.index_id
           WHERE i.owner = %s ORDER BY message_id""",
        agent.owner,
    )
    probe = vectors.Probe(rows[0]["index_id"], rows[0]["signs"], None)
    monkeypatch.setattr(vectors, "SCANNED_MESSAGES", 2)

    async def near(filters):
        db = Database(database_url(agent.home))
        await db.open()
        try:
            return {each.subject for each in await vectors.messages_near(db, probe, agent.owner, filters)}
        finally:
            await db.close()

    assert asyncio.run(near(Filters())) == {row["message_id"] for row in rows[2:]}
    assert asyncio.run(near(Filters(role="assistant"))) == {rows[0]["message_id"]}
