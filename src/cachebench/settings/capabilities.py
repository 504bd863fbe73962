"""The settings of the capability scenarios."""

from typing import Literal, Self, get_args

from pydantic import model_validator

from cachebench.settings.base import Group, Positive, setting
from cachebench.settings.workload import StoreScenario

Scenario = Literal[
    "all",
    StoreScenario,
    "request_failure",
    "interrupted_stream",
    "media_preserve",
    "media_describe",
    "media_decline",
    "media_select_pdf",
    "result_preserve",
    "result_rewrite",
    "result_invalid",
]
SessionMode = Literal["restart", "roundtrip"]
HistoryMode = Literal["replay", "incremental"]


class CapabilitySettings(Group):
    """Scenarios."""

    scenario: Scenario = setting("all", "Which to run.")
    stream: bool = setting(False, "Stream the request.")
    session_mode: SessionMode = setting("restart", "Rebuild every object for the request, or keep them.")
    history_mode: HistoryMode = setting("replay", "Send every original message again, or only the new one.")
    media_tokens: Positive = setting(1024, "What an attachment counts as.")
    output: str | None = setting(None, "A new file for the results, one JSON object a line. Default: stdout.")

    @model_validator(mode="after")
    def _only_a_stream_can_be_interrupted(self) -> Self:
        if self.scenario == "interrupted_stream" and not self.stream:
            raise ValueError("The interrupted_stream scenario needs --stream.")
        return self

    @property
    def scenarios(self) -> tuple[str, ...]:
        return get_args(Scenario)[1:] if self.scenario == "all" else (self.scenario,)
