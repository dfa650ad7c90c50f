"""Turns texts into vectors, with an ONNX model in a folder."""

from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

from perdure.core.home import read_json
from perdure.infra.embedder.layout import POOLING, TOKENIZER, graph_in

_MOST_TOKENS = 256


class Encoder:
    def __init__(self, folder: Path) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Texts are short, so further threads gain little, and they crawl when anything else wants a core.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(str(graph_in(folder)), options, ["CPUExecutionProvider"])
        self._inputs = {each.name for each in self._session.get_inputs()}
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        self._takes_first_token = bool(read_json(folder / POOLING).get("pooling_mode_cls_token"))

    def encode(self, text: str) -> NDArray[np.float32]:
        tokens = np.array([self._tokenizer.encode(text).ids], np.int64)
        given = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
        outputs = self._session.run(None, {name: given[name] for name in self._inputs})
        states: NDArray[np.float32] = outputs[0][0]
        if states.ndim == 1:  # the graph has pooled them
            return states
        if self._takes_first_token:
            return np.asarray(states[0])
        return np.asarray(states.mean(axis=0))
