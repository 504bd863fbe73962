"""Why an answer ended, read from the wire. The clients map some reasons to a plain stop, and others to nothing."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

from cachebench.providers.response_recorder import HttpExchange

type Ending = Literal["finished", "cut", "overflow", "filtered", "refused", "other"]

_REASON_FIELDS = ("finish_reason", "stop_reason", "done_reason")
_ENDINGS: tuple[tuple[Ending, re.Pattern[str]], ...] = (
    ("overflow", re.compile(r"context|model_length")),
    ("refused", re.compile(r"refus")),
    ("filtered", re.compile(r"filter|safety|recitation|blocklist|prohibited|spii|sensitive|guardrail")),
    ("cut", re.compile(r"^length$|max_\w*tokens")),
    ("finished", re.compile(r"^(stop\w*|end\w*|eos\w*|tool_\w+|function_call|completed?)$")),
)


def ending_of(exchange: HttpExchange) -> Ending | None:
    """Return the worst reason that the response gives, or None if it gives none. An unknown one is `other`."""
    found = {_ending(reason.lower()) for reason in _reasons(exchange)}
    worst_first: tuple[Ending, ...] = ("overflow", "refused", "filtered", "cut", "other", "finished")
    return next((ending for ending in worst_first if ending in found), None)


def _ending(reason: str) -> Ending:
    return next((ending for ending, pattern in _ENDINGS if pattern.search(reason)), "other")


def _reasons(exchange: HttpExchange) -> Iterator[str]:
    for part in exchange.parts:
        # vLLM puts the stop string that it matched in `stop_reason`, beside a `finish_reason`.
        reason = next((part[name] for name in _REASON_FIELDS if name in part), None)
        if reason and isinstance(reason, str):
            yield reason
        if part.get("refusal"):
            yield "refusal"
        if part.get("done") is True and not reason:
            yield "stop"
        if "output" in part and part.get("status") in ("completed", "incomplete", "cancelled"):
            details = part.get("incomplete_details")
            yield str((details.get("reason") if isinstance(details, Mapping) else None) or part["status"])
