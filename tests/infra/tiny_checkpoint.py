"""A Granite checkpoint of a few megabytes, with random weights. It loads and writes, but says nothing of sense."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers.pre_tokenizers import ByteLevel

WIDTH = 256
_SPECIAL = ["<|end_of_text|>", "<|start_of_role|>", "<|end_of_role|>", "<|tool_call|>"]
_PLAIN = [*sorted(ByteLevel.alphabet()), "ab"]
_CONFIG = {
    "model_type": "granite",
    "max_position_embeddings": 4096,
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "rope_theta": 10_000,
    "rms_norm_eps": 1e-5,
    "bos_token_id": len(_PLAIN),
    "eos_token_id": len(_PLAIN),
    "logits_scaling": 8,
}
_TOKENIZER = {
    "pre_tokenizer": {"type": "ByteLevel"},
    "model": {"vocab": {text: number for number, text in enumerate(_PLAIN)}, "merges": [["a", "b"]]},
    "added_tokens": [
        {"id": number, "content": text, "special": True} for number, text in enumerate(_SPECIAL, len(_PLAIN))
    ],
}
_MATRICES = [f"self_attn.{name}_proj" for name in "qkvo"] + [f"mlp.{name}_proj" for name in ("gate", "up", "down")]
_NORMS = ["model.norm", "model.layers.0.input_layernorm", "model.layers.0.post_attention_layernorm"]


def write_checkpoint(folder: Path) -> None:
    """Write it as the hub holds a large model: two shards and their index."""
    draw = np.random.default_rng(0)
    outer = {f"{name}.weight": np.ones(WIDTH, np.float32) for name in _NORMS}
    outer["model.embed_tokens.weight"] = draw.standard_normal((len(_PLAIN) + len(_SPECIAL), WIDTH), np.float32)
    inner = {f"model.layers.0.{name}.weight": draw.standard_normal((WIDTH, WIDTH), np.float32) for name in _MATRICES}
    weight_map = {}
    for shard, tensors in {"one.safetensors": outer, "two.safetensors": inner}.items():
        save_file(tensors, folder / shard)
        weight_map |= dict.fromkeys(tensors, shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    (folder / "config.json").write_text(json.dumps(_CONFIG))
    (folder / "tokenizer.json").write_text(json.dumps(_TOKENIZER))
