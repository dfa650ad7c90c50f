"""Turns on a real Ollama with a real model. It guesses commands, so they run in a container with no network."""

import pytest

from tests.support.model import echo_results, sh
from tests.support.ollama import running_ollama

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
WINDOW = 6144  # not Ollama's default, nor the length that the model was trained on


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with running_ollama(tmp_path_factory.mktemp("ollama"), context_length=WINDOW) as running:
        yield running


def ask(agent, ollama, api, text, **options):
    table = {"provider": "ollama", "name": ollama.model, "base_url": f"{ollama.address}/v1", "api": api}
    agent.settings["model"] = table | {"temperature": 0, "max_output_tokens": 200}
    agent.work_on("docker", network=False)
    turn = agent.client.wait(agent.submit(text, **options).turn, timeout=1500)
    assert turn.status == "completed", turn.error
    assert agent.events(turn, "start")[0].data["context_window"] == WINDOW
    assert turn.usage["prompt_tokens"] > 0 and turn.usage["cost"] == 0
    return turn


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_a_turn_calls_a_tool_and_answers_from_its_result(agent, model, ollama, api):
    agent.work_on("docker", network=False)
    model.script(sh("echo 'The gate code is 58213.' > notes.txt; ls /sys/class/net"), echo_results)
    prepared = agent.run()
    assert "eth0" not in prepared.reply
    agent.client.request("POST", f"/v1/sessions/{prepared.session}/undo")
    request = "Read the file notes.txt and tell me the gate code."
    turn = ask(agent, ollama, api, request, session=prepared.session, profile={"max_steps": 4})
    assert "58213" in turn.reply
    assert any("58213" in event.data["text"] for event in agent.events(turn, "result"))


def test_a_turn_is_answered_over_responses(agent, ollama):
    turn = ask(agent, ollama, "responses", "What is the capital of France?", profile={"tools": []})
    assert "Paris" in turn.reply
