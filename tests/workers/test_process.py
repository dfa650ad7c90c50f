"""What a worker has done before it takes work."""

import subprocess
import sys

PROBE = """
import sys
from perdure.workers import process

assert "httpx" not in sys.modules
process.import_ahead()
assert "httpx" in sys.modules and "daytona" not in sys.modules
"""


def test_no_thread_is_left_to_import_httpx_during_a_model_call():
    subprocess.run([sys.executable, "-c", PROBE], check=True)
