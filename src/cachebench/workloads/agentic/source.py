"""The agentic workload, sized to the fill."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from cachebench.errors import InputError
from cachebench.scoring.mining import with_needs
from cachebench.settings.experiment import CellSettings
from cachebench.workloads.agentic import shape
from cachebench.workloads.agentic.session import TOOLS, SessionWriter
from cachebench.workloads.filler import Writer, sizing_tokenizer
from cachebench.workloads.model import Workload
from cachebench.workloads.script_sizes import fixed_tokens
from cachebench.workloads.sizing import check_size

_REVISION = 1
_SMALLEST_TOKENS = 4000
_INSTRUCTIONS = (
    "You are a coding agent in the user's repository. Read a file before you edit it, quote its lines exactly, "
    "and run the tests before you report. The team's handbook follows.\n\n"
)


@dataclass(frozen=True)
class AgenticSource:
    settings: CellSettings
    largest_prompt_tokens: int
    # Sessions differ in their number of calls and in their pauses.
    seeds_are_alike = False

    @classmethod
    def sized(cls, settings: CellSettings) -> "AgenticSource":
        tokens = round(settings.context_window * settings.fill) or shape.USUAL_TOKENS
        check_size(tokens)
        if tokens < _SMALLEST_TOKENS:
            raise InputError(
                f"--fill {settings.fill:g} allows {tokens:,} tokens, but an agent's session needs "
                f"{_SMALLEST_TOKENS:,}: raise --fill or --context-window."
            )
        return cls(settings, tokens)

    @property
    def prefix_tokens(self) -> int:
        return round(shape.PREFIX_SHARE * min(self.largest_prompt_tokens, self.settings.context_window))

    def description(self) -> dict[str, Any]:
        sizes = {"prefix_tokens": self.prefix_tokens, "target_tokens": self.largest_prompt_tokens}
        return {"kind": "agentic", "revision": _REVISION, **sizes}

    def workload(self, seed: int) -> Workload:
        return _workload(self, seed)


# Trials run seed by seed, so a few seeds are all that is in use at once.
@lru_cache(maxsize=8)
def _workload(source: AgenticSource, seed: int) -> Workload:
    settings = source.settings
    tokenizer = sizing_tokenizer(settings)
    handbook = source.prefix_tokens - fixed_tokens(Workload(_INSTRUCTIONS, (), (), tools=TOOLS), tokenizer)
    instructions = _INSTRUCTIONS + Writer("handbook", tokenizer).document(handbook)
    writer = SessionWriter(seed, tokenizer, largest_result=round(shape.LARGEST_RESULT_SHARE * settings.context_window))
    turns = writer.turns(source.largest_prompt_tokens - source.prefix_tokens)
    return with_needs(Workload(instructions, turns, (), tools=TOOLS))
