"""When a service's process counts as gone."""

import subprocess
import sys

import psutil
import pytest

from perdure.infra.service import living
from tests.support.stack import until

OUTLIVES_ITS_MAIN_THREAD = """
import ctypes, os, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0))).start()
ctypes.CDLL(None).pthread_exit(None)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux shows such a process as a zombie.")
def test_a_process_lives_until_its_last_thread_has_let_go_of_its_files():
    with subprocess.Popen([sys.executable, "-c", OUTLIVES_ITS_MAIN_THREAD], stdin=subprocess.PIPE) as child:
        process = psutil.Process(child.pid)
        entry = {"pid": child.pid, "born": process.create_time()}
        until(lambda: process.status() == psutil.STATUS_ZOMBIE)
        assert living(entry) == process

        child.stdin.close()
        until(lambda: not living(entry))
        assert process.status() == psutil.STATUS_ZOMBIE
