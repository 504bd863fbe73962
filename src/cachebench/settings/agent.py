"""Settings of the agent, and of the requests that it sends."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from cachebench.settings.base import Group, Positive, setting

TokenScale = Annotated[float, Field(ge=0.25, le=8)]
ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

_LIFETIME_SPELLINGS = {"300": "5m", "300s": "5m", "3600": "1h", "3600s": "1h", "60m": "1h"}


class AgentSettings(Group):
    """Agent."""

    agent: Literal["plain", "harness"] = setting("plain", "A bare Agent, or the framework's harness agent.")
    tokenizer: Literal["estimator", "tiktoken"] = setting(
        "estimator", "What sizes the workload and what strategies count with: 4 characters a token, or o200k."
    )
    token_scale: TokenScale | None = setting(
        None, "The provider's tokens for each that --tokenizer counts. Default: the most seen for the model's family."
    )
    reasoning_effort: ReasoningEffort | None = setting(
        None, "How hard the model thinks: none, minimal, low, medium, high, xhigh or max. Default: the model's own."
    )
    cache_lifetime: Literal["5m", "1h"] = setting(
        "5m", "How long Claude is asked to keep a prompt. A write for an hour costs twice the input rate."
    )
    summary_max_tokens: Positive = setting(1024, "Cap on a summary, unless the strategy sets its own.")
    summarizer_provider: str | None = setting(
        None, "PROVIDER[:MODEL] for summaries. Default: the agent's.", common=True
    )
    scripted_tools: bool = setting(False, "Write each lookup call for the model, if it cannot call tools.")
    force_tool_calls: bool = setting(True, "Pin each lookup with tool_choice.")
    temperature: Annotated[float, Field(ge=0, le=2)] = setting(0.0, "Temperature of every call.")
    no_temperature: bool = setting(False, "Send no temperature.")
    turn_gap: Annotated[float, Field(ge=0)] = setting(
        0.0, "Seconds that the user thinks before each turn. Only a real provider is really waited for."
    )

    @field_validator("cache_lifetime", mode="before")
    @classmethod
    def _lifetime_in_any_unit(cls, given: Any) -> Any:
        return _LIFETIME_SPELLINGS.get(str(given).strip().lower().removesuffix(".0"), given)

    @field_validator("reasoning_effort", mode="before")
    @classmethod
    def _effort_in_any_case(cls, given: Any) -> Any:
        return given.strip().lower() if isinstance(given, str) else given
