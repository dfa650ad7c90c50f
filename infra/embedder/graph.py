"""Builds the ONNX graph of a BERT or XLM-RoBERTa sentence encoder from its checkpoint.

The graph takes the tokens of one text, so it needs no padding and no mask, and a vector never depends on its batch.
"""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from pydantic import BaseModel

from perdure.infra.safetensors_file import list_tensors

_OPSET = 20
_IR_VERSION = 9
# Seven bits, since the sums of eight-bit products overflow on processors without VNNI.
_LARGEST_WEIGHT = 63
_LARGEST_EMBEDDING = 127
_ROWS_AT_ONCE = 10_000


class Architecture(BaseModel):
    """What is needed of a checkpoint's config.json."""

    model_type: Literal["bert", "xlm-roberta"]
    hidden_act: Literal["gelu"]
    position_embedding_type: Literal["absolute"] = "absolute"
    hidden_size: int
    num_attention_heads: int
    num_hidden_layers: int
    layer_norm_eps: float
    pad_token_id: int = 0


def _quantised(rows: NDArray[np.float32], largest: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Whole numbers, and a scale for each row."""
    scales = (np.maximum(np.abs(rows).max(axis=1), 1e-12) / largest).astype(np.float32)
    whole = np.empty(rows.shape, np.int8)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        whole[part] = np.rint(rows[part] / scales[part, None])
    return whole, scales


class _Builder:
    def __init__(self, architecture: Architecture, weights: Path) -> None:
        self._architecture = architecture
        self._tensors = {
            each.name.removeprefix("bert.").removeprefix("roberta."): each for each in list_tensors(weights)
        }
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def _read(self, name: str) -> NDArray[np.float32]:
        return self._tensors[name].read()

    def _constant(self, value: NDArray[Any]) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(value), name))
        return name

    def _integers(self, *values: int) -> str:
        return self._constant(np.array(values, np.int64))

    def _apply(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _normalised(self, values: str, name: str) -> str:
        scale = self._constant(self._read(f"{name}.LayerNorm.weight"))
        bias = self._constant(self._read(f"{name}.LayerNorm.bias"))
        return self._apply("LayerNormalization", values, scale, bias, epsilon=self._architecture.layer_norm_eps)

    def _dense(self, values: str, name: str) -> str:
        whole, scales = _quantised(self._read(f"{name}.weight"), _LARGEST_WEIGHT)
        return self._apply(
            "DynamicQuantizeMatMul",
            values,
            self._constant(whole.T),
            self._constant(scales),
            "",
            self._constant(self._read(f"{name}.bias")),
            domain="com.microsoft",
        )

    def embeddings(self, tokens: str) -> str:
        whole, scales = _quantised(self._read("embeddings.word_embeddings.weight"), _LARGEST_EMBEDDING)
        rows = self._apply("Cast", self._apply("Gather", self._constant(whole), tokens), to=TensorProto.FLOAT)
        words = self._apply("Mul", rows, self._apply("Gather", self._constant(scales[:, None]), tokens))

        table = self._read("embeddings.position_embeddings.weight")
        table += self._read("embeddings.token_type_embeddings.weight")[0]
        if self._architecture.model_type == "xlm-roberta":  # it counts positions from after its padding token
            table = table[self._architecture.pad_token_id + 1 :]
        length = self._apply("Shape", tokens, start=1)
        positions = self._apply("Slice", self._constant(table), self._integers(0), length)
        return self._normalised(self._apply("Add", words, positions), "embeddings")

    def _heads(self, values: str, name: str, order: list[int]) -> str:
        shape = self._integers(0, 0, self._architecture.num_attention_heads, -1)
        return self._apply("Transpose", self._apply("Reshape", self._dense(values, name), shape), perm=order)

    def _attention(self, values: str, name: str) -> str:
        queries = self._heads(values, f"{name}.query", [0, 2, 1, 3])
        keys = self._heads(values, f"{name}.key", [0, 2, 3, 1])
        contents = self._heads(values, f"{name}.value", [0, 2, 1, 3])
        head_size = self._architecture.hidden_size / self._architecture.num_attention_heads
        scale = self._constant(np.array([head_size**-0.5], np.float32))
        shares = self._apply("Softmax", self._apply("MatMul", self._apply("Mul", queries, scale), keys))
        mixed = self._apply("Transpose", self._apply("MatMul", shares, contents), perm=[0, 2, 1, 3])
        return self._apply("Reshape", mixed, self._integers(0, 0, -1))

    def _added(self, change: str, values: str, name: str) -> str:
        return self._normalised(self._apply("Add", self._dense(change, f"{name}.dense"), values), name)

    def layer(self, values: str, name: str) -> str:
        values = self._added(self._attention(values, f"{name}.attention.self"), values, f"{name}.attention.output")
        widened = self._apply("Gelu", self._dense(values, f"{name}.intermediate.dense"))
        return self._added(widened, values, f"{name}.output")


def build(architecture: Architecture, weights: Path, target: Path) -> None:
    """The weights go into a file beside `target`, which the runtime maps. Words that are never met take no memory."""
    builder = _Builder(architecture, weights)
    values = builder.embeddings("input_ids")
    for number in range(architecture.num_hidden_layers):
        values = builder.layer(values, f"encoder.layer.{number}")
    graph = helper.make_graph(
        builder.nodes,
        "encoder",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"])],
        [helper.make_tensor_value_info(values, TensorProto.FLOAT, [1, "tokens", architecture.hidden_size])],
        builder.constants,
    )
    opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    onnx.save_model(model, target, save_as_external_data=True, location=f"{target.name}.data")
