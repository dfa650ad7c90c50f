"""What an embedding model's folder holds. It is laid out as sentence-transformers exports one."""

from pathlib import Path

from perdure.core.errors import UsageError

GRAPH = "model.onnx"
TOKENIZER = "tokenizer.json"
POOLING = "1_Pooling/config.json"


def graph_in(folder: Path) -> Path:
    for graph in (folder / GRAPH, folder / "onnx" / GRAPH):
        if graph.is_file() and (folder / TOKENIZER).is_file():
            return graph
    raise UsageError(f"{folder} has no {GRAPH} with a {TOKENIZER}.")
