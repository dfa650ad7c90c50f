"""A forgotten fact is gone in every wording, and stays gone."""

import json
import threading

import httpx2
import pytest

from perdure.schemas.gateway import MessageOutcome
from perdure.service.parameters import OWNER_HEADER
from tests.client.test_gateway import message_from
from tests.learning.world import is_form, is_review, remember
from tests.support.embeddings import ScriptedEmbeddings
from tests.support.model import call, say
from tests.support.stack import until

SAID = "I prefer damson jam and I live in Porto."


@pytest.fixture(autouse=True)
def reviewed(world):
    world.agent.configure(learning={"review": "always"})


def forget(world, text):
    [fact] = [each for each in world.get("/v1/memory", past=True) if each["text"] == text]
    return world.agent.client.request("DELETE", f"/v1/memory/{fact['id']}")


def tables_with(world, words):
    sql = "SELECT table_name FROM information_schema.columns WHERE table_schema = 'public' AND column_name = 'owner'"
    return [
        table
        for (table,) in map(dict.values, world.agent.sql(sql))
        if world.agent.sql(f"SELECT 1 FROM {table} r WHERE owner = %s AND r::text ~* %s", world.agent.owner, words)
    ]


def test_a_reviews_paraphrases_go_with_the_fact(world):
    paraphrase = remember("Is partial to damson preserves", quote="I prefer damson jam")
    refused = remember("Adores damson jam", quote="words that nobody said")
    home = remember("Lives in Porto", quote=SAID)
    review = [paraphrase, home, say("Noted a weakness for fruit spreads.")]
    world.turn(SAID, refused, remember("Favours damson jam", quote=SAID), review=review)
    world.turn("What is two and two?", review=[say("Nothing about sums to save.")])
    world.agent.sql("UPDATE sessions SET digest = 'Saved: Favours damson jam' WHERE owner = %s", world.agent.owner)
    erased = forget(world, "Favours damson jam")
    assert erased == {"forgotten": 2, "restatements": ["Is partial to damson preserves"]}
    assert tables_with(world, "favours damson|partial to|adores|fruit spreads") == []
    assert world.facts(past=True) == ["Lives in Porto"]
    assert "messages" in tables_with(world, "about sums")


def test_a_paraphrase_passes_the_gate_by_its_meaning_and_is_named_when_its_twin_is_forgotten(world):
    embeddings = ScriptedEmbeddings("vegetarian meat herbivore")
    world.agent.configure(embeddings=embeddings.settings)
    world.post("/v1/memory", text="Herbivore")
    said = "I don't eat meat"
    assert "do not show that" in world.result(said, remember("Owns a yacht", quote=said))
    assert world.result(said, remember("Vegetarian", quote=said)) == "Saved."
    assert [fact["text"] for fact in forget(world, "Vegetarian")["similar"]] == ["Herbivore"]
    assert tables_with(world, "vegetarian") == []
    embeddings.close()


def test_other_facts_with_the_same_words_stay(world):
    kept = ["Works in Porto", "Sister Ana runs a bakery in Porto"]
    world.turn("I live in Porto. I work in Porto. My sister Ana runs a bakery in Porto.", *map(remember, kept))
    world.post("/v1/memory", text="Lives in Porto", kind="user")
    assert forget(world, "Lives in Porto") == {"forgotten": 1}
    assert world.facts() == kept


def test_the_old_words_do_not_bring_it_back_but_still_yield_other_facts(world):
    session = world.turn(SAID, remember("Favours damson jam", quote="I prefer damson jam")).session
    forget(world, "Favours damson jam")
    attempts = [
        remember("Favours damson jam"),
        remember("Enjoys fruit preserves", quote="I prefer"),
        remember("Damson jam is the spread of choice", quote=SAID, target="memory"),
        remember("Likes damson jam", quote="Is there any damson jam"),
        remember("Likes damson jam", quote="Thanks a lot"),
    ]
    review = [*attempts, remember("Lives in Porto", quote=SAID)]
    world.turn("Is there any damson jam? Thanks a lot.", attempts[0], session=session, review=review)
    assert "erased from memory" in world.last.results[0]
    assert world.facts(past=True) == ["Lives in Porto"]
    assert (
        len(
            world.agent.sql(
                "SELECT * FROM reviews_to_erase JOIN sessions ON id = session_id WHERE parent_id = %s", session
            )
        )
        == 1
    )


def test_a_step_does_not_bring_it_back(world):
    (world.agent.workspace / "notes").write_text("staging database: db7.internal")
    steps = [call("terminal", command="cat notes"), remember("The staging database is db7.internal", target="memory")]
    world.turn("Look around", *steps)
    forget(world, "The staging database is db7.internal")
    assert "erased from memory" in world.result("Look again", *steps)


def test_the_user_can_say_it_or_add_it_again(world):
    session = world.turn(SAID, remember("Favours damson jam")).session
    forget(world, "Favours damson jam")
    assert world.result("Remember after all that I like damson jam.", remember("Likes damson jam")) == "Saved."
    forget(world, "Likes damson jam")
    world.agent.client.memory.add("Favours damson jam")
    assert world.result("Go on", remember("Favours damson jam"), session=session) == "Known already."
    assert world.facts() == ["Favours damson jam"]


def test_a_review_that_is_under_way_saves_nothing_and_is_erased_when_it_ends(world):
    has_tools = threading.Event()
    release = threading.Event()

    def respond(request):
        if not is_review(request):
            return say("done")
        if is_form(request):
            return say(json.dumps({"facts": [{"text": "Favours damson jam", "quote": SAID}], "tools": True}))
        has_tools.set()
        release.wait(60)
        return say("done") if request.step else remember("Is partial to damson preserves", quote=SAID)

    world.agent.configure(learning={"review": "auto", "review_after": 0})
    world.model.respond = respond
    turn = world.agent.run(SAID)
    world.agent.stack.reconcile()
    until(has_tools.is_set)
    forget(world, "Favours damson jam")
    release.set()
    assert world.get(f"/v1/turns/{turn.turn}/review", wait=120)["status"] == "completed"
    assert world.facts(past=True) == []
    world.agent.sql("UPDATE turns SET finished_at = now() - interval '1 minute' WHERE owner = %s", world.agent.owner)
    world.agent.stack.reconcile()
    until(lambda: not tables_with(world, "partial to"))


def test_a_notice_that_waits_for_its_chat_goes_whichever_of_its_facts_is_forgotten(world):
    gateway = world.agent.client.gateway
    world.agent.configure(gateway={"telegram": {"owner": ["1"]}})
    gateway.receive("telegram", message_from("1"))
    [waiting] = gateway.work().inbox
    first = world.turn("Hello", session=gateway.open_message(waiting.id).session)
    gateway.close_message(waiting.id, MessageOutcome(turn=first.turn))
    world.turn(SAID, session=first.session, review=[remember("Lives in Porto"), remember("Favours damson jam")])
    assert "gateway_outbox" in tables_with(world, "favours damson")
    forget(world, "Favours damson jam")
    assert tables_with(world, "favours damson") == []


def test_the_answer_kept_for_an_idempotency_key_goes_too(world):
    headers = {OWNER_HEADER: world.agent.owner}
    with httpx2.Client(transport=httpx2.HTTPTransport(uds=str(world.agent.home.control_socket))) as service:
        fact = {"text": "Grows “damsons”"}
        service.post("http://perdure/v1/memory", json=fact, headers=headers | {"idempotency-key": "add"})
        [change] = world.agent.client.learned.list()
        service.post(f"http://perdure/v1/learned/{change.id}/undo", headers=headers | {"idempotency-key": "undo"})
    kept = "SELECT 1 FROM keyed_requests WHERE owner = %s"
    assert len(world.agent.sql(kept, world.agent.owner)) == 2
    forget(world, "Grows “damsons”")
    assert not world.agent.sql(kept, world.agent.owner)
