"""What a server answers, as the model gets it."""

import json
import re
from collections.abc import Sequence
from typing import Any

from perdure.core.markers import NO_OUTPUT
from perdure.tools.builtin.documents import MAX_IMAGE_BYTES
from perdure.tools.tool import Result

MAX_IMAGES = 20
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_BASE64 = re.compile(r"[A-Za-z0-9+/]+=*")


def result_of(blocks: Sequence[Any], structured: Any = None, ok: bool = True) -> Result:
    texts = []
    images = []
    for block in (getattr(each, "resource", each) for each in blocks):
        data = "".join((getattr(block, "data", None) or getattr(block, "blob", "")).split())
        if hasattr(block, "text"):
            texts.append(block.text)
        elif block.mime_type in _IMAGE_TYPES and len(data) <= MAX_IMAGE_BYTES * 4 // 3 and _BASE64.fullmatch(data):
            images.append({"media_type": block.mime_type, "data": data})
        else:
            texts.append(f"[Not shown: {getattr(block, 'uri', 'data')} of type {block.mime_type or 'unknown'}]")
    if structured is not None and not _repeats(texts, structured):
        texts.append(json.dumps(structured, ensure_ascii=False))
    text = "\n".join(texts) or ("An image follows." if images else NO_OUTPUT)
    return Result(text, ok, images=images[:MAX_IMAGES])


def _repeats(texts: list[str], structured: Any) -> bool:
    """Whether the text has the same data. Servers wrap a plain value in an object, and give a list one item a block."""
    if not texts:
        return False
    values = [_parsed(text) for text in texts]
    forms = [*texts, *values, texts, values]
    if isinstance(structured, dict) and structured.keys() in ({"result"}, {"content"}):
        return structured in forms or next(iter(structured.values())) in forms
    return structured in forms or structured == {}


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
