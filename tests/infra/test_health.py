"""Health goes through the real path, nothing waits in silence, and the supervisor mends what it can."""

import os
import signal
import socket

import pytest

from perdure import SyncClient
from perdure.core.errors import UnavailableError
from perdure.core.secrets import save_key
from perdure.infra.stack import log_tail
from tests.support.stack import until


def problems(agent):
    return {each["check"]: each["detail"] for each in agent.json("doctor", "--offline", code=1) if not each["ok"]}


def test_a_frozen_worker_is_said_and_replaced(fresh):
    worker = fresh.stack.up().services["worker"]["pid"]
    fresh.run()  # so that it has shown a pulse
    os.kill(worker, signal.SIGSTOP)
    assert fresh.json("status")["problem"] == "The worker is not answering."
    done = fresh.cli("run", "hello")
    assert done.stdout == "ok\n" and "Still waiting. The worker is not answering." in done.stderr
    assert fresh.stack.services["worker"]["pid"] != worker
    assert "worker has been frozen" in log_tail(fresh.home, "supervisor", 5)


def test_health_names_the_server_that_stands_still_and_a_taken_port_is_changed(fresh):
    temporal = fresh.stack.up().services["temporal"]
    os.kill(temporal["pid"], signal.SIGSTOP)
    with SyncClient(fresh.home.path, patience=0) as client, pytest.raises(UnavailableError, match=temporal["address"]):
        client.stack.health()
    assert "Temporal" in problems(fresh)["stack"]
    os.kill(temporal["pid"], signal.SIGCONT)

    with fresh.stack.take_temporals_port():
        until(lambda: fresh.home.service("temporal")["address"] != temporal["address"])
        assert fresh.run().reply == "ok"
    assert fresh.stack.services["temporal"]["ui"] == temporal["ui"]


def test_doctor_tries_the_users_own_servers_while_the_stack_is_down(fresh):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        save_key(fresh.home, "PERDURE_TEMPORAL_ADDRESS", address)
        assert f"Temporal at {address} is not answering" in problems(fresh)["servers"]
        save_key(fresh.home, "PERDURE_DATABASE_URL", f"postgresql://perdure@{address}/perdure")
        assert "Cannot connect to Postgres" in problems(fresh)["servers"]
    assert not fresh.home.is_supervised()
