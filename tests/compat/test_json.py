"""The keys that scripts read from `--json`. More may come, and none may go."""

from tests.support.model import sh

TURN = {"session", "turn", "status", "reply", "error", "usage"}


def test_turns_and_the_stack(agent, model):
    model.script(sh("sleep 60"))
    queued = agent.json("run", "hi", "--detach", "--yes", "--backend", "local")
    stopped = agent.json("stop", queued["turn"])
    assert set(queued) >= TURN and set(stopped) >= TURN and stopped["status"] == "cancelled"
    assert agent.json("wait", queued["turn"], code=1) == stopped
    services = agent.json("up")["services"]
    assert all(services[name]["pid"] for name in ("postgres", "temporal", "worker"))
    assert services["temporal"]["address"] and services["temporal"]["ui"]


def test_lists(agent):
    agent.run()
    agent.client.request("POST", "/v1/memory", {"text": "Likes tea"})
    agent.client.request("POST", "/v1/skills", {"text": "---\nname: s\ndescription: d\n---\nb"})
    agent.client.request("POST", "/v1/jobs", {"prompt": "p", "schedule": "@yearly", "paused": True})
    promised = {
        "sessions": {"id", "title"},
        "memory": {"id", "text", "confidence", "source"},
        "skills": {"name", "description", "origin", "state", "version"},
        "cron": {"id", "name", "schedule", "timezone"},
    }
    assert {name: keys & set(agent.json(name, "list")[0]) for name, keys in promised.items()} == promised


def test_a_file_of_queries_gives_a_list_for_each_line(agent):
    (agent.workspace / "history").write_text('{"session": "s", "role": "user", "content": "quince", "id": "m1"}\n')
    (agent.workspace / "queries").write_text("zebra\n\nquince\n  \n")
    agent.cli("sessions", "import", "history")
    found = agent.json("search", "--queries", "queries", "--limit", 1)
    assert [[hit["external_id"] for hit in hits] for hits in found] == [[], [], ["m1"]]
