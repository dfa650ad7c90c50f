"""Turns a safetensors checkpoint into GGUF, without torch.

conda-forge's llama.cpp has no converter. Only the families listed here are known to work; any other model should be
given as a GGUF file.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from perdure.core.errors import UsageError
from perdure.infra.safetensors_file import Tensor, list_tensors

_UNSUPPORTED = (
    "Only SmolLM2 and Granite 3.3 checkpoints can be converted. "
    "Name a GGUF file instead, for example local/OWNER/REPO/FILE.gguf."
)


@dataclass(frozen=True)
class Family:
    architecture: gguf.MODEL_ARCH
    pre_tokenizer_steps: tuple[str, ...]
    pre_tokenizer_name: str  # llama.cpp's name for those steps


_FAMILIES = {
    "llama": Family(gguf.MODEL_ARCH.LLAMA, ("Digits", "ByteLevel"), "smollm"),
    "granite": Family(gguf.MODEL_ARCH.GRANITE, ("ByteLevel",), "gpt-2"),
}


class Config(BaseModel):
    """What is needed of config.json."""

    model_type: str
    max_position_embeddings: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int | None = None
    rope_theta: float
    rms_norm_eps: float
    bos_token_id: int
    eos_token_id: int
    # Granite alone has these.
    attention_multiplier: float = 1
    embedding_multiplier: float = 1
    residual_multiplier: float = 1
    logits_scaling: float = 1

    @property
    def key_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads


class PreTokenizer(BaseModel):
    type: str
    pretokenizers: list["PreTokenizer"] = []

    @property
    def steps(self) -> tuple[str, ...]:
        return tuple(step.type for step in self.pretokenizers or [self])


class AddedToken(BaseModel):
    id: int
    content: str
    special: bool


class BytePairs(BaseModel):
    vocab: dict[str, int]
    merges: list[str | tuple[str, str]]


class Tokenizer(BaseModel):
    """What is needed of tokenizer.json."""

    pre_tokenizer: PreTokenizer
    added_tokens: list[AddedToken]
    model: BytePairs


@dataclass(frozen=True)
class Checkpoint:
    """A model's description, without its weights."""

    config: Config
    tokenizer: Tokenizer
    family: Family


def read_checkpoint(config_file: Path, tokenizer_file: Path) -> Checkpoint:
    """Read the two small files, so that a model of another family is refused before its weights are downloaded."""
    try:
        config = Config.model_validate_json(config_file.read_bytes())
        tokenizer = Tokenizer.model_validate_json(tokenizer_file.read_bytes())
    except ValidationError as error:
        raise UsageError(_UNSUPPORTED) from error
    family = _FAMILIES.get(config.model_type)
    if not family or family.pre_tokenizer_steps != tokenizer.pre_tokenizer.steps:
        raise UsageError(_UNSUPPORTED)
    return Checkpoint(config, tokenizer, family)


def convert(checkpoint: Checkpoint, shards: list[Path], target: Path) -> None:
    """Write a half-precision GGUF file, one tensor in memory at a time."""
    architecture = gguf.MODEL_ARCH_NAMES[checkpoint.family.architecture]
    writer = gguf.GGUFWriter(target, architecture)
    _add_hyperparameters(writer, checkpoint)
    _add_vocabulary(writer, checkpoint)
    tensors = _by_gguf_name(checkpoint, shards)
    for name, tensor in tensors.items():
        dtype = _written_as(tensor)
        writer.add_tensor_info(name, tensor.shape, dtype, math.prod(tensor.shape) * dtype.itemsize)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor in tensors.values():
        writer.write_tensor_data(_values(checkpoint.config, tensor).astype(_written_as(tensor)))
    writer.close()


def _add_hyperparameters(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.key_heads)
    writer.add_rope_dimension_count(config.hidden_size // config.num_attention_heads)
    writer.add_rope_freq_base(config.rope_theta)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    if checkpoint.family.architecture == gguf.MODEL_ARCH.GRANITE:
        writer.add_attention_scale(config.attention_multiplier)
        writer.add_embedding_scale(config.embedding_multiplier)
        writer.add_residual_scale(config.residual_multiplier)
        writer.add_logit_scale(config.logits_scaling)


def _add_vocabulary(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    tokenizer = checkpoint.tokenizer
    texts = {number: text for text, number in tokenizer.model.vocab.items()}
    types = dict.fromkeys(texts, gguf.TokenType.NORMAL)
    for token in tokenizer.added_tokens:
        texts[token.id] = token.content
        types[token.id] = gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer.model.merges]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(checkpoint.family.pre_tokenizer_name)
    writer.add_token_list([texts[number] for number in sorted(texts)])
    writer.add_token_types([types[number] for number in sorted(types)])
    writer.add_token_merges(merges)
    writer.add_bos_token_id(checkpoint.config.bos_token_id)
    writer.add_eos_token_id(checkpoint.config.eos_token_id)
    writer.add_add_bos_token(False)


def _by_gguf_name(checkpoint: Checkpoint, shards: list[Path]) -> dict[str, Tensor]:
    """The tensors that llama.cpp has a use for."""
    names = gguf.get_tensor_name_map(checkpoint.family.architecture, checkpoint.config.num_hidden_layers)
    tensors = {}
    for shard in shards:
        for tensor in list_tensors(shard):
            if name := names.get_name(tensor.name, try_suffixes=(".weight",)):
                tensors[name] = tensor
    return tensors


def _written_as(tensor: Tensor) -> np.dtype[np.float16] | np.dtype[np.float32]:
    """llama.cpp wants the norms, which are vectors, in full precision."""
    if len(tensor.shape) == 1:
        return np.dtype(np.float32)
    return np.dtype(np.float16)


def _values(config: Config, tensor: Tensor) -> NDArray[np.float32]:
    if tensor.name.endswith("q_proj.weight"):
        return _interleave(tensor.read(), config.num_attention_heads)
    if tensor.name.endswith("k_proj.weight"):
        return _interleave(tensor.read(), config.key_heads)
    return tensor.read()


def _interleave(tensor: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """llama.cpp rotates neighbouring pairs, where the checkpoint pairs the two halves of a head."""
    return tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
