"""The embedding model, on this machine and behind an endpoint. None of this needs a stack."""

import asyncio
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from perdure.cli.doctor import _recall
from perdure.core.errors import PerdureError
from perdure.core.home import Home
from perdure.runtime.process import Runtime
from perdure.search.embeddings import configured, cosine, embed, is_at_hand
from perdure.search.language import is_english
from perdure.search.vectors import cosine_with_packed, packed, unit
from perdure.store.database import Database
from tests.support.embeddings import ScriptedEmbeddings, real_model
from tests.support.stack import until


@pytest.fixture
async def runtime(tmp_path):
    made = Runtime(Home(tmp_path / "home"), Database(""))
    yield made
    await made.close()


@pytest.fixture
def endpoint():
    server = ScriptedEmbeddings("car auto")
    yield server
    server.close()


def configure(runtime, table, **more):
    runtime.home.config.write_text(tomlkit.dumps({"embeddings": table | more}))


def embedders():
    found = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):  # it has just ended
            if "perdure.infra.embedder" in child.cmdline():
                found.append(child)
    return found


async def test_the_default_model_tells_meanings_apart_and_leaves_memory_when_idle(runtime):
    configure(runtime, real_model(), idle_seconds=1)
    texts = [
        "Deploy the billing service",
        "Deploys the service for billing",
        "Roll out the invoicing app",
        "Owns a cat",
    ]
    embedded = await embed(runtime, texts)
    first, reworded, related, other = embedded.vectors
    assert cosine(first, reworded) >= embedded.thresholds.nearly_same
    assert cosine(first, related) >= embedded.thresholds.related > cosine(first, other)
    assert "by meaning" in _recall(runtime.home)

    await asyncio.to_thread(until, lambda: not embedders())
    again, *odd = (await embed(runtime, [texts[0], "", "\0\ud800", "x" * 100_000])).vectors
    assert cosine(first, again) == pytest.approx(1, abs=1e-4)
    assert len(odd) == 3


async def test_an_endpoint_gets_its_key_and_no_secret(runtime, endpoint):
    runtime.home.dotenv.write_text("EMBEDDINGS_API_KEY=key-of-the-endpoint\nOTHER_TOKEN=hunter2hunter2\n")
    configure(runtime, endpoint.settings)
    embedded = await embed(runtime, ["my car", "an auto", "it is hunter2hunter2"])
    car, auto, other = embedded.vectors
    assert cosine(car, auto) >= embedded.thresholds.nearly_same
    assert cosine(car, other) < embedded.thresholds.related
    assert endpoint.keys == {"Bearer key-of-the-endpoint"}
    assert "hunter2" not in " ".join(endpoint.texts)


@pytest.mark.parametrize(
    "answer",
    [(500, {"error": "down"}), (200, "<html>"), (200, {"data": []}), (200, {"data": [{"embedding": [float("nan")]}]})],
)
async def test_a_failing_endpoint_is_left_alone_for_a_while_and_doctor_says_so(runtime, endpoint, answer):
    asked = []
    endpoint.answer = lambda texts: asked.append(texts) or answer
    configure(runtime, endpoint.settings)
    assert await embed(runtime, ["one"]) is None
    assert await embed(runtime, ["two"]) is None
    assert len(asked) == 1
    with pytest.raises(PerdureError, match="words alone"):
        _recall(runtime.home)


async def test_without_a_network_words_alone_are_used(runtime, monkeypatch, tmp_path):
    monkeypatch.setenv("PERDURE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    configure(runtime, {"enabled": True})
    assert await embed(runtime, ["one"]) is None
    await asyncio.to_thread(until, lambda: "Could not download" in _recall(runtime.home))
    assert "words alone" in _recall(runtime.home)
    assert not is_at_hand(runtime, configured(runtime)[0])


async def test_a_damaged_model_is_reported(runtime, tmp_path):
    for name in ("model.onnx", "tokenizer.json"):
        (tmp_path / name).write_text("nonsense")
    configure(runtime, {"enabled": True, "model": str(tmp_path)})
    assert await embed(runtime, ["one"]) is None
    with pytest.raises(PerdureError, match=r"model\.onnx"):
        _recall(runtime.home)


def test_the_worker_does_without_the_models_libraries():
    program = "import sys, perdure.search.embeddings, perdure.workers.process; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "perdure.search.embeddings" in loaded
    assert not {"numpy", "onnxruntime", "tokenizers", "huggingface_hub"} & set(loaded)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Can I bring shrimp crackers?", True),
        ("Meet José in Zürich at the café", True),
        ("du -sh /de/la/en && ls -la", True),
        ("DE and LA are the regions", True),
        ("", True),
        ("Ich bin allergisch gegen Nüsse", False),
        ("¿Puedo llevar gambas?", False),
        ("Je suis végétarien", False),
        ("重启nginx服务", False),
        ("Живёт в Лиссабоне", False),
    ],
)
def test_whether_a_text_is_english(text, expected):
    assert is_english(text) == expected


vectors = st.lists(st.floats(-100, 100), min_size=64, max_size=64).map(unit)


@given(vectors, vectors)
def test_a_stored_vector_compares_nearly_as_the_whole_one_does(first, second):
    assert cosine_with_packed(first, packed(second)) == pytest.approx(cosine(first, second), abs=0.04)
    assert cosine_with_packed(first[:32], packed(second)) == 0
