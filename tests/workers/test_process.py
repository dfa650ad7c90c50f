"""What a worker has done before it takes work."""

PROBE = '''
import sys
from perdure.tools.custom import function_tool


@function_tool(read_only=True)
def is_imported(module: str) -> str:
    """Whether the worker has a module."""
    return str(module in sys.modules)
'''


def test_no_thread_is_left_to_import_httpx_during_a_model_call(fresh):
    (fresh.home.folder("tools") / "probe.py").write_text(PROBE)
    assert fresh.tool("is_imported", module="httpx") == "True"
    assert fresh.tool("is_imported", module="daytona") == "False"
