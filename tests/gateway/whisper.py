"""OpenAI's smallest Whisper in CTranslate2's format. The usual converter needs torch; this one needs only numpy."""

import json
import shutil
from pathlib import Path

from perdure.infra.programs import cache


def tiny():
    folder = cache() / "test-models" / "whisper-tiny"
    if not (folder / "tokenizer.json").exists():
        from huggingface_hub import snapshot_download

        wanted = ["model.safetensors", "tokenizer.json", "generation_config.json"]
        source = Path(snapshot_download("openai/whisper-tiny", allow_patterns=wanted))
        folder.mkdir(parents=True, exist_ok=True)
        _convert(source, folder)
        shutil.copy(source / "tokenizer.json", folder)
    return folder


def _convert(source, folder):
    import numpy
    from ctranslate2.specs import WhisperSpec
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    weights = {name.removeprefix("model."): each for name, each in load_file(source / "model.safetensors").items()}

    def linear(target, *names):
        target.weight = numpy.concatenate([weights[f"{name}.weight"] for name in names])
        zeros = numpy.zeros(len(target.weight) // len(names), "float32")
        target.bias = numpy.concatenate([weights.get(f"{name}.bias", zeros) for name in names])

    def norm(target, name):
        target.gamma, target.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def attention(target, name, groups):
        for layer, group in zip(target.linear, [*groups, ["out"]], strict=True):
            linear(layer, *(f"{name}.{part}_proj" for part in group))
        norm(target.layer_norm, f"{name}_layer_norm")

    spec = WhisperSpec(4, 6, 4, 6)
    for side, half in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        half.position_encodings.encodings = weights[f"{side}.embed_positions.weight"]
        norm(half.layer_norm, f"{side}.layer_norm")
        for number, layer in enumerate(half.layer):
            name = f"{side}.layers.{number}"
            attention(layer.self_attention, f"{name}.self_attn", ["qkv"])
            if side == "decoder":
                attention(layer.attention, f"{name}.encoder_attn", ["q", "kv"])
            linear(layer.ffn.linear_0, f"{name}.fc1")
            linear(layer.ffn.linear_1, f"{name}.fc2")
            norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
    linear(spec.encoder.conv1, "encoder.conv1")
    linear(spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = weights["decoder.embed_tokens.weight"]
    tokens = Tokenizer.from_file(str(source / "tokenizer.json")).get_vocab()
    spec.register_vocabulary(sorted(tokens, key=tokens.get))
    generation = json.loads((source / "generation_config.json").read_text())
    spec.config.suppress_ids, spec.config.suppress_ids_begin = (
        generation["suppress_tokens"],
        generation["begin_suppress_tokens"],
    )
    spec.config.lang_ids, spec.config.alignment_heads = (
        sorted(generation["lang_to_id"].values()),
        generation["alignment_heads"],
    )
    spec.validate()
    spec.optimize()
    spec.save(str(folder))
