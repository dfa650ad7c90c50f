"""What OpenClaw keeps in SQLite since mid-2026, apart from transcripts. It follows src/state/*-schema.sql there."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from perdure.migrate.database import Database, copy_of
from perdure.migrate.import_plan import ImportPlan, Table

_KNOWN_TABLES = {"cron_jobs", "config_machine_state", "auth_profile_store", "transcript_events", "secret_store_entries"}


def databases(home: Path) -> list[Path]:
    return sorted({*home.glob("agents/*/*/*.sqlite"), *home.glob("*/*.sqlite"), *home.glob("*.sqlite")})


@dataclass
class State:
    jobs: list[Table] = field(default_factory=list)  # as cron/jobs.json has them
    key_stores: list[Table] = field(default_factory=list)  # as auth-profiles.json has them
    exec_approvals: Table = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)
    paired: dict[str, list[str]] = field(default_factory=dict)  # by platform

    @classmethod
    def read(cls, found: ImportPlan) -> Self:
        state = cls()
        for path in databases(found.path):
            with found.reading(path), copy_of(path) as database:
                if database.tables & _KNOWN_TABLES:
                    state._add(found, database)
                else:
                    found.skip(path, "It has no jobs, keys or transcripts in a form that Perdure knows.")
        return state

    def _add(self, found: ImportPlan, database: Database) -> None:
        for row in database.rows("cron_jobs"):
            with found.reading(f"job {row['job_id']}"):
                job = json.loads(row["job_json"])
                state = json.loads(row.get("state_json") or "{}") or job.get("state")
                self.jobs.append(job | {"id": row["job_id"], "state": state})
        for row in database.rows("config_machine_state"):
            if row["state_key"] == "authProfiles.store":
                self.key_stores.insert(0, json.loads(row["value_json"]))
        self.key_stores += [json.loads(row["store_json"]) for row in database.rows("auth_profile_store")]
        for row in database.rows("exec_approvals_config"):
            self.exec_approvals = json.loads(row["raw_json"])
        for row in database.rows("secret_store_entries"):
            if row["scope_kind"] == "team" and not row["deleted_at_ms"]:
                self.secrets[row["name"]] = row["value"]
        for row in database.rows("channel_pairing_allow_entries"):
            if row["account_id"] == "default":
                self.paired.setdefault(row["channel_key"], []).append(row["entry"])
        for row in database.rows("standing_intents"):
            if row["status"] in ("pending", "armed"):
                found.skip(f"standing intent “{row['description']}”", "Perdure has none. Make it a job or a fact.")
