"""Turns a Llama-architecture checkpoint into GGUF, without torch.

conda-forge's llama.cpp has no converter. Only models with a GPT-2 style tokenizer and the SmolLM
pre-tokenizer are known to work; any other model should be given as a GGUF file.
"""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from perdure.core.errors import UsageError

_STORED_AS = {"BF16": np.uint16, "F16": np.float16, "F32": np.float32}


def check_supported(config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    splitters = [part.get("type") for part in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])]
    if config.get("model_type") != "llama" or splitters != ["Digits", "ByteLevel"]:
        raise UsageError(
            "Only SmolLM2-style checkpoints can be converted. "
            "Name a GGUF file instead, for example local/OWNER/REPO/FILE.gguf."
        )


def convert(config: dict[str, Any], tokenizer: dict[str, Any], weights: Path, target: Path) -> None:
    """Write a half-precision GGUF file, one tensor in memory at a time."""
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    key_heads = config.get("num_key_value_heads", heads)
    writer = gguf.GGUFWriter(target, "llama", use_temp_file=True)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_vocabulary(writer, config, tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in _tensors(weights):
        if name.endswith("q_proj.weight"):
            tensor = _interleave(tensor, heads)
        elif name.endswith("k_proj.weight"):
            tensor = _interleave(tensor, key_heads)
        if renamed := names.get_name(name, try_suffixes=(".weight",)):
            writer.add_tensor(renamed, tensor.astype(np.float16) if tensor.ndim > 1 else tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    with path.open("rb") as file:
        (header_size,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(header_size))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            start, end = entry["data_offsets"]
            file.seek(8 + header_size + start)
            raw = np.frombuffer(file.read(end - start), _STORED_AS[entry["dtype"]]).reshape(entry["shape"])
            # numpy has no bfloat16, which is the upper half of a float32.
            widened = (raw.astype(np.uint32) << 16).view(np.float32) if entry["dtype"] == "BF16" else raw
            yield name, widened.astype(np.float32)


def _interleave(tensor: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """llama.cpp rotates neighbouring pairs, where the checkpoint pairs the two halves of a head."""
    return tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
