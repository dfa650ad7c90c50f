import json
import sqlite3
import tomllib
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.core.secrets import read_variables
from perdure.migrate import files, hermes, openclaw
from perdure.migrate.import_plan import ImportPlan
from tests.migrate.homes import SKILL, write
from tests.support.terminal import Terminal

KEY = "a-key-with-no-known-shape"


def snapshot(root):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in root.rglob("*")}


@pytest.fixture
def hermes_home(tmp_path, model):
    jobs = [
        {"id": "a", "name": "ferns", "prompt": "Water.", "schedule": {"kind": "cron", "expr": "0 7 * * 1"}},
        {"id": "b", "name": "often", "prompt": "Look.", "schedule": {"kind": "interval", "minutes": 90}}
        | {"deliver": "origin", "origin": {"platform": "telegram", "chat_id": "7"}},
        {"id": "c", "name": "scripted", "no_agent": True, "schedule": {}},
    ]
    root = write(
        tmp_path / "hermes",
        {
            "config.yaml": f"model:\n  default: old\n  provider: custom\n  base_url: {model.url}\n  api_key: {KEY}\n"
            "timezone: Asia/Tokyo\ncommand_allowlist: [git push]\ndisplay: {skin: dark}\nmcp_servers:\n  notes:\n"
            "    command: notes\n    enabled: false\n    args: [--token, hush-hush]\n    env: {NOTES_KEY: shhh}\n",
            ".env": "TELEGRAM_BOT_TOKEN=123:abc\nTELEGRAM_ALLOWED_USERS=7, 8\n",
            "SOUL.md": "Speak like a gardener.\n",
            "memories/MEMORY.md": "The ferns are upstairs.\nSee § 4.\n§\n温室在后院。",
            "memories/USER.md": "Dislikes cacti.",
            "skills/garden/ferns/SKILL.md": SKILL.format("ferns"),
            "skills/.usage.json": {"ferns": {"pinned": True}},
            "cron/jobs.json": {"jobs": jobs},
        },
    )
    call = [{"id": "c1", "type": "function", "function": {"name": "terminal", "arguments": "{}"}}]
    rows = [("user", f"Repot the aspidistra. {KEY}", None, None, 1), ("assistant", None, json.dumps(call), None, 1)]
    rows += [
        ("tool", "repotted", None, "c1", 1),
        ("assistant", "Done.", None, None, 1),
        ("user", "oops", None, None, 0),
    ]
    with closing(sqlite3.connect(root / "state.db", isolation_level=None)) as database:
        database.executescript(
            """PRAGMA journal_mode = WAL;
               CREATE TABLE sessions (id, title); INSERT INTO sessions VALUES ('s_1', 'Pots');
               CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, timestamp,
                                      role, content, tool_calls, tool_call_id, active)"""
        )
        database.executemany("INSERT INTO messages VALUES (NULL, 's_1', 1750000000.5, ?, ?, ?, ?, ?)", rows)
        yield root  # still open, as when Hermes is running: the rows are only in the write-ahead log


def test_a_hermes_home_arrives_once_and_is_left_untouched(agent, model, hermes_home, tmp_path):
    before = snapshot(hermes_home)
    preview = agent.json("migrate", "hermes", hermes_home, "--dry-run", env={"PERDURE_HOME": str(tmp_path / "new")})
    assert not (tmp_path / "new").exists() and preview["imported"]["messages"] == 4

    first = agent.json("migrate", "hermes", hermes_home)
    left = {each["what"]: each["reason"] for each in first["skipped"]}
    assert "--overwrite" in left["model"] and "--with-keys" in left["TELEGRAM_BOT_TOKEN"]
    assert {"job scripted", "config.yaml: display"} <= set(left) and not agent.home.dotenv.exists()
    assert first["imported"] == preview["imported"] | {"settings": 4}
    assert {each["text"] for each in agent.client.get("/v1/memory")} == {
        *("The ferns are upstairs.\nSee § 4.", "温室在后院。", "Dislikes cacti.")
    }
    assert [(each["name"], each["pinned"]) for each in agent.client.get("/v1/skills")] == [("ferns", True)]
    jobs = [(j["schedule"], j["timezone"], j["state"], j["deliver"]) for j in agent.client.get("/v1/jobs")]
    assert jobs == [("0 7 * * 1", "Asia/Tokyo", "paused", ""), ("every 90m", "Asia/Tokyo", "paused", "telegram:7")]
    (hit, *_) = agent.client.get("/v1/search", query="aspidistra")
    assert hit["text"] == "Repot the aspidistra. [redacted]"

    asked = Terminal(agent, "migrate", "hermes", str(hermes_home), "--overwrite")
    asked.shows("(replaces yours)", "Bring these over?")
    asked.type("y\r")
    asked.shows("Copy the keys")
    asked.type("y\r")
    assert asked.exit_code() == 0 and KEY not in asked.text
    asked.close()
    assert not any(agent.json("migrate", "hermes", hermes_home, "--with-keys")["imported"].values())
    settings = tomllib.loads(agent.home.config.read_text())
    assert settings["gateway"]["telegram"] == {"allow": ["7", "8"]} and settings["approvals"]["allow"] == ["git push"]
    assert "hush" not in str(settings) and {"hush-hush", "shhh"} < set(read_variables(agent.home.dotenv).values())
    assert agent.run("go on", session=hit["session"]).status == "completed"
    sent = model.requests[-1]
    assert (sent["model"], sent.headers["authorization"]) == ("old", f"Bearer {KEY}") and "gardener" in sent.system
    assert snapshot(hermes_home) == before


def test_an_openclaw_home_arrives_and_no_secret_source_is_run(agent, tmp_path):
    agent.home.config.unlink()
    said = {"type": "message", "id": "m1", "timestamp": "2026-01-02T03:04:05Z"}
    said["message"] = {"role": "user", "content": [{"type": "text", "text": "Buy a trowel."}]}
    job = {"id": "j", "name": "hourly", "schedule": {"kind": "every", "everyMs": 3_600_000}}
    job |= {"payload": {"message": "Look."}, "delivery": {"mode": "announce", "channel": "slack", "to": "channel:C1"}}
    root = write(
        tmp_path / "claw",
        {
            "openclaw.json": """{ // JSON5
              agents: {defaults: {workspace: '/Users/x/.openclaw/work', model: {primary: 'lab/org/m',
                                  fallbacks: ['openrouter/a/b', 'anthropic/c']}}},
              models: {providers: {lab: {baseUrl: 'http://127.0.0.1:9/v1', apiKey: {source: 'env', id: 'LAB'}}}},
              channels: {$include: './channels.json5'},
              mcp: {servers: {web: {url: 'http://127.0.0.1:9/mcp', enabled: false, headers: {Authorization: 'x'}}}},
            }""",
            "channels.json5": """{telegram: {accounts: {default: {botToken: '${BOT}'}}, allowFrom: ['tg:7', 8, '*']},
                                  discord: {token: {source: 'exec', id: 'touch ran'}}}""",
            ".env": "LAB=lab-key\nBOT=1:bot\nOPENROUTER_API_KEY=or-key\n",
            "work/SOUL.md": "Be calm.\n",
            "work/IDENTITY.md": "Name: Fern\n",
            "work/MEMORY.md": "# Memory\n\n## Garden\n- Soil is acid\n  - pH 5\n- Hose leaks\n",
            "work/memory/2026-01-02.md": "# 2026-01-02\nPlanted leeks.\n",
            "work/skills/ferns/SKILL.md": SKILL.format("ferns"),
            "skills/ferns/SKILL.md": SKILL.format("ferns") + "Shadowed.",
            "exec-approvals.json": {"agents": {"main": {"allowlist": [{"pattern": "/usr/bin/git"}]}}},
            "cron/jobs.json": {"jobs": [job]},
            "agents/main/sessions/abc.jsonl": f'{{"type": "session"}}\n{json.dumps(said)}\n{{"type": "mess',
            "state/openclaw.sqlite": "",
        },
    )
    report = agent.json("migrate", "openclaw", root, "--with-keys", code=1)
    left = " ".join(each["what"] for each in report["skipped"])
    for what in (
        "abc.jsonl, line 3",
        "openclaw.sqlite",
        "discord.token",
        "fallback model c",
        "entry *",
        "claw/skills/ferns",
    ):
        assert what in left
    settings = tomllib.loads(agent.home.config.read_text())
    assert settings["model"]["name"] == "org/m" and settings["model"]["fallbacks"][0]["name"] == "a/b"
    assert settings["gateway"]["telegram"]["allow"] == ["7", "8"] and "git *" in settings["approvals"]["allow"]
    keys = read_variables(agent.home.dotenv)
    assert (keys["PERDURE_API_KEY"], keys["TELEGRAM_BOT_TOKEN"]) == ("lab-key", "1:bot")
    assert "DISCORD_BOT_TOKEN" not in keys and not list(tmp_path.rglob("ran"))
    assert agent.home.soul.read_text() == "Be calm.\n\nName: Fern\n"
    facts = {each["text"] for each in agent.client.get("/v1/memory")}
    assert facts == {"Garden: Soil is acid\n  - pH 5", "Garden: Hose leaks", "2026-01-02: Planted leeks."}
    assert [each["deliver"] for each in agent.client.get("/v1/jobs")] == ["slack:C1"]
    assert agent.client.get("/v1/search", query="trowel")
    assert not any(agent.json("migrate", "openclaw", root, "--with-keys", code=1)["imported"].values())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(hermes_home, encoding):
    def essence():
        return vars(hermes.read(hermes_home)) | {"history": None}

    clean = essence()
    for name in ("config.yaml", ".env", "SOUL.md", "memories/MEMORY.md", "cron/jobs.json"):
        (hermes_home / name).write_bytes((hermes_home / name).read_text().replace("\n", "\r\n").encode(encoding))
    assert essence() == clean


@pytest.mark.parametrize(
    ("reader", "name", "text", "cause"),
    [
        (hermes, "config.yaml", "model:\n\tapi_key: secret-value\n", "line 2"),
        (hermes, "config.yaml", "a: 1\nb:\xa02\nc: 3", "Line 2 holds a no-break"),
        (hermes, "config.yaml", "model:\n  provider:\xa0lab", "Line 2 holds a no-break"),
        (hermes, "config.yaml", "a: &a [*a]", "levels"),
        (hermes, "config.yaml", "- a list", "Expected a table"),
        (hermes, "state.db", "not a database" * 100, "not a database"),
        (openclaw, "openclaw.json", "{$include: 'openclaw.json'}", "includes itself"),
        (openclaw, "openclaw.json", "{a: “secret-value”}", "typographic"),
    ],
)
def test_an_unreadable_file_is_listed_with_its_cause(tmp_path, reader, name, text, cause):
    found = reader.read(write(tmp_path, {name: text}))
    assert list(found.history()) == [] and found.unreadable
    assert cause in found.skipped[0]["reason"] and "secret-value" not in str(found.skipped)


@given(entry=st.lists(st.sampled_from(["a", " ", "\n", "word " * 300, "字" * 1500]), max_size=8).map("".join))
def test_a_long_memory_is_split_and_loses_nothing(tmp_path, entry):
    files.add_facts(found := ImportPlan("x", tmp_path), tmp_path, [entry], "fact")
    assert "".join("".join(fact["text"] for fact in found.facts).split()) == "".join(entry.split())
    assert all(0 < len(fact["text"]) <= 2000 for fact in found.facts)
