"""The copy of a long history's sign bits."""

import asyncio
from types import SimpleNamespace

from perdure.infra.stack import database_url
from perdure.search import shortlists
from perdure.store import vectors
from perdure.store.database import Database
from perdure.store.search_index import Filters
from tests.search.test_search import found, load
from tests.support.embeddings import ScriptedEmbeddings

OWN = """SELECT index_id, message_id, signs::text FROM vectors v JOIN vector_indexes i ON i.id = v.index_id
         WHERE i.owner = %s ORDER BY message_id"""


def test_the_copy_finds_what_postgres_finds_also_after_messages_come_and_go(agent, monkeypatch):
    endpoint = ScriptedEmbeddings("car auto", dimensions=251)  # which fill no whole bytes
    agent.configure(embeddings=endpoint.settings)
    texts = ["the car", "the dog", "the car is red", "the hat", "the old car"]
    load(agent, *({"session": "s", "role": "user", "content": text} for text in texts))
    assert len(found(agent, "auto")) == 3
    endpoint.close()
    agent.sql("UPDATE vector_indexes SET settled = true WHERE owner = %s", agent.owner)
    first, _, third, _, last = agent.sql(OWN, agent.owner)
    probe = vectors.Probe(first["index_id"], first["signs"], None)
    monkeypatch.setattr(shortlists, "LONG_HISTORY", 5)
    monkeypatch.setattr(shortlists, "_PAGE", 2)
    monkeypatch.setattr(vectors, "CANDIDATES", 3)

    async def compare(db):
        copies = shortlists.Shortlists(SimpleNamespace(db=db))

        async def near():
            while not (shortlist := await copies.near(agent.owner, probe)):
                await asyncio.sleep(0.01)
            nearest = await vectors.messages_near(db, probe, agent.owner, Filters(), shortlist)
            return shortlist.through, {each.subject for each in nearest}

        async def set_signs(signs):
            await db.execute("UPDATE vectors SET signs = %s::varbit WHERE message_id = %s", [signs, last["message_id"]])

        # The last message has no vector while the copy is made, and gets it later.
        await set_signs(None)
        through, _ = await near()
        assert through == last["message_id"] - 1
        await set_signs(last["signs"])
        cars = {row["message_id"] for row in (first, third, last)}
        assert {each.subject for each in await vectors.messages_near(db, probe, agent.owner, Filters())} == cars
        assert await near() == (through, cars)
        await db.execute("DELETE FROM messages WHERE id = %s", [third["message_id"]])
        assert (await near())[1] & cars == cars - {third["message_id"]}

    async def on_a_connection():
        db = Database(database_url(agent.home))
        await db.open()
        try:
            await compare(db)
        finally:
            await db.close()

    asyncio.run(on_a_connection())
