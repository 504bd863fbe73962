"""Settings that shape the conversation, and how its session is kept."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cachebench.settings.base import Group, Positive, ShareBelowOne, setting

Fill = Annotated[float, Field(ge=0, le=10)]

StoreScenario = Literal[
    "fenced", "stale", "branch", "migrate", "invalid_migration", "after_save", "save_failure", "after_save_failure"
]


class SizeSettings(Group):
    """Size."""

    max_output_tokens: Positive = setting(2048, "Cap on each reply, and the part of the window kept for it.")
    answer_max_tokens: Positive = setting(4000, "Cap on each answer to a closing question.")
    tool_share: ShareBelowOne = setting(0.6, "Share of the fill in tool results; 0 uses --tool-result-tokens.")
    filler_turns: Annotated[int, Field(ge=0, le=10_000)] = setting(6, "Filler turns, with --fill 0.")
    filler_tokens: Positive = setting(2000, "Size of a filler turn; with a fill, the size to aim for.")
    tool_result_tokens: Positive = setting(4000, "Size of a tool result, with --fill 0 or --tool-share 0.")
    assumed_reply_tokens: Positive = setting(150, "The model's usual reply length, for solving the fill.")


class WorkloadSettings(Group):
    """Workload."""

    workload: Literal["planted", "memory", "agentic"] = setting(
        "planted",
        "Facts in tool results among filler, facts in what the user says, or a coding agent's session.",
        common=True,
    )
    wait_for_pauses: bool = setting(
        False, "On a real provider, wait out the agentic workload's pauses, so that the cache really expires."
    )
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
    probe_repeats: Annotated[int, Field(gt=0, le=1000)] = setting(3, "Times each scoped question is asked.")
    combined_repeats: Annotated[int, Field(ge=0, le=1000)] = setting(
        5, "Times the question for everything at once is asked."
    )


class LifecycleSettings(Group):
    """Sessions and hooks."""

    stream: bool = setting(False, "Stream the agent's calls.")
    session_mode: Literal["memory", "roundtrip", "restart"] = setting(
        "memory", "Between requests: keep all, pass the session through JSON, or also rebuild every object."
    )
    history_mode: Literal["incremental", "replay"] = setting(
        "incremental", "Send only the new turn, or every original message again with it."
    )
    server_history: bool = setting(False, "Leave history with a Responses provider. Only for the control.")
    persistence_scenario: Literal["none", StoreScenario] = setting(
        "none", "How the session store behaves under the record strategies."
    )
    media_profile: Literal["none", "preserve", "describe", "decline", "select_pdf"] = setting(
        "none", "Attach an image and a PDF to two turns, and give user-turn summaries this hook for them."
    )
    media_tokens: Positive = setting(1024, "What strategies count an attachment as.")
    result_rewrite_profile: Literal["none", "preserve", "invalid"] = setting(
        "none", "Add metadata and an image to tool results, and give anchored strategies this hook to shorten them."
    )

    @model_validator(mode="after")
    def _scenario_has_a_store(self) -> Self:
        if self.persistence_scenario != "none" and self.session_mode == "memory":
            raise ValueError("--persistence-scenario needs a stored session: add --session-mode roundtrip or restart.")
        if self.server_history and (self.history_mode == "replay" or getattr(self, "scripted_tools", False)):
            raise ValueError("--server-history cannot be combined with --history-mode replay or --scripted-tools.")
        return self


class Window(Group):
    """Window."""

    context_window: Positive = setting(32_000, "The model's context window, in tokens.", common=True)
    budget: Positive | None = setting(
        None,
        "The size that strategies keep a prompt to. Only the window disqualifies. Default: the window.",
        common=True,
    )
    fill: Fill = setting(0.7, "Uncompacted conversation size over the window; 0 uses the stated sizes.", common=True)

    @model_validator(mode="after")
    def _leaves_room_for_input(self) -> Self:
        if getattr(self, "max_output_tokens", 0) >= self.context_window:
            raise ValueError(
                f"--max-output-tokens leaves no room for input in a window of {self.context_window:,}: "
                "lower it, or raise --context-window."
            )
        return self
