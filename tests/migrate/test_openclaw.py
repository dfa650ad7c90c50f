"""OpenClaw's SQLite stores, with those columns of src/state/*-schema.sql in openclaw/openclaw that are read."""

import json
import sqlite3
import tomllib
from contextlib import closing

import zstandard

from perdure.core.secrets import read_variables
from perdure.migrate import openclaw
from tests.migrate.homes import SKILL, left_behind, write
from tests.support.model import say


def database(path, **tables):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        for name, rows in tables.items():
            connection.execute(f"CREATE TABLE {name} ({', '.join(rows[0])})")
            for row in rows:
                values = [json.dumps(each) if isinstance(each, dict) else each for each in row.values()]
                connection.execute(f"INSERT INTO {name} VALUES ({', '.join('?' * len(row))})", values)


def said(name, text):
    content = [{"type": "text", "text": text}]
    return json.dumps({"type": "message", "id": name, "message": {"role": "user", "content": content}})


def packed(*lines):
    return zstandard.compress("\n".join(lines).encode())


def job(name, schedule, payload, **more):
    written = {"name": name, "schedule": schedule, "payload": payload, **more}
    return {"job_id": name, "job_json": written, "state_json": {"nextRunAtMs": 1_799_020_800_000}}  # at 00:00 UTC


def test_jobs_keys_transcripts_and_instructions_arrive(agent, model, tmp_path):
    config = {
        "agents": {"defaults": {"model": "lab/m", "heartbeat": {"every": "1h", "target": "telegram"}}},
        "models": {"providers": {"lab": {"baseUrl": "http://127.0.0.1:9/v1", "api": "anthropic-messages"}}},
        "channels": {"telegram": {"botToken": {"source": "store", "provider": "default", "id": "BOT"}}},
        "skills": {"entries": {"ferns": {"enabled": False}}},
    }
    root = write(
        tmp_path / "claw",
        {
            "openclaw.json": config,
            "workspace/AGENTS.md": "Answer in haiku.",
            "workspace/TOOLS.md": "The printer is called inky.",
            "workspace/HEARTBEAT.md": "# Checks\n- Look at the mail",
            "workspace/notes.txt": "",
            "workspace/skills/ferns/SKILL.md": SKILL.format("ferns"),
            "agents/main/sessions/live.jsonl": said("m1", "a trowel"),
        },
    )
    nine = {"kind": "cron", "expr": "0 9 * * *"}
    topic = {"mode": "announce", "channel": "telegram", "to": "-100:topic:5"}
    profiles = {"lab:a": {"type": "api_key", "provider": "lab", "key": "lab-key"}, "x:b": {"type": "oauth"}}
    database(
        root / "state/openclaw.sqlite",
        cron_jobs=[
            job("brief", nine, {"kind": "agentTurn", "message": "Brief me."}, delivery=topic),
            job("df", nine | {"tz": "UTC"}, {"kind": "command", "argv": ["sh", "-lc", "df -h"], "input": "x"}),
            job("watch", {"kind": "on-exit", "command": "make"}, {"kind": "systemEvent", "text": "Done."}),
        ],
        config_machine_state=[{"state_key": "authProfiles.store", "value_json": {"profiles": profiles}}],
        exec_approvals_config=[{"raw_json": {"agents": {"main": {"allowlist": [{"pattern": "make"}]}}}}],
        secret_store_entries=[{"scope_kind": "team", "name": "BOT", "value": "1:bot", "deleted_at_ms": None}],
        channel_pairing_allow_entries=[{"channel_key": "telegram", "account_id": "default", "entry": "7"}],
    )
    cold = [{"kind": "header"}, {"kind": "event", "row": {"event_json": said("m1", "a sieve")}}]
    (root / "agents/main/sessions/cold").mkdir()
    (root / "agents/main/sessions/cold/a.jsonl.zst").write_bytes(packed(*map(json.dumps, cold)))
    archive = {"archive_name": "a", "encoding": "zstd"}
    database(
        root / "agents/main/agent/openclaw-agent.sqlite",
        transcript_events=[
            {"session_id": "live", "seq": 1, "event_json": said("m1", "a trowel"), "event_zstd": None},
            {"session_id": "live", "seq": 2, "event_json": None, "event_zstd": packed(said("m2", "a rake"))},
        ],
        session_transcript_archives=[
            archive | {"session_id": "old", "reason": "reset", "archive_blob": packed(said("m1", "a hoe"))},
            archive | {"session_id": "gone", "reason": "deleted", "archive_blob": packed(said("m1", "a secret"))},
        ],
        session_transcript_cold_archives=[{"session_id": "cold", "archive_name": "a.jsonl.zst", "archive_blob": None}],
    )
    found = openclaw.read(root)
    assert (found.model["api"], found.model["base_url"], found.model_key) == (
        "messages",
        "http://127.0.0.1:9",
        "lab-key",
    )

    agent.configure(jobs={"timezone": "UTC"})
    preview = agent.json("migrate", "openclaw", root, "--with-keys", "--dry-run")
    report = agent.json("migrate", "openclaw", root, "--with-keys")
    assert (preview["imported"], preview["skipped"]) == (report["imported"], report["skipped"])
    assert (report["imported"]["sessions"], report["imported"]["messages"]) == (3, 4)
    for line in ("job watch", "job df: input", "sign-in x:b", "notes.txt", "you deleted"):
        assert line in left_behind(report["skipped"])
    assert all(agent.client.get("/v1/search", query=word) for word in ("trowel", "rake", "hoe", "sieve"))
    jobs = {each.name: (each.timezone, each.deliver, each.command) for each in agent.client.jobs.list()}
    assert jobs == {
        "brief": ("Etc/GMT-9", "telegram:-100/5", ""),
        "df": ("UTC", "", "sh -lc 'df -h'"),
        "heartbeat": ("UTC", "telegram", ""),
    }
    settings = tomllib.loads(agent.home.config.read_text())
    assert settings["gateway"]["telegram"]["allow"] == ["7"] and "make *" in settings["approvals"]["allow"]
    assert read_variables(agent.home.dotenv)["TELEGRAM_BOT_TOKEN"] == "1:bot"
    assert [each.state for each in agent.client.skills.list()] == ["archived"]
    model.script(say("Yes."))
    agent.run(directory=None)
    assert "haiku" in model.requests[-1].system and "inky" in model.requests[-1].system


def test_a_damaged_archive_is_listed_and_the_rest_comes(tmp_path):
    rows = [{"session_id": "s", "seq": 1, "event_json": None, "event_zstd": b"not packed"}]
    rows.append({"session_id": "s", "seq": 2, "event_json": said("m2", "whole"), "event_zstd": None})
    database(tmp_path / "agents/main/agent/openclaw-agent.sqlite", transcript_events=rows)
    found = openclaw.read(write(tmp_path, {"openclaw.json": {}}))
    assert [each["id"] for each in found.history()] == ["m2"]
    assert found.unreadable and "event 1 of session s: It is damaged" in left_behind(found.skipped)


def test_a_lost_limit_is_said_and_a_blank_field_is_no_memory(tmp_path):
    profile = "- **Name:** Sam\n- **Pronouns:** _(optional)_\n- **Notes:**\n"
    found = openclaw.read(
        write(tmp_path, {"openclaw.json": {"tools": {"deny": ["exec"]}}, "workspace/USER.md": profile})
    )
    assert [fact["text"] for fact in found.facts] == ["**Name:** Sam"]
    assert "can do more than before" in left_behind(found.skipped)
