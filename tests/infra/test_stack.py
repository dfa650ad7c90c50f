import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from perdure.infra.postgres import Postgres
from perdure.infra.service import is_alive
from perdure.infra.temporal import Temporal
from tests.support.model import echo_results, sh
from tests.support.stack import Agent, Stack, until


def test_two_first_commands_at_once_start_one_stack_beside_another_home(fresh, stack):
    command = [sys.executable, "-m", "perdure", "run", "hi", "--json"]
    both = [subprocess.Popen(command, env=fresh.environment(LANG="C"), stdout=subprocess.PIPE) for _ in range(2)]
    assert [json.loads(each.communicate()[0])["reply"] for each in both] == ["ok", "ok"]
    assert len(fresh.client.sessions()) == 2
    assert (fresh.home.logs / "worker.log").read_text().count("Working on") == 1
    assert fresh.sql("SHOW server_encoding") == [{"server_encoding": "UTF8"}]

    services = fresh.json("status")["services"]
    assert services["temporal"]["address"] != stack.services["temporal"]["address"]
    postgres, temporal, worker = (psutil.Process(services[name]["pid"]) for name in ("postgres", "temporal", "worker"))
    assert postgres.uids().real != 0
    listening = {
        c.laddr.ip for each in (postgres, temporal, worker) for c in each.net_connections() if c.status == "LISTEN"
    }
    assert listening == {"127.0.0.1"}
    assert "Working on" in fresh.cli("logs").stdout
    assert fresh.json("ui")["url"].startswith(services["temporal"]["ui"])

    assert fresh.json("down")["running"] is False
    assert not any(each.is_running() for each in (postgres, temporal, worker))


def test_external_services_replace_the_embedded_ones_in_a_home_with_a_long_path(stack, model, tmp_path):
    stack.up().sql("CREATE DATABASE external")
    other = Agent(Stack(tmp_path / ("long" * 30)), model, tmp_path / "workspace")
    url = stack.services["postgres"]["url"].replace("/postgres?", "/external?")
    other.home.dotenv.write_text(
        f"PERDURE_DATABASE_URL={url}\nPERDURE_TEMPORAL_ADDRESS={stack.services['temporal']['address']}"
    )
    model.script(sh("echo hello"), echo_results)
    try:
        assert other.json("run", "hi")["reply"] == "hello\n"
        services = other.json("status")["services"]
        assert (services["postgres"]["pid"], services["temporal"]["pid"]) == (None, None)
        other.stack.down()
        other.sql("INSERT INTO migrations VALUES (9999)")
        assert "newer Perdure" in other.cli("up", code=2).stderr
    finally:
        other.stack.remove()


def test_a_half_made_or_damaged_temporal_database_is_replaced_and_a_whole_one_is_kept(fresh):
    temporal = Temporal(fresh.home, 0, 0)
    with closing(sqlite3.connect(temporal.database)) as db:
        db.execute("CREATE TABLE namespaces (id)")  # as a kill during the first start leaves it
    assert Path(fresh.stack.up().services["temporal"]["data"]) == temporal.database
    assert fresh.run().reply == "ok"
    fresh.stack.down()
    temporal.command()
    assert temporal.database.exists()
    temporal.database.write_bytes(b"no database" * 1000)
    temporal.command()
    assert not temporal.database.exists()


def test_bad_settings_are_refused_before_anything_starts(fresh):
    fresh.home.config.write_text("[temporal]\nadress = 'x'\n")
    assert "did you mean 'address'" in fresh.cli("run", "hi", code=2).stderr
    assert not fresh.home.is_supervised()


@pytest.mark.slow
def test_a_removed_home_takes_its_stack_with_it(fresh):
    worker, folder = psutil.Process(fresh.stack.up().services["worker"]["pid"]), Postgres(fresh.home).folder
    supervisor = worker.parent()
    shutil.rmtree(fresh.home.path)
    until(lambda: not is_alive(supervisor))
    assert not worker.is_running()
    shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_the_local_model_runs_a_tool_and_answers_from_it(fresh):
    (fresh.workspace / "notes.txt").write_text("The launch is on Thursday.\n")
    ask = "Read the file notes.txt and tell me on which day the launch is."
    assert "Thursday" in fresh.json("run", ask, "--model", "local", timeout=3500)["reply"]


def test_a_missing_local_model_is_named(agent):
    assert "no model file" in agent.cli("run", "hi", "--model", f"local/{os.devnull}.gguf", code=2).stderr
