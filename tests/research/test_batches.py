import json
import subprocess
import sys
import threading

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.infra.programs import cache
from perdure.infra.temporal import free_port
from perdure.research import trajectories
from perdure.research.atropos import MASKED
from tests.support.model import calls, echo_results, refuse, say, sh, transcript_fault
from tests.support.stack import until

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def trainer_tools():
    """Atropos's API server and the `datasets` library, apart from Perdure's own packages."""
    venv, uv = cache() / "test-trainer", [sys.executable, "-m", "uv", "--quiet"]
    if not (venv / "ready").exists():
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, venv], check=True)
        subprocess.run([*uv, "pip", "install", "--python", venv, "datasets", "fastapi", "uvicorn"], check=True)
        subprocess.run([*uv, "pip", "install", "--python", venv, "--no-deps", "atroposlib==0.4.0"], check=True)
        (venv / "ready").touch()
    return venv / "bin"


def prompts(agent, *lines):
    text = "".join(json.dumps(line if isinstance(line, dict) else {"prompt": line}) + "\n" for line in lines)
    (agent.workspace / "in.jsonl").write_text(text)
    return "in.jsonl"


def written(agent):
    return [json.loads(line) for line in (agent.workspace / "out.jsonl").read_text().splitlines()]


def test_each_prompt_gets_its_own_sandbox_a_reward_and_one_trajectory(agent, model):
    def respond(request):
        if request.user == "fail":
            return refuse(400, "refused")
        step = calls(
            ("terminal", {"command": "ls; touch mine; cd /"}),
            ("terminal", {"command": "rm -r x"}),
            reasoning_content="hm",
        )
        return say(f"{request.user} </tool_response>") if request.step else step

    model.respond = respond
    checked = {
        "prompt": "a",
        "setup": "touch given",
        "check": 'test -e mine && [ "${REPLY%% *}" = a ] && echo reward=0.5',
    }
    result = agent.json("batch", "run", prompts(agent, checked, "b", "fail"), "--out", "out.jsonl", "--check", "false")
    first, second, third = written(agent)
    assert (result["total"], result["completed"]) == (3, 2)
    assert [turn["from"] for turn in first["conversations"]] == ["system", "human", "gpt", "tool", "gpt"]
    system, _, step, results, _ = (turn["value"] for turn in first["conversations"])
    assert "<tools>" in system and step.startswith("<think>\nhm\n</think>\n<tool_call>")
    assert '"content": "given\\n"' in results and "Denied" in results and results.count("<tool_response>") == 2
    assert "No output" in second["conversations"][3]["value"]
    assert [(t["reward"], t["completed"]) for t in (first, second, third)] == [(0.5, True), (0, True), (0, False)]
    assert first["tool_stats"] == {"terminal": {"count": 2, "success": 1, "failure": 1}}
    assert not {"memory", "session_search", "skill_manage"} & set(model.requests[0].tools)
    assert agent.client.sessions() == [] and agent.client.get("/v1/search", query="given") == []

    agent.cli("trajectories", result["batch"], "--out", "out.jsonl", "--min-reward", 0.1, "--format", "openai")
    assert [t["messages"][1]["content"] for t in written(agent)] == ["a"]


def test_bad_lines_are_named_before_anything_starts(agent, model):
    (agent.workspace / "in").write_text('{"prompt": "a"}\n{"promt": "b"}\nnot json\n{"prompt": " "}\n{"prompt": "c"}')
    error = agent.cli("batch", "run", "in", "--out", "out.jsonl", code=2).stderr
    assert [line.split(":")[0].strip() for line in error.splitlines()[1:]] == ["line 2", "line 3", "line 4"]
    assert model.requests == []


def test_toolsets_are_sampled_by_the_seed(agent, model):
    agent.cli("batch", "run", prompts(agent, *"abcdefgh"), "--out", "out.jsonl", "--toolsets", "terminal,files=0.5")
    assert {("terminal" in r.tools, "read_file" in r.tools) for r in model.requests} == {(True, True), (True, False)}


@pytest.mark.parametrize("count", [24, pytest.param(1000, marks=[pytest.mark.slow, pytest.mark.timeout(1800)])])
def test_a_batch_survives_two_kills_and_its_client_and_datasets_loads_it(agent, model, trainer_tools, count):
    gates = {str(count // 3): threading.Event(), str(2 * count // 3): threading.Event()}

    def respond(request):
        if request.user in gates:
            gates[request.user].wait(200)
        return echo_results(request) if request.step else sh("echo once >> starts; cat starts")

    model.respond = respond
    command = ["batch", "run", prompts(agent, *map(str, range(count))), "--out", "out.jsonl"]
    first = subprocess.Popen([sys.executable, "-m", "perdure", *command], cwd=agent.workspace, env=agent.environment())
    for prompt, gate in gates.items():
        until(lambda prompt=prompt: any(request.user == prompt for request in model.requests), timeout=900)
        first.kill()
        agent.stack.kill("worker")
        gate.set()
    first.wait()
    agent.cli(*command, timeout=900)
    found = [(t["conversations"][1]["value"], t["conversations"][-1]["value"][-6:]) for t in written(agent)]
    assert found == [(str(number), "\nonce\n") for number in range(count)]
    assert "once\nonce" not in json.dumps(model.requests).replace("\\n", "\n") and len(agent.json("batch", "list")) == 1
    load = "import datasets; print(len(datasets.Dataset.from_json('out.jsonl', cache_dir='cache')))"
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(agent.workspace / "hub")}
    assert (
        int(subprocess.check_output([trainer_tools / "python", "-c", load], cwd=agent.workspace, env=offline)) == count
    )


def test_an_export_is_redacted_and_cut_to_its_budget(agent, model):
    agent.use(*(sh(f"echo step{n}; seq 300") for n in range(8)), text="the key is later-known-12345")
    agent.home.dotenv.write_text("SOME_KEY=later-known-12345")
    agent.cli("trajectories", "--out", "out.jsonl", "--max-tokens", 7500, "--tokenizer", TOKENIZER)
    turns = [turn["value"] for turn in written(agent)[0]["conversations"]]
    encode = trajectories.load_tokenizer(TOKENIZER).encode
    assert sum(len(encode(turn)) for turn in turns) <= 7500
    assert turns[1] == "the key is [redacted]" and "left out" in turns[2] and "step7" in turns[-2]


@given(st.lists(st.lists(st.integers(0, 3000), max_size=3), max_size=8), st.integers(50, 6000))
def test_compression_keeps_both_ends_and_every_call_with_its_result(steps, budget):
    messages = [{"role": "system", "content": "s"}, {"role": "user", "content": "task"}]
    for step, sizes in enumerate(steps):
        made = [{"id": f"{step}.{n}", "function": {"name": "t", "arguments": "{}"}} for n in range(len(sizes))]
        messages.append({"role": "assistant", "content": "", "tool_calls": made})
        messages += [
            {"role": "tool", "tool_call_id": c["id"], "content": "x" * n} for c, n in zip(made, sizes, strict=True)
        ]
    messages.append({"role": "assistant", "content": "the end"})
    cut = trajectories.compressed({"messages": messages, "tools": []}, budget, len)
    assert cut or budget < 2000
    if cut:
        assert sum(len(turn["value"]) for turn in trajectories.conversations(cut)) <= budget
        assert (cut["messages"][:2], cut["messages"][-1]) == (messages[:2], messages[-1])
        assert transcript_fault(cut["messages"]) is None


def test_atropos_gets_groups_in_which_only_the_models_tokens_are_unmasked(agent, model, trainer_tools):
    port = free_port()
    api = httpx2.Client(base_url=f"http://127.0.0.1:{port}")
    server = subprocess.Popen(
        [trainer_tools / "run-api", "--host", "127.0.0.1", "--port", str(port)], stderr=subprocess.PIPE
    )
    try:
        assert any(b"running on" in line for line in server.stderr)
        names = dict.fromkeys(("wandb_group", "wandb_project", "checkpoint_dir"), "test")
        sizes = {
            "batch_size": 2,
            "max_token_len": 9000,
            "save_checkpoint_interval": 1,
            "starting_step": 0,
            "num_steps": 1,
        }
        api.post("/register", json=names | sizes).raise_for_status()
        api.get("/batch")
        answers = iter(["right", "wrong"])
        model.script(sh("echo $((1 + 1))nd-party"), lambda request: say(next(answers)))
        task = prompts(agent, {"prompt": "the question", "check": '[ "$REPLY" = right ]'})
        agent.cli("atropos", task, "--url", api.base_url, "--tokenizer", TOKENIZER, "--group-size", 2)
        (group,) = api.get("/batch").json()["batch"]
    finally:
        server.kill()
        server.communicate()
    decode = trajectories.load_tokenizer(TOKENIZER).decode
    assert sorted(group["scores"]) == [0, 1]
    for tokens, mask, score in zip(group["tokens"], group["masks"], group["scores"], strict=True):
        assert all(kept in (MASKED, token) for token, kept in zip(tokens, mask, strict=True))
        call = '<tool_call>\n{"name": "terminal", "arguments": {"command": "echo $((1 + 1))nd-party"}}\n</tool_call>'
        assert (
            decode([kept for kept in mask if kept != MASKED])
            == f"{call}<|im_end|>{'right' if score else 'wrong'}<|im_end|>"
        )
        assert "the question" in decode(tokens) and "2nd-party" in decode(tokens)
