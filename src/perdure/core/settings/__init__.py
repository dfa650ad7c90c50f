"""config.toml, one module a group of tables."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, Self

from pydantic import Field, ValidationError

from perdure.core.errors import LimitError, SettingsError
from perdure.core.home import Home, write_private
from perdure.core.settings.agent import AgentSettings, ApprovalSettings, DelegationSettings
from perdure.core.settings.backends import BackendSettings, LocalBackend
from perdure.core.settings.budget import BudgetSettings
from perdure.core.settings.dashboard import DashboardSettings
from perdure.core.settings.embeddings import EmbeddingSettings
from perdure.core.settings.gateway import GatewaySettings
from perdure.core.settings.hooks import CheckpointSettings, Hook
from perdure.core.settings.jobs import JobSettings
from perdure.core.settings.learning import LearningSettings
from perdure.core.settings.mcp import McpServer
from perdure.core.settings.media import ImageSettings, SpeechSettings
from perdure.core.settings.model import LocalSettings, ModelSettings
from perdure.core.settings.retention import RetentionSettings
from perdure.core.settings.search import SearchSettings
from perdure.core.settings.section import STORED, Section, suggest
from perdure.core.settings.server import ServerSettings
from perdure.core.settings.stack import StackSettings, TemporalSettings
from perdure.core.settings.telemetry import TelemetrySettings
from perdure.core.settings.tools import ToolSettings
from perdure.core.settings.webhooks import Webhook, WebhookName
from perdure.core.text import MAX_NESTING, read_text, storable_json, typo_advice
from perdure.core.unapproved import refuse_if_in_turn

# tomllib takes quadratic time and memory over a dotted key.
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*[\w"'-]++[ \t]*){{{MAX_NESTING}}}""")


class TurnSettings(Section):
    """The tables that a turn reads. Its row keeps a copy, so that any worker runs it the same way."""

    model: ModelSettings = ModelSettings()
    budget: BudgetSettings = BudgetSettings()
    agent: AgentSettings = AgentSettings()
    approvals: ApprovalSettings = ApprovalSettings()
    delegation: DelegationSettings = DelegationSettings()
    tools: ToolSettings = ToolSettings()
    checkpoints: CheckpointSettings = CheckpointSettings()
    hooks: list[Hook] = Field(default_factory=list, max_length=100)
    learning: LearningSettings = LearningSettings()
    gateway: GatewaySettings = GatewaySettings()
    speech: SpeechSettings = SpeechSettings()
    images: ImageSettings = ImageSettings()
    jobs: JobSettings = JobSettings()
    search: SearchSettings = SearchSettings()
    mcp: dict[str, McpServer] = Field(default_factory=dict)
    backends: dict[str, BackendSettings] = Field(default_factory=dict)

    @classmethod
    def stored(cls, copy: dict[str, Any]) -> Self:
        """From a row, which may have keys that this version does not know."""
        return cls.model_validate(copy, extra="ignore", context=STORED)

    @property
    def is_sealed(self) -> bool:
        """Whether they are a replay's, which works in a copy and reaches nothing else."""
        return any(isinstance(each, LocalBackend) and each.sealed_copy for each in self.backends.values())

    def backend(self, name: str) -> BackendSettings:
        known = {"local": LocalBackend(), **self.backends}
        if name not in known:
            raise SettingsError(f"No [backends.{name}] in config.toml; {suggest(name, list(known))}")
        return known[name]


class Settings(TurnSettings):
    local: LocalSettings = LocalSettings()
    embeddings: EmbeddingSettings = EmbeddingSettings()
    stack: StackSettings = StackSettings()
    temporal: TemporalSettings = TemporalSettings()
    server: ServerSettings = ServerSettings()
    webhooks: dict[WebhookName, Webhook] = Field(default_factory=dict)
    dashboard: DashboardSettings = DashboardSettings()
    telemetry: TelemetrySettings = TelemetrySettings()
    retention: RetentionSettings = RetentionSettings()


def load(home: Home) -> Settings:
    """The home's settings as they are now."""
    return parse(read_text(home.config) if home.config.exists() else "", str(home.config))


@lru_cache(maxsize=8)
def parse(text: str, source: str = "config.toml") -> Settings:
    try:
        if _DEEP_KEY.search(text):
            raise RecursionError(f"a key has more than {MAX_NESTING} parts")
        storable_json(document := tomllib.loads(text))  # a turn's row must be able to hold it
        return Settings.model_validate(document)
    except ValidationError as error:
        raise SettingsError(f"{source}: {describe(error)}") from error
    except (ValueError, RecursionError, LimitError) as error:
        raise SettingsError(f"{source} is not valid TOML: {str(error).rstrip('.')}.{typo_advice(text)}") from error


def describe(error: ValidationError) -> str:
    """A validation error on one line, without the values, which may be secret."""
    return describe_problems((each["loc"], each["msg"]) for each in error.errors())


def describe_problems(problems: Iterable[tuple[Sequence[str | int], str]]) -> str:
    lines = []
    for path, message in islice(problems, 5):
        place = ".".join(map(str, path))
        message = message.removeprefix("Value error, ")
        lines.append(f"{place}: {message}" if place else message)
    return "; ".join(lines)


def snapshot(settings: TurnSettings) -> dict[str, Any]:
    """What a turn's row keeps."""
    return settings.model_dump(mode="json", include=set(TurnSettings.model_fields), exclude_none=True)


def update(home: Home, changes: Mapping[tuple[str, ...], Any]) -> Settings:
    """Set keys in config.toml, or remove those given as None. Comments are kept; a bad result is not written."""
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    refuse_if_in_turn(home, os.getpid())
    try:
        document = tomlkit.parse(read_text(home.config) if home.config.exists() else "")
    except (TOMLKitError, RecursionError) as error:
        raise SettingsError(f"{home.config} is not valid TOML: {error}.") from error
    for path, value in changes.items():
        table: Any = document
        for key in path[:-1]:
            table = table.get(key, {}) if value is None else table.setdefault(key, tomlkit.table(True))
            if not isinstance(table, dict):
                raise SettingsError(f"{key} is a value, not a table, so {'.'.join(path)} cannot be set.")
        if value is None:
            table.pop(path[-1], None)
        else:
            table[path[-1]] = value
    text = tomlkit.dumps(document)
    settings = parse(text, str(home.config))
    home.folder(".")
    write_private(home.config, text)
    return settings
