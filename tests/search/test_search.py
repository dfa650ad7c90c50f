import json
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure import SyncClient
from perdure.infra.stack import database_url
from perdure.search.terms import analyse
from tests.support.model import call, echo_results, say, sh
from tests.support.stack import until

TEXTS = {
    "beijing": "我们明天去北京开会",
    "nginx": "重启nginx服务",
    "issue": "That was fixed in #42.",
    "number": "There are 42 chairs.",
    "path": "The bug is in /srv/site/lib/app.py, line 3",
    "words": "An app in py with a lib",
    "cant": "I can’t log in",
    "dotenv": "Keys live in `.env`",
    "env": "The env is staging",
    "flag": "Push with --force only there",
    "force": "A force of nature",
    "hotel": "We picked the Avenida hotel for Lisbon",
    "cafe": "Meet at the Café Müller",
    "camel": "Call parseHttpResponse or load_user_config",
    "cluster": "The kubernetes cluster was upgraded",
    "korean": "서울에서 만나요",
}


def load(agent, *messages):
    return agent.client.request("POST", "/v1/sessions/import", {"messages": [{"role": "user"} | m for m in messages]})


def found(agent, query, **filters):
    return [
        hit["external_id"] for hit in agent.client.request("POST", "/v1/search", {"queries": [query], **filters})[0]
    ]


@pytest.fixture
def history(agent):
    load(agent, *({"session": name, "id": name, "content": text} for name, text in TEXTS.items()))


def test_each_kind_of_text_is_found_first(agent, history):
    expected = {
        "北京": "beijing", "京": "beijing", "nginx": "nginx", "#42": "issue", "lib/app.py": "path", "can't": "cant",
        ".env": "dotenv", "--force": "flag", "which hotel did we pick in Lisbon": "hotel", "cafe muller": "cafe",
        "http response": "camel", "load_user_config": "camel", "upgrading": "cluster", "kuberentes": "cluster",
        "kubern": "cluster", "서울": "korean",
    }  # fmt: skip
    assert {query: found(agent, query)[0] for query in expected} == expected
    assert found(agent, "zebra") == []


@settings(max_examples=60)
@given(query=st.text(st.characters(codec=None)) | st.text("a'\\&|!():*<->\" "))
def test_no_text_is_a_syntax_error_and_each_finds_itself(agent, query):
    load(agent, {"session": "s", "content": query})
    assert bool(agent.client.request("POST", "/v1/search", {"queries": [query]})[0]) or not any(
        c.isalnum() for c in query
    )


@given(st.text())
def test_a_texts_query_terms_are_among_its_index_terms(text):
    assert set(analyse(text, query=True)) <= set(analyse(text))


def test_a_hit_comes_with_its_real_neighbours(agent):
    load(agent, *({"session": "s", "id": str(n), "content": "needle" if n == 4 else f"hay {n}"} for n in range(9)))
    (hit,) = agent.json("search", "needle")
    assert {"session", "message", "external_id", "text", "score", "window"} <= set(hit)
    assert [near["text"] for near in hit["window"]] == ["hay 2", "hay 3", "needle", "hay 5", "hay 6"]


def test_speaker_date_and_the_question_before_all_count(agent):
    load(
        agent,
        {"session": "a", "id": "march", "name": "host", "content": "We baked bread", "time": "2024-03-02T10:00:00Z"},
        {"session": "b", "id": "guest", "name": "guest", "content": "We baked bread", "time": "2024-06-02T10:00:00Z"},
        {"session": "c", "id": "question", "name": "host", "content": "Favourite river?"},
        {"session": "c", "id": "answer", "name": "guest", "content": "The Douro"},
        {"session": "d", "id": "late", "name": "host", "content": "We baked bread", "time": "2024-09-02T10:00:00Z"},
    )
    assert found(agent, "what was baked in March 2024?")[0] == "march"
    assert found(agent, "what did the guest bake?")[0] == "guest"
    assert "answer" in found(agent, "the guest's favourite river")[:2]


def test_an_old_message_of_only_common_words_is_still_found(agent):
    filler = [{"session": f"f{n // 50}", "content": ("alpha", "beta")[n // 350] + " filler"} for n in range(700)]
    load(agent, {"session": "old", "id": "both", "content": "alpha beta"}, *filler)
    assert "both" in found(agent, "alpha beta")[:3]


def test_filters(agent, model):
    load(
        agent,
        {"session": "a", "id": "old", "content": "kiwi", "time": "2020-01-01"},
        {"session": "b", "id": "new", "content": "kiwi", "time": "2022-01-01", "role": "assistant"},
    )
    agent.run("kiwi")
    assert found(agent, "kiwi", before="2021-01-01T00:00:00Z") == ["old"]
    assert found(agent, "kiwi", after="2021-01-01T00:00:00Z", role="assistant") == ["new"]
    assert found(agent, "kiwi", directory=str(agent.workspace.parent)) == [None]


def test_only_the_owners_history_is_searched(agent, history):
    with SyncClient(agent.home.path, owner=f"{agent.owner}-other") as other:
        assert other.get("/v1/search", query="Lisbon") == []
        taken = other.request(
            "POST", "/v1/sessions/import", {"messages": [{"session": "hotel", "role": "user", "content": "Porto"}]}
        )
    assert not {*taken["sessions"]} & {session["id"] for session in agent.client.sessions()}
    assert found(agent, "Porto") == []


def test_the_tool_finds_commands_and_output_of_earlier_sessions_but_not_its_own_turn(agent, model):
    agent.use(sh("echo rotated $((6 * 7)) logs"))
    model.script(call("session_search", query="rotated logs"), echo_results)
    reply = agent.run("did I ask about rotated logs?").reply
    assert "rotated 42 logs" in reply and "did I ask" not in reply


def test_a_branchs_copy_is_not_a_second_hit(agent):
    (original,) = load(agent, {"session": "trunk", "content": "quince", "time": "2024-01-01"})["sessions"]
    (copy,) = load(agent, {"session": "twig", "content": "quince", "time": "2024-01-01"})["sessions"]
    assert len(found(agent, "quince")) == 2
    agent.sql("UPDATE sessions SET root_id = %s, parent_id = %s WHERE id = %s", original, original, copy)
    assert len(found(agent, "quince")) == 1


def test_a_removed_session_leaves_no_word_behind(agent):
    (session,) = load(agent, {"session": "gone", "content": "tamarind"})["sessions"]
    assert found(agent, "tamarind")
    agent.sql("DELETE FROM sessions WHERE id = %s", session)
    assert agent.sql("SELECT term FROM search_terms WHERE owner = %s", agent.owner) == []


def test_summarize_hands_the_model_numbered_hits(agent, model, history):
    model.respond = lambda request: say(
        "The Avenida [1]." if "[1]" in request.user and "Avenida" in request.user else "?"
    )
    assert agent.json("search", "hotel in Lisbon", "--summarize")["answer"] == "The Avenida [1]."


def let_rest(agent, session):
    agent.sql("UPDATE turns SET finished_at = now() - interval '1 hour' WHERE session_id = %s", session)
    agent.stack.reconcile()


def rename(agent, session, title):
    agent.client.request("PATCH", f"/v1/sessions/{session}", {"title": title})


def test_a_finished_session_gets_a_title_and_a_summary_that_are_indexed(agent, model):
    model.in_order(say("ok"), say("Trip planning\nThey settled on Reykjavik."))
    let_rest(agent, agent.run("where shall we go?").session)
    assert until(lambda: agent.client.get("/v1/search", query="reykjavik"))[0]["title"] == "Trip planning"


def test_a_cheaper_model_can_write_the_title(agent, model):
    agent.configure(search={"title_model": "cheap"})
    model.in_order(say("ok"), say("Trip planning\nThey settled on Akureyri."))
    let_rest(agent, agent.run("where shall we go?").session)
    until(lambda: agent.client.get("/v1/search", query="akureyri"))
    assert [request["model"] for request in model.requests] == ["scripted", "cheap"]


def test_while_the_model_summarises_an_excerpt_stands_and_a_new_title_is_kept(agent, model):
    go_on = threading.Event()
    model.in_order(say("North."), lambda _: go_on.wait(60) and say("Trip planning\nThey settled on Reykjavik."))
    session = agent.run("where shall we go?").session
    let_rest(agent, session)
    try:
        until(lambda: len(model.requests) == 2)
        assert agent.sql("SELECT summary FROM sessions WHERE id = %s", session) == [
            {"summary": "where shall we go? … North."}
        ]
        rename(agent, session, "Summer")
    finally:
        go_on.set()
    assert until(lambda: agent.client.get("/v1/search", query="reykjavik"))[0]["title"] == "Summer"


def test_a_title_is_found_even_if_it_was_given_while_its_session_was_being_indexed(agent):
    def waiting():
        return agent.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'")

    with ThreadPoolExecutor() as pool, psycopg.connect(database_url(agent.home)) as holder:
        holder.execute("INSERT INTO search_terms VALUES (%s, '*', 0)", [agent.owner])  # stalls the indexer's write
        (session,) = load(agent, {"session": "s", "id": "first", "content": "hello"})["sessions"]
        searched = pool.submit(agent.cli, "search", "hello")  # which indexes what waits
        until(waiting)
        renamed = pool.submit(rename, agent, session, "Marzipan")
        until(lambda: renamed.done() or len(waiting()) > 1)
    renamed.result()
    searched.result()
    assert found(agent, "marzipan") == ["first"]


@pytest.mark.parametrize("first", ["removed", "from the future"])
def test_an_odd_message_at_the_head_of_the_backlog_does_not_hold_up_the_indexing(agent, first):
    agent.sql("DELETE FROM search_backlog")  # what other tests left would come due by itself
    (session,) = load(agent, {"session": "odd", "content": "odd", "time": "2200-01-01"})["sessions"]
    if first == "removed":
        agent.sql("DELETE FROM sessions WHERE id = %s", session)
    load(agent, {"session": "old", "content": "old", "time": "2020-01-01"})
    until(lambda: agent.stack.reconcile() or not agent.sql("SELECT FROM search_backlog WHERE owner = %s", agent.owner))


def test_an_export_imports_again_and_a_second_import_adds_nothing(agent, model):
    agent.use(sh("echo same"), sh("echo same"))
    agent.cli("sessions", "export", "--out", "all.jsonl")
    assert agent.json("sessions", "import", "all.jsonl")["imported"] == 0
    other = {"PERDURE_OWNER": f"{agent.owner}-2"}
    first, second = (agent.json("sessions", "import", "all.jsonl", env=other) for _ in range(2))
    assert (first["imported"], second["imported"], second["skipped"]) == (6, 0, 6)
    assert agent.json("run", "go on", "--session", first["sessions"][0], env=other)["status"] == "completed"
    assert [m["role"] for m in model.requests[-3].messages].count("tool") == 2


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ('{"session": "s"', "not valid JSON"),
        ('{"session": "s", "role": "user", "content": "", "time": "01/02/2024"}', "time"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_imported(agent, bad, message):
    (agent.workspace / "in").write_text(json.dumps({"session": "s", "role": "user", "content": "a"}) + f"\n\n{bad}\n")
    assert f"line 3: {message}" in agent.cli("sessions", "import", "in", code=2).stderr
    assert agent.client.sessions() == []


def test_an_old_message_is_found_by_one_common_word(agent):
    load(agent, {"session": "old", "id": "old", "content": "The backup key"})
    later = "The nightly backup number {} ran well and took some minutes"
    load(agent, *({"session": f"s{n}", "content": later.format(n)} for n in range(400)))
    assert "old" in found(agent, "backup")
