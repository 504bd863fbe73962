"""What the user supplies beside their logs: facts to keep, and the instructions and tools that the logs leave out."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from cachebench.errors import InputError
from cachebench.settings.traces import TraceSettings
from cachebench.text_files import read_text
from cachebench.traces.dialects import read_tools
from cachebench.traces.model import Trace
from cachebench_agent.conversation import ToolSpec

_MAX_BYTES = 5_000_000


@dataclass(frozen=True)
class Supplements:
    facts: tuple[str, ...]
    instructions: str | None
    tools: tuple[ToolSpec, ...]

    @classmethod
    def read(cls, settings: TraceSettings, facts: Sequence[str]) -> Self:
        listed = _text(settings.facts_file).split("\n")
        return cls(
            facts=tuple(dict.fromkeys(filter(None, (fact.strip() for fact in (*facts, *listed))))),
            instructions=_text(settings.instructions_file).strip() or None,
            tools=_tools(settings.tools_file) if settings.tools_file else (),
        )

    def complete(self, trace: Trace) -> None:
        """Fill in only what the trace lacks."""
        trace.instructions = trace.instructions or self.instructions
        trace.tools = trace.tools or self.tools


def _text(path: str | None) -> str:
    return read_text(path, max_bytes=_MAX_BYTES) if path else ""


def _tools(path: str) -> tuple[ToolSpec, ...]:
    try:
        document = json.loads(_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"--tools-file {path} is not valid JSON: {error}.") from None
    listed = document.get("tools", [document]) if isinstance(document, dict) else document
    if not (tools := read_tools(listed)):
        raise InputError(f"--tools-file {path} holds no tool: give a JSON list of schemas, each with a name.")
    return tuple(tools)
