import json
import subprocess
import sys

import httpx2
import pytest

TOKEN = "token-of-the-test"


@pytest.fixture
def serve(agent):
    started = []

    def start():
        command = [sys.executable, "-m", "perdure", "serve", "--port", "0", "--json"]
        process = subprocess.Popen(command, env=agent.environment(PERDURE_SERVER_KEY=TOKEN), stdout=subprocess.PIPE)
        started.append(process)
        url = json.loads(process.stdout.readline())["url"]
        assert url.startswith("http://127.0.0.1:")
        return httpx2.Client(base_url=url, headers={"authorization": f"Bearer {TOKEN}"}, timeout=60)

    yield start
    for process in started:
        process.terminate()
        process.communicate()


@pytest.fixture
def token():
    return TOKEN
