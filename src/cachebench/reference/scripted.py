"""The planted-facts conversation with every reply written beforehand, and its bulk in those replies."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from cachebench.prompts.tokens import get_tokenizer
from cachebench.settings.experiment import CellSettings
from cachebench.workloads import wording
from cachebench.workloads.filler import Writer
from cachebench.workloads.model import Step, Turn, Workload
from cachebench.workloads.planted import Sizes, planted_workload
from cachebench_agent.conversation import Message, ToolCall


@dataclass(frozen=True)
class ScriptedSource:
    """The workload of `recall` and `summary`. Unless `sends_turns`, only the closing question reaches the model."""

    settings: CellSettings
    sends_turns: bool
    seeds_are_alike = True

    @property
    def largest_prompt_tokens(self) -> int:
        settings = self.settings
        return settings.filler_turns * settings.filler_tokens + settings.tool_turns * settings.tool_result_tokens

    def description(self) -> dict[str, Any]:
        kind = "summary" if self.sends_turns else "recall"
        return {"kind": kind, "revision": wording.REVISION, "window_is_limit": False}

    def workload(self, seed: int) -> Workload:
        settings = self.settings
        planted = planted_workload(settings, Sizes(settings.filler_turns, 0, settings.tool_result_tokens), seed)
        writer = Writer(f"replies:{seed}", get_tokenizer(settings.tokenizer))
        billing: Literal["model", "none"] = "model" if self.sends_turns else "none"

        def scripted(number: int, turn: Turn) -> Turn:
            bulk = turn.text.startswith(wording.FILLER)
            reply = Message("assistant", writer.document(settings.filler_tokens) if bulk else "Noted.")
            after = tool_exchange(number, turn.lookup.tool, turn.lookup.result) if turn.lookup else ()
            return Turn(wording.BRIEFING if bulk else turn.text, after=after, script=(Step(reply, billing),))

        return replace(
            planted,
            turns=tuple(scripted(number, turn) for number, turn in enumerate(planted.turns, 1)),
        )


def tool_exchange(number: int, tool: str, result: str) -> tuple[Message, Message]:
    call = ToolCall(f"call{number:05d}", tool, "{}")
    return Message("assistant", "", (call,)), Message("tool", result, answers_call=call.id)
