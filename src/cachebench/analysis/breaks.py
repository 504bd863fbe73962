"""Find where a conversation lost its cache, and whose doing that was."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from cachebench.records.schema import Call, Record

type Cause = Literal["edit", "expiry", "tool_choice", "provider"]

# Where the provider's rules are unknown: the commonest minimum, a generous block, and the shortest lifetime.
_USUAL_RULES = {"minimum": 1024, "block": 256, "lifetime": 300}


class Break(NamedTuple):
    """`rebilled` counts tokens that the previous prompt held too, yet were billed afresh. None is unknown."""

    before: Call
    call: Call
    cause: Cause
    rebilled: int | None


def conversation_calls(record: Record) -> list[Call]:
    """Return the agent's answered calls before the probes."""
    answered = (call for call in record.calls if call.outcome == "ok" and call.role != "summarizer")
    return [call for call in answered if call.phase == "conversation"]


def breaks_in(record: Record) -> Iterator[Break]:
    rules = _USUAL_RULES | (record.cell.simulator or {}).get("cache", {})
    pin_breaks_cache = rules.get("tool_choice_breaks_cache", "claude" in record.cell.model.lower())
    for before, call in pairwise(conversation_calls(record)):
        idle = call.start - before.start
        expired = rules["lifetime"] is not None and idle > rules["lifetime"] and not call.cached
        sent_before = before.input or 0
        if call.changed_at is not None:
            carried = round((call.input or 0) * call.carried_tokens / max(call.prompt_tokens, 1))
            rebilled = None if call.cached is None else max(carried - call.cached, 0)
            yield Break(before, call, "expiry" if expired and call.cached is not None else "edit", rebilled)
        # A prompt that only adds to the one before is served by any cache, to within a block.
        elif call.cached is not None and sent_before >= rules["minimum"]:
            rebilled = min(sent_before, call.input or 0) - call.cached
            if rebilled > rules["block"]:
                pinned = pin_breaks_cache and "recall" in (before.role, call.role)
                yield Break(before, call, "expiry" if expired else "tool_choice" if pinned else "provider", rebilled)
