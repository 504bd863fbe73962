"""Settings of the agent, and of the requests that it sends."""

from typing import Annotated, Literal

from pydantic import Field

from cachebench.settings.base import Group, setting


class AgentSettings(Group):
    """Agent."""

    agent: Literal["plain", "harness"] = setting("plain", "A bare Agent, or the framework's harness agent.")
    tokenizer: Literal["estimator", "tiktoken"] = setting(
        "estimator", "What sizes the workload and what strategies count with: 4 characters a token, or o200k."
    )
    summarizer_provider: str | None = setting(None, "PROVIDER[:MODEL] for summaries. Default: the agent's.")
    scripted_tools: bool = setting(False, "Write each lookup call for the model, if it cannot call tools.")
    force_tool_calls: bool = setting(True, "Pin each lookup with tool_choice.")
    temperature: Annotated[float, Field(ge=0, le=2)] = setting(0.0, "Temperature of every call.")
    no_temperature: bool = setting(False, "Send no temperature.")
    turn_gap: Annotated[float, Field(ge=0)] = setting(
        0.0, "Seconds that the user thinks before each turn. Only a real provider is really waited for."
    )
