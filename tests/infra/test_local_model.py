"""The converter, the vector kernels and the real llama-server, on a model too small to take any time."""

import json
import struct

import gguf
import httpx2
import numpy as np
import psutil
import pytest
from elftools.elf.elffile import ELFFile
from safetensors.numpy import load_file

from perdure.core.errors import PerdureError, UsageError
from perdure.core.home import Home
from perdure.core.providers import PROVIDERS
from perdure.infra import convert, kernels, llama, programs, weights
from perdure.infra.safetensors_file import list_tensors
from tests.infra.tiny_checkpoint import write_checkpoint
from tests.support.llama import running_llama

READ_FILE = {
    "type": "function",
    "function": {
        "name": "read_file",
        "description": "Read a text file.",
        "parameters": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
    },
}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    write_checkpoint(folder)
    return folder


@pytest.fixture(scope="module")
def tiny(checkpoint, tmp_path_factory):
    """The checkpoint as a quantised GGUF file, made the way that the default model is."""
    folder = tmp_path_factory.mktemp("converted")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(weights, "converted_folder", lambda: folder)
        patch.setattr(weights, "download", lambda repository, file, **_: checkpoint / file)
        return str(weights.gguf_for("test/granite-3.3-tiny"))


@pytest.fixture(scope="module")
def server(tiny, tmp_path_factory):
    with running_llama(tmp_path_factory.mktemp("home"), tiny, 1024) as running:
        yield running


@pytest.fixture
def prefix():
    folder = programs.prefix("llama")
    if not kernels.are_needed(folder):
        pytest.skip("this llama.cpp has vector instructions of its own")
    return folder


def has_kernels(running):
    return any("kernels-" in mapping.path for mapping in psutil.Process(running.pid).memory_maps())


def write(running):
    request = {"prompt": "abc", "n_predict": 1, "n_probs": 3, "temperature": 0}
    reply = running.http.post("/completion", json=request).raise_for_status().json()
    return {token["id"]: token["logprob"] for token in reply["completion_probabilities"][0]["top_logprobs"]}


def test_conversion_keeps_the_weights_of_every_shard(checkpoint, tmp_path):
    described = convert.read_checkpoint(checkpoint / "config.json", checkpoint / "tokenizer.json")
    convert.convert(described, sorted(checkpoint.glob("*.safetensors")), tmp_path / "model.gguf")
    reader = gguf.GGUFReader(tmp_path / "model.gguf")
    written = {tensor.name: tensor.data for tensor in reader.tensors}
    source = load_file(checkpoint / "one.safetensors") | load_file(checkpoint / "two.safetensors")
    assert len(written) == len(source)
    assert np.allclose(written["token_embd.weight"], source["model.embed_tokens.weight"], atol=0.01)
    assert np.allclose(written["blk.0.ffn_up.weight"], source["model.layers.0.mlp.up_proj.weight"], atol=0.01)
    assert reader.fields["granite.logit_scale"].contents() == 8
    assert reader.fields["tokenizer.ggml.tokens"].contents()[-1] == "<|tool_call|>"


def test_bfloat16_is_widened_exactly(tmp_path):
    header = json.dumps({"__metadata__": {}, "x": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()
    (tmp_path / "x").write_bytes(struct.pack("<Q", len(header)) + header + struct.pack("<2H", 0x3FC0, 0xC000))
    assert [tensor.read().tolist() for tensor in list_tensors(tmp_path / "x")] == [[1.5, -2]]


@pytest.mark.parametrize("change", [{"model_type": "mamba"}, {"model_type": "llama"}, {"rope_theta": None}])
def test_another_family_is_refused_with_advice(checkpoint, tmp_path, change):
    config = json.loads((checkpoint / "config.json").read_text()) | change
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UsageError, match="Name a GGUF file instead"):
        convert.read_checkpoint(tmp_path / "config.json", checkpoint / "tokenizer.json")


def test_the_server_listens_on_loopback_and_wants_its_key(server):
    listening = [each for each in psutil.Process(server.pid).net_connections() if each.status == psutil.CONN_LISTEN]
    assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
    keyless = httpx2.post(server.http.base_url.join("/v1/chat/completions"), json={"messages": []}, trust_env=False)
    assert keyless.status_code == 401


def test_an_overlong_prompt_is_refused(server):
    reply = server.http.post("/v1/chat/completions", json={"messages": [{"role": "user", "content": "x" * 2000}]})
    assert reply.status_code == 400
    assert reply.json()["error"]["n_ctx"] == 1024


def test_granites_prompt_holds_the_tools_and_earlier_calls(server):
    call = {"id": "1", "type": "function", "function": {"name": "read_file", "arguments": '{"path": "a.txt"}'}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Read a.txt."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Thursday"},
    ]
    prompt = server.http.post("/apply-template", json={"messages": messages, "tools": [READ_FILE]}).json()["prompt"]
    assert prompt.count("Be brief.") == 1
    assert "Read a text file." in prompt
    assert '<|tool_call|>[{"name": "read_file", "arguments": {"path": "a.txt"}}]' in prompt
    assert "tool<|end_of_role|>Thursday" in prompt


def test_the_kernels_change_no_result_and_stay_out_of_a_users_own_server(server, tiny, prefix, tmp_path):
    with running_llama(tmp_path, tiny, 1024, server=str(prefix / "bin/llama-server")) as own:
        assert has_kernels(server)
        assert not has_kernels(own)
        assert write(server) == pytest.approx(write(own), abs=0.05)


def test_threads_and_arguments_reach_the_server(tiny, tmp_path):
    """A quantised cache of values loads only with flash attention."""
    with running_llama(tmp_path, tiny, 512, threads=1, arguments=["--cache-type-v", "q8_0"]) as running:
        command = " ".join(psutil.Process(running.pid).cmdline())
        assert "--threads 1" in command
        assert command.endswith("--cache-type-v q8_0")
        assert write(running)


def test_a_variant_that_does_not_load_is_refused(prefix, tmp_path):
    broken = tmp_path / "libggml-cpu-broken.so"
    broken.write_text("not a library")
    with pytest.raises(PerdureError, match=r"do not fit.*local\.server"):
        kernels.choose(prefix, [broken])


def test_a_variant_that_computes_something_else_is_refused(prefix, tmp_path):
    """One kernel's name is pointed at another's code, as if a block format had changed."""
    best = kernels.choose(prefix, kernels.install())
    with best.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".dynsym")
        addresses = {symbol.name: struct.pack("<Q", symbol["st_value"]) for symbol in table.iter_symbols()}
    altered = tmp_path / best.name
    right = addresses["ggml_vec_dot_q4_0_q8_0"]
    wrong = addresses["ggml_vec_dot_iq4_nl_q8_0"]
    altered.write_bytes(best.read_bytes().replace(right, wrong))
    with pytest.raises(PerdureError, match=r"ggml_vec_dot_q4_0_q8_0 gave .* in place of"):
        kernels.choose(prefix, [altered])


def test_without_the_kernels_the_model_is_served_slowly_and_says_so(tiny, prefix, tmp_path, monkeypatch, capsys):
    def offline():
        raise PerdureError("Could not install ollama.")

    monkeypatch.setattr(kernels, "install", offline)
    chosen, _ = llama.prepare(Home.find(tmp_path), tiny)
    assert chosen == llama.Server(prefix / "bin/llama-server")
    assert "will write slowly. Could not install ollama." in capsys.readouterr().err


def test_a_llama_with_variants_of_its_own_gets_no_kernels(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/libggml-cpu-haswell.so").touch()
    assert not kernels.are_needed(tmp_path)


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_the_default_model_answers_in_a_schema(tmp_path):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    request = {
        "messages": [{"role": "user", "content": "Which city is the capital of France?"}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}},
        "temperature": 0,
        "max_tokens": 40,
    }
    with running_llama(tmp_path, PROVIDERS["local"].model, 2048) as running:
        reply = running.http.post("/v1/chat/completions", json=request).raise_for_status().json()
    assert json.loads(reply["choices"][0]["message"]["content"]) == {"city": "Paris"}
