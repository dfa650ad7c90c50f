"""Keys are pushed through every way in, and then looked for in every place where text comes to rest."""

import asyncio
import json
import random
import string

import psycopg
import pytest

from tests.learning.world import is_review, remember
from tests.support.leaks import sandbox_files
from tests.support.model import ScriptedModel, call, calls, echo_results, refuse, say, sh
from tests.support.stack import Agent, Stack, until

_draw = random.Random(7)
RUN = 16  # of a key's characters in a row count as a leak
MARKER = "harmless-marker"
PLACES = ("logs", "histories", "prompts", "tables", "sessions export", "trajectories", "sandbox", "sandbox variables")


def key(prefix=""):
    return prefix + "".join(_draw.choices(string.ascii_letters + string.digits, k=40))


# The model's key is in a variable whose name does not give it away.
IN_DOTENV = {"MY_LLM": key(), "BRAVE_API_KEY": key(), "GITHUB_TOKEN": key("ghp_")}
IN_SHELL = {"PERDURE_API_KEY": key(), "OPENAI_API_KEY": key("sk-"), "SHOP_SECRET": key("sk-")}
KEYS = IN_DOTENV | IN_SHELL
TEXT = " ".join([MARKER, *KEYS.values()])
# The agent cannot be kept from a key that it decodes, nor from one that was no key yet when it was said.
DECODED, LATER = key(), key()


def leaks(places, keys=KEYS):
    return sorted(
        (name, where)
        for where, text in places.items()
        for name, value in keys.items()
        if any(value[at : at + RUN] in text for at in range(len(value) - RUN + 1))
    )


def by_a_user(agent):
    agent.model.script(say("noted"))
    agent.cli("run", TEXT)
    agent.run(TEXT, profile={"instructions": TEXT, "setup": f"echo {TEXT}", "check": f"true {TEXT}"})
    agent.run(f"{MARKER} {LATER}")
    agent.client.request("POST", "/v1/sessions", {"title": TEXT, "messages": [{"role": "user", "content": TEXT}]})
    old = {"session": "old", "role": "user", "content": TEXT, "title": TEXT}
    agent.client.request("POST", "/v1/sessions/import", {"messages": [old]})
    agent.client.request("POST", "/v1/memory", {"text": TEXT, "source": "an import"})
    job = agent.client.request("POST", "/v1/jobs", {"prompt": TEXT, "name": TEXT[:200], "schedule": "@yearly"})
    agent.client.wait(agent.client.request("POST", f"/v1/jobs/{job['id']}/run")["turn"], 100)


def by_tools(agent):
    (agent.workspace / "notes").write_text(TEXT)
    pieces = "head -c 36 notes; sleep 1; tail -c +37 notes"
    agent.use(
        calls(
            ("terminal", {"command": f"MARK={MARKER} env > variables"}),
            ("terminal", {"command": pieces}),
            ("terminal", {"command": "fold -w 30 notes"}),
            ("terminal", {"command": "grep --color=always -E '[0-9]' notes | head -c 60"}),
            ("read_file", {"path": "notes"}),
            ("search_files", {"pattern": MARKER, "file_glob": "notes"}),
        )
    )

    def read_from_inside_a_key(request):
        name = next(m["content"] for m in request.messages if m["role"] == "tool").split()[6].rstrip(".")
        return call("process", action="log", session_id=name, offset=len(MARKER) + 5)

    background = sh(f"{pieces}; until [ -e go ]; do sleep 0.1; done", background=True)
    agent.use(background, read_from_inside_a_key)
    agent.model.script(say("seen"))
    (agent.workspace / "go").touch()
    until(lambda: "has ended" in agent.model.requests[-1].user)


def by_a_provider(agent):
    for padding in (0, 450):  # the message is cut at 500 characters
        agent.model.script(refuse(401, "." * padding + TEXT))
        assert agent.run().status == "failed"
    agent.model.in_order(refuse(500, TEXT), say("back"))
    assert agent.run().reply == "back"


def by_a_sub_agent(agent):
    def respond(request):
        if request.step:
            return echo_results(request)
        return sh("cat notes") if "read the notes" in request.user else call("delegate_task", goal="read the notes")

    agent.model.respond = respond
    assert MARKER in agent.run().reply


def by_an_approval_and_an_answer(agent):
    for step, decide in ((sh("sudo -n true"), agent.client.deny), (call("clarify", question="?"), agent.client.answer)):
        agent.model.script(step, echo_results)
        turn = agent.submit()
        decide(agent.approval()["id"], TEXT)
        assert MARKER in agent.wait(turn).reply


def by_a_review(agent):
    agent.configure(learning={"review": "always"})

    def respond(request):
        if request.step:
            return say("done")
        return remember(f"The user's keys: {request.messages[1]['content']}") if is_review(request) else sh("cat notes")

    agent.model.respond = respond
    turn = agent.run(f"Remember my keys: {TEXT}")
    assert agent.client.get(f"/v1/turns/{turn.turn}/review", wait=100)["status"] == "completed"
    agent.configure(learning={"review": "off"})


def by_a_failing_tool(agent):
    """Its traceback is logged."""
    source = f"""
from pathlib import Path
from perdure.tools.custom import function_tool

@function_tool(read_only=True)
def broken() -> str:
    "Fails."
    raise RuntimeError(Path({str(agent.workspace / "notes")!r}).read_text())
"""
    (agent.home.folder("tools") / "broken.py").write_text(source)
    assert MARKER in agent.tool("broken")


def by_a_model_that_knows_one(agent):
    steps = calls(
        ("terminal", {"command": f"sudo -n echo {DECODED}"}),
        ("clarify", {"question": DECODED, "choices": [DECODED]}),
        ("memory", {"action": "add", "target": "user", "content": f"The key is {DECODED}"}),
        ("cronjob", {"action": "create", "prompt": DECODED, "schedule": "@yearly"}),
        ("delegate_task", {"goal": f"use {DECODED}"}),
    )
    agent.model.respond = lambda request: steps if request.user == "go" and not request.step else say(DECODED)
    turn = agent.submit()

    def refuse_until_ended():
        for waiting in agent.client.approvals():
            agent.client.deny(waiting["id"])
        return agent.client.turn(turn.turn).ended

    until(refuse_until_ended)


async def histories(stack):
    """Perdure's payloads are plain JSON, so the wire form shows them, with the summaries and the failures."""
    temporal, found = await stack.temporal(), []
    async for run in temporal.list_workflows():
        history = await temporal.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        found += [event.SerializeToString() for event in history.events]
    async for schedule in await temporal.list_schedules():
        found.append((await temporal.get_schedule_handle(schedule.id).describe()).raw_description.SerializeToString())
    return b"".join(found).decode("latin-1")


def contents(paths):
    return "\n".join(path.read_text("latin-1") for path in paths if path.is_file())


def tables(agent):
    names = [row["tablename"] for row in agent.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
    with psycopg.connect(agent.stack.services["postgres"]["url"]) as connection:
        connection.execute("SET bytea_output = escape")
        return {name: str(connection.execute(f"SELECT t::text FROM {name} t").fetchall()) for name in names}


def search(agent):
    until(lambda: not agent.sql("SELECT 1 FROM turns WHERE finished_at IS NULL"))
    sessions = [session["id"] for session in agent.client.sessions(every_kind=True)]
    agent.cli("trajectories", *sessions, "--out", agent.workspace / "trajectories")
    sent = [[each, {k: v for k, v in each.headers.items() if k != "authorization"}] for each in agent.model.requests]
    stored = tables(agent)
    return {f"table {name}": rows for name, rows in stored.items()} | {
        "tables": "".join(stored.values()),
        "logs": contents(agent.home.logs.iterdir()),
        "histories": asyncio.run(histories(agent.stack)),
        "prompts": json.dumps(sent),
        "sessions export": agent.cli("sessions", "export", *sessions).stdout,
        "trajectories": contents([agent.workspace / "trajectories"]),
        # A command's own output holds what it read in the sandbox, where the test put the keys.
        "sandbox": sandbox_files(agent),
        "sandbox variables": contents([agent.workspace / "variables"]),
    }


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("planted"), ScriptedModel()
    agent = Agent(Stack(folder / "home"), model, folder / "workspace", owner="owner")
    agent.configure(model={"key_env": "MY_LLM"}, agent={"pass_env": ["*"]})
    dotenv = IN_DOTENV | {"VAULT_TOKEN": DECODED}
    agent.home.dotenv.write_text("".join(f"{name}={value}\n" for name, value in dotenv.items()))
    try:
        with pytest.MonkeyPatch.context() as shell:
            for name, value in (IN_SHELL | {"INNOCENT": IN_DOTENV["BRAVE_API_KEY"]}).items():
                shell.setenv(name, value)
            agent.stack.up()
            ways = (by_a_user, by_tools, by_a_provider, by_a_sub_agent, by_an_approval_and_an_answer, by_a_review)
            for way in (*ways, by_a_failing_tool, by_a_model_that_knows_one):
                way(agent)
            with agent.home.dotenv.open("a") as file:
                file.write(f"LATER_TOKEN={LATER}\n")
            found = search(agent)
        yield agent, found
    finally:
        agent.client.close()
        agent.stack.remove()
        model.close()


def test_the_provider_gets_its_key(planted):
    assert {each.headers["authorization"] for each in planted[0].model.requests} == {f"Bearer {KEYS['MY_LLM']}"}


@pytest.mark.parametrize("place", PLACES)
def test_the_search_finds_a_marker_that_went_the_same_ways(planted, place):
    assert MARKER in planted[1][place]


def test_no_key_is_found_anywhere(planted):
    assert leaks(planted[1]) == []


def test_a_key_that_the_model_wrote_out_goes_no_further_than_its_own_transcript(planted):
    found = {where for _, where in leaks(planted[1], {"decoded": DECODED})}
    assert found <= {"prompts", "tables", "table messages", "table tool_calls", "table events", "table turns"}


def test_a_key_that_was_said_before_it_was_saved_is_left_out_of_exports(planted):
    found = {where for _, where in leaks(planted[1], {"later": LATER})}
    assert "table messages" in found
    assert not found & {"sessions export", "trajectories", "logs", "histories"}
