"""An MCP server written by hand, with the flaws that the official SDK does not let one make."""

import json
import sys

OBJECT = {"type": "object"}
COUNT = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
TOOLS = [
    {"name": "reply", "inputSchema": OBJECT, "outputSchema": COUNT, "annotations": {"readOnlyHint": True}},
    {"name": "empty_schema", "inputSchema": {}},
    {"name": "no_schema"},
    {"name": "loose_schema", "inputSchema": {"properties": {"a": "string"}, "required": True}, "outputSchema": {}},
    {"name": "additive", "inputSchema": OBJECT, "annotations": {"destructiveHint": False}},
    {"name": 7, "inputSchema": OBJECT},
]
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "f", "version": "1"}}

for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        answer = {"result": HELLO}
    elif request["method"] == "tools/list":
        answer = {"result": {"tools": TOOLS}}
    elif request["method"] == "tools/call":
        answer = {
            "result": request["params"]["arguments"].get("result", {"content": [{"type": "text", "text": "ran"}]})
        }
    else:
        answer = {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
