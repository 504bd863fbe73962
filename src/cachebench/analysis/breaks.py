"""Find where a conversation lost its cache, and whose doing that was."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from cachebench.records.schema import Call, Cell, Record

type Cause = Literal["edit", "recorded", "expiry", "tool_choice", "provider"]

# Where the provider's rules are unknown: the commonest minimum, a generous block, and the shortest lifetime.
_USUAL_RULES = {"minimum": 1024, "block": 256, "lifetime": 300}
_ONE_HOUR = 3600


class Rebilling(NamedTuple):
    """A call that lost its cache.

    `rebilled` counts tokens that the previous prompt held too, yet were billed afresh. None is unknown.

    The cause `edit` is the strategy's change to the prompt, and `recorded` one that the recorded agent made itself.
    If `after_cut`, nothing changed here, but the last edit had left a prompt too short for the cache to store.
    """

    before: Call
    call: Call
    cause: Cause
    rebilled: int | None
    after_cut: bool = False


def conversation_calls(record: Record) -> list[Call]:
    """Return the agent's answered calls before the probes."""
    answered = (call for call in record.calls if call.outcome == "ok" and call.role != "summarizer")
    return [call for call in answered if call.phase == "conversation"]


def reply_numbers(record: Record) -> list[int]:
    """Return the numbers of the agent's replies among all calls. Scores count only replies, and `explain` all calls."""
    reply = ("agent", "conversation", "ok")
    return [number for number, call in enumerate(record.calls, 1) if (call.role, call.phase, call.outcome) == reply]


def breaks_between(conversation: Sequence[Call], cell: Cell) -> Iterator[Rebilling]:
    rules = _USUAL_RULES | (cell.simulator or {}).get("cache", {})
    lifetime = math.inf if rules["lifetime"] is None else rules["lifetime"]
    if cell.settings.get("cache_lifetime") == "1h":
        lifetime = max(lifetime, _ONE_HOUR)
    # Some caches miss a share of every prefix. That is their price, and no break.
    usual_miss = rules.get("miss_share", 0)
    pin_breaks_cache = rules.get("tool_choice_breaks_cache", "claude" in cell.model.lower())
    removed = 0.0
    for before, call in pairwise(conversation):
        late, sent_before = call.start - before.start > lifetime, before.input or 0
        if call.changed_at is not None:
            scale = (call.input or 0) / max(call.prompt_tokens, 1)
            rebilled = None if call.cached is None else max(round(scale * call.carried_tokens) - call.cached, 0)
            # The edit is not to blame if what stands before it had expired too.
            expired = late and call.cached is not None and call.cached <= scale * call.unchanged_tokens / 2
            yield Rebilling(
                before, call, "expiry" if expired else "recorded" if call.recorded_change else "edit", rebilled
            )
            removed += 0 if call.recorded_change else scale * call.removed_tokens
        elif call.cached is not None and not late and sent_before < rules["minimum"] <= sent_before + removed:
            yield Rebilling(before, call, "edit", max(sent_before - call.cached, 0), after_cut=True)
        # A prompt that only adds to the one before is served by any cache, to within a block.
        elif call.cached is not None and sent_before >= rules["minimum"]:
            rebilled = min(sent_before, call.input or 0) - call.cached
            if rebilled > rules["block"] + usual_miss * sent_before:
                pinned = pin_breaks_cache and "recall" in (before.role, call.role)
                yield Rebilling(before, call, "expiry" if late else "tool_choice" if pinned else "provider", rebilled)
