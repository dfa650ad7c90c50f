"""[agent], [approvals] and [delegation]: how a turn behaves."""

from pydantic import Field

from perdure.core.settings.model import ModelChoice
from perdure.core.settings.section import Section


class AgentSettings(Section):
    backend: str = Field("local", description="The backend of new sessions.")
    max_steps: int = Field(5000, ge=1, description="The most model calls in a turn.")
    max_tokens: int = Field(
        0, ge=0, description="Prompt and reply tokens of a turn and its sub-agents, at which it fails; 0 for no limit."
    )
    compact_at: float = Field(0.8, gt=0.2, le=0.95, description="The share of the context that triggers compaction.")
    summary_model: ModelChoice | None = Field(None, description="Writes the summary in a compaction.")
    command_timeout: int = Field(3600, ge=1, description="Seconds, when the model names no timeout.")
    pass_env: list[str] = Field(
        default_factory=list,
        description="Further variables for local commands, as globs. A secret passes only if named exactly.",
    )


class ApprovalSettings(Section):
    timeout: float = Field(1800, gt=0, description="Seconds after which an approval is denied.")
    allow: list[str] = Field(default_factory=list, description="Commands or paths that need no approval, as globs.")


class DelegationSettings(Section):
    max_concurrent: int = Field(
        32,
        ge=1,
        le=500,
        description="Sub-agents of one call that run at a time, and sub-agents' model calls on one worker.",
    )
    max_depth: int = Field(2, ge=0, le=8, description="How deep sub-agents may nest.")
    max_steps: int = Field(200, ge=1, description="The most model calls of each sub-agent.")
    token_budget: int = Field(50_000_000, ge=1, description="Shared by all the sub-agents of one turn.")
