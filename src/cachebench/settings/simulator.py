"""Overrides of the simulator's provider and model."""

from typing import Annotated, Literal

from pydantic import Field

from cachebench.settings.base import Count, Group, Positive, Seconds, Share, setting

CacheFamily = Literal[
    "model", "openai", "openai-earlier", "anthropic", "mistral", "gemini", "deepseek", "vllm", "llama.cpp"
]


class SimulatorSettings(Group):
    """Simulator."""

    sim_cache: CacheFamily = setting("model", "Whose cache rules to follow. Default: the model's provider's.")
    sim_cache_minimum: Count | None = setting(None, "Shortest prefix that is served from cache.")
    sim_cache_block: Positive | None = setting(None, "Cache reads are rounded down to a multiple of this.")
    sim_cache_look_back: Count | None = setting(None, "Message ends searched for a breakpoint; 0 for a prefix cache.")
    sim_cache_lifetime: Seconds | None = setting(None, "Seconds for which an unused prefix is kept.")
    sim_tool_choice_breaks_cache: bool | None = setting(None, "Whether a new tool_choice loses the messages.")
    sim_reply_tokens: Positive | None = setting(None, "Mean reply length. Default: --assumed-reply-tokens.")
    sim_reply_spread: Annotated[float, Field(ge=0, lt=1)] | None = setting(
        None, "How far one conversation's replies may be from that mean, as a share of it."
    )
    sim_echo_share: Share | None = setting(None, "Share of a tool result's values that a reply repeats unasked.")
    sim_values_per_sentence: Count | None = setting(None, "Values kept for each sentence that a summary may have.")
    sim_record_share: Share | None = setting(None, "Share of values kept where the length is not limited.")
    sim_length_share: Share | None = setting(None, "Share of the length asked for that a record reaches.")
    sim_summary_tokens: Count | None = setting(None, "Length of a summary or record when none is asked for.")
