"""The forms that Hermes homes take. They follow the source of Hermes Agent 0.19.0."""

import json
import sys
from datetime import UTC, datetime, timedelta

import pytest

from perdure.core.home import Home
from perdure.migrate import hermes, zones
from perdure.migrate.import_plan import PlannedJob
from perdure.migrate.importer import Importer
from tests.migrate.homes import SKILL, left_behind, write
from tests.support.model import sh


def read(tmp_path, config, **more):
    """JSON is YAML too."""
    return hermes.read(write(tmp_path, {"config.yaml": config, ".env": "LAB_KEY=lab-key\nMINIMAX_API_KEY=mm\n"} | more))


LAB = {"api": "https://lab.example/v1", "key_env": "LAB_KEY", "default_model": "m"}
AT_THE_LAB = {"provider": "custom", "name": "m", "base_url": "https://lab.example/v1"}
MINIMAX = "https://api.minimax.io/anthropic"


@pytest.mark.parametrize(
    ("model", "lab", "expected", "key"),
    [
        ({"provider": "lab"}, LAB, AT_THE_LAB, "lab-key"),
        ({"provider": "custom:My Lab"}, LAB | {"name": "My Lab"}, AT_THE_LAB, "lab-key"),
        ({"provider": "lab"}, LAB | {"transport": "codex_responses"}, AT_THE_LAB | {"api": "responses"}, "lab-key"),
        (
            {"provider": "lab", "api_mode": "anthropic_messages"},
            LAB,
            AT_THE_LAB | {"api": "messages", "base_url": "https://lab.example"},
            "lab-key",
        ),
        (
            {"provider": "minimax", "default": "m", "base_url": MINIMAX},
            {},
            AT_THE_LAB | {"api": "messages", "base_url": MINIMAX},
            "mm",
        ),
        (
            {"provider": "anthropic", "default": "m", "api_mode": "anthropic_messages"},
            {},
            {"provider": "anthropic", "name": "m"},
            "",
        ),
        (
            {"provider": "gemini", "default": "m", "base_url": "https://generativelanguage.googleapis.com/v1beta"},
            {},
            {"provider": "gemini", "name": "m"},
            "",
        ),
    ],
)
def test_a_model_comes_with_its_protocol(tmp_path, model, lab, expected, key):
    found = read(tmp_path, {"model": model, "providers": {"lab": lab} if lab else {}})
    assert (found.model, found.model_key, found.skipped) == (expected, key, [])


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ({"provider": "openai-codex", "base_url": "https://chatgpt.com/backend-api/codex"}, "sign-in"),
        ({"provider": "bedrock", "api_mode": "bedrock_converse"}, "bedrock_converse"),
    ],
)
def test_a_model_that_cannot_come_is_listed_with_the_reason(tmp_path, model, reason):
    found = read(tmp_path, {"model": model | {"default": "m"}, "providers": {"lab": LAB}})
    assert not found.model and reason in left_behind(found.skipped) and "provider lab" in left_behind(found.skipped)


def test_the_name_of_a_rule_is_no_command(tmp_path):
    rules = ["recursive delete", "SQL DROP", "find -delete", "git force push (rewrites remote history)", "execute_code"]
    commands = ["git push", "find . -name *.tmp -delete", "kill 1234", "sudo systemctl restart nginx", "podman *"]
    found = read(tmp_path, {"command_allowlist": rules + commands})
    assert found.allowed == commands and len(found.skipped) == len(rules)


@pytest.mark.parametrize(
    ("next_run", "tells_offset", "expected", "is_warned"),
    [
        ("2027-01-04T09:00+08:00", True, "Etc/GMT-8", True),
        ("2027-01-04T09:00+01:00", True, "Europe/Berlin", False),
        ("2027-01-04T09:00+05:45", True, "Asia/Kathmandu", True),
        ("2027-01-04T08:03+00:00", False, "Europe/Berlin", False),
        ("2027-01-04T14:00+00:00", False, "Etc/GMT+5", True),
        (None, True, "Europe/Berlin", True),
    ],
)
def test_a_job_without_a_zone_keeps_its_hour(next_run, tells_offset, expected, is_warned):
    job = PlannedJob("k", "n", "0 9 * * 1", "p", {}, next_run and datetime.fromisoformat(next_run), tells_offset)
    zone = zones.of(job, "Europe/Berlin")
    assert (zone.name, bool(zone.warning)) == (expected, is_warned)


@pytest.mark.parametrize(
    ("variable", "setting", "expected"),
    [
        ("Asia/Tokyo", "", "Asia/Tokyo"),
        ("Asia/Tokyo", "Europe/Berlin", "Asia/Tokyo"),
        ("", " europe/berlin ", "Europe/Berlin"),
        ("", "Middle Earth", ""),
    ],
)
def test_the_zone_is_the_one_that_hermes_would_use(tmp_path, variable, setting, expected):
    job = {"id": "a", "prompt": "Go.", "schedule": {"kind": "cron", "expr": "0 9 * * *"}}
    found = read(tmp_path, {"timezone": setting}, **{".env": f"HERMES_TIMEZONE={variable}", "cron/jobs.json": [job]})
    assert found.settings.get(("jobs", "timezone"), "") == found.jobs[0].options["timezone"] == expected
    assert ("not an IANA time zone" in left_behind(found.skipped)) == (not expected)


GUARD = """import json, sys
call = json.load(sys.stdin)
print("checking", file=sys.stderr)
if call["hook_event_name"] == "pre_tool_call" and "prod" in call["tool_input"]["command"]:
    print(json.dumps({"decision": "block", "reason": "Not in production."}))
"""


def test_scripts_hooks_and_skills_work_after_the_move_as_the_preview_said(agent, tmp_path):
    guard = f"{sys.executable} {tmp_path}/hermes/guard.py"
    hooks = {"pre_tool_call": [{"command": guard, "matcher": "^(terminal|browser_.*)$"}, {"command": "never-allowed"}]}
    hooks["pre_llm_call"] = [{"command": guard}]
    daily = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=5)
    jobs = [
        {"id": "a", "name": "disk", "no_agent": True, "script": "sub/disk check.sh", "next_run_at": daily.isoformat()}
        | {"schedule": {"kind": "interval", "minutes": 1440}},
        {"id": "b", "name": "news", "prompt": "Sum up.", "script": "/home/x/.hermes/scripts/news.py", "deliver": "all"}
        | {"schedule": {"kind": "cron", "expr": "0 9 * * *"}, "next_run_at": "2027-01-04T09:00:00+08:00"},
        {"id": "c", "name": "odd", "prompt": "Look.", "schedule": {"kind": "cron", "expr": "0 9 * * * *"}},
        {
            "id": "d",
            "name": "out",
            "no_agent": True,
            "script": "../guard.py",
            "schedule": {"kind": "cron", "expr": "@daily"},
        },
    ]
    root = write(
        tmp_path / "hermes",
        {
            "config.yaml": {"hooks": hooks, "skills": {"disabled": ["Off Duty"], "external_dirs": ["../team", "gone"]}},
            "shell-hooks-allowlist.json": {"approvals": [{"event": "pre_tool_call", "command": guard}]},
            "guard.py": GUARD,
            "memories/MEMORY.md": "Ferns like shade.\n§\nferns like shade",
            "cron/jobs.json": {"jobs": jobs},
            "scripts/sub/disk check.sh": "cat level.txt",
            "scripts/sub/level.txt": "91% full",
            "scripts/news.py": "print('news')",
            "skills/a/SKILL.md": SKILL.format("Off Duty"),
            "skills/a/inner/SKILL.md": SKILL.format("inner"),
            "skills/b/SKILL.md": SKILL.format("inner"),
            "skills/empty/SKILL.md": "",
            "../team/shared/SKILL.md": SKILL.format("shared"),
        },
    )
    agent.configure(jobs={"timezone": "UTC"})
    cold = {"PERDURE_HOME": str(write(tmp_path / "new", {"config.toml": 'jobs.timezone = "UTC"'}))}
    reports = [agent.json("migrate", "hermes", root, "--dry-run", env=env) for env in (cold, {})]
    assert not agent.client.skills.list() and not agent.client.jobs.list()
    real = agent.json("migrate", "hermes", root)
    assert [(each["imported"], each["skipped"]) for each in reports] == [(real["imported"], real["skipped"])] * 2
    assert reports[1]["items"] == real["items"]
    assert not any(agent.json("migrate", "hermes", root, "--dry-run")["imported"].values())
    for line in (
        "never-allowed",
        "pre_llm_call",
        "gone",
        "skills/empty",
        "job odd",
        "job out",
        "for all",
        "UTC+0800",
        "guard.py",
    ):
        assert line in left_behind(real["skipped"])

    states = {each.name: each.state for each in agent.client.skills.list()}
    assert states == {"off-duty": "archived", "inner": "active", "shared": "active"}
    disk, news = (agent.json("cron", "resume", name) for name in ("disk", "news"))
    assert datetime.fromisoformat(disk["next_at"]) == daily and news["next_at"].endswith("T09:00:00+08:00")
    assert "news.py" in news["prompt"] and "91% full" in json.dumps(agent.json("cron", "run", "disk"))
    blocked, allowed = agent.use(sh("echo prod"), sh("echo test"))
    assert "Not in production." in blocked and allowed.strip() == "test"


def test_a_limit_that_is_lost_and_a_time_that_has_passed_are_said(tmp_path):
    past = {
        "id": "a",
        "prompt": "Go.",
        "enabled_toolsets": ["web"],
        "schedule": {"kind": "once", "run_at": "2020-01-01T10:00Z"},
    }
    seconds = {
        "id": "b",
        "prompt": "Go.",
        "deliver": "telegram:7",
        "schedule": {"kind": "cron", "expr": "0 9 * * * 30"},
    }
    config = {"terminal": {"backend": "docker"}, "agent": {"system_prompt": "Be brief."}}
    found = read(tmp_path, config, **{"cron/jobs.json": [past, seconds], "SOUL.md": "Be kind."})
    report = Importer(found, Home(tmp_path / "new"), None, dry_run=True).run()
    assert left_behind(report.skipped).count("can do more than before") == 2
    assert "as soon as you resume it" in left_behind(report.skipped)
    assert report.items[-1].name == "b, 0 9 * * *, to telegram:7 (paused)"
    assert found.persona == "Be kind.\n\nBe brief."
