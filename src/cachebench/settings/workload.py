"""Settings that shape the conversation and the agent that has it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cachebench.settings.base import Count, Group, Positive, ShareBelowOne, setting

Fill = Annotated[float, Field(ge=0, le=10)]


class AgentSettings(Group):
    """Agent."""

    agent: Literal["plain", "harness"] = setting("plain", "A bare Agent, or the framework's harness agent.")
    tokenizer: Literal["estimator", "tiktoken"] = setting(
        "estimator", "What sizes the workload and what strategies count with: 4 characters a token, or o200k."
    )
    summarizer_provider: str | None = setting(None, "PROVIDER[:MODEL] for summaries. Default: the agent's.")
    scripted_tools: bool = setting(False, "Write each lookup call for the model, if it cannot call tools.")
    force_tool_calls: bool = setting(True, "Pin each lookup with tool_choice.")
    no_temperature: bool = setting(False, "Send no temperature, instead of 0.")
    stream: bool = setting(False, "Stream the agent's calls.")
    turn_gap: Annotated[float, Field(ge=0)] = setting(
        0.0, "Seconds that the user thinks before each turn. Only a real provider is really waited for."
    )


class SizeSettings(Group):
    """Size."""

    max_output_tokens: Positive = setting(2048, "Cap on each reply, and the part of the window kept for it.")
    answer_max_tokens: Positive = setting(4000, "Cap on each answer to a closing question.")
    tool_share: ShareBelowOne = setting(0.6, "Share of the fill in tool results; 0 uses --tool-result-tokens.")
    filler_turns: Count = setting(6, "Filler turns, with --fill 0.")
    filler_tokens: Positive = setting(2000, "Size of a filler turn; with a fill, the size to aim for.")
    tool_result_tokens: Positive = setting(4000, "Size of a tool result, with --fill 0 or --tool-share 0.")
    assumed_reply_tokens: Positive = setting(150, "The model's usual reply length, for solving the fill.")


class WorkloadSettings(Group):
    """Workload."""

    tool_turns: Annotated[int, Field(ge=3, le=1000)] = setting(6, "Lookups that return codes.")
    markers_per_tool: Annotated[int, Field(ge=1, le=1000)] = setting(8, "Codes in each of those results.")
    filler_tool_turns: Annotated[int, Field(ge=0, le=1000)] = setting(0, "Further lookups, without codes.")
    narration: Literal["neutral", "prompted", "suppressed"] = setting(
        "neutral", "Whether a lookup asks the model to repeat the values, not to, or says nothing."
    )
    fact_placement: Literal["spread", "buried", "head"] = setting(
        "spread", "Codes through the result on their own lines, through it inline, or all at its start."
    )
    retrieval_guidance: bool = setting(True, "Instruct the agent to quote exactly and admit absence.")
    sweeping_question: bool = setting(False, "Ask one question for all facts, instead of one for each source.")
    probe_repeats: Positive = setting(3, "Times each scoped question is asked.")
    combined_repeats: Count = setting(5, "Times the question for everything at once is asked.")


class Window(Group):
    """Window."""

    context_window: Positive = setting(32_000, "The model's context window, in tokens.")
    fill: Fill = setting(0.7, "Uncompacted conversation size over the window; 0 uses the stated sizes.")

    @model_validator(mode="after")
    def _leaves_room_for_input(self) -> Self:
        if getattr(self, "max_output_tokens", 0) >= self.context_window:
            raise ValueError(
                f"--max-output-tokens leaves no room for input in a window of {self.context_window:,}: "
                "lower it, or raise --context-window."
            )
        return self
