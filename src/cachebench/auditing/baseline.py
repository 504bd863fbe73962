"""Compare an audit with an earlier one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from cachebench.analysis.statistics import Estimate
from cachebench.auditing.findings import Finding
from cachebench.errors import InputError
from cachebench.text_files import decoded, encoding_of

# The costs of conversations are far from normal, so an interval from fewer would mislead.
FEWEST_FOR_AN_INTERVAL = 5

_HEAD_BYTES = 4096


class ConversationCost(msgspec.Struct):
    calls: int
    unpriced_calls: int
    subagent: bool
    usd: float | None
    predicted_usd: float | None


@dataclass(frozen=True)
class EarlierFinding:
    kind: str
    where: str
    what: str
    lost_usd: float


class Summary(msgspec.Struct):
    """The part of an audit's JSON that a comparison needs. The first release wrote no findings."""

    basis: Literal["recorded", "predicted"] | None
    conversations: list[ConversationCost]
    findings: list[EarlierFinding] | None = None


@dataclass(frozen=True)
class Baseline:
    """The change in cost from the baseline. An interval is of 95%, and needs enough conversations on both sides.

    `conversations` and `new_conversations` count those that the means are over: with a cost, and not a sub-agent's.
    """

    conversations: int
    new_conversations: int
    usd_per_conversation: float
    new_usd_per_conversation: float
    change_pct: float
    interval_pct: list[float] | None
    usd_per_call: float
    new_usd_per_call: float
    call_change_pct: float
    call_interval_pct: list[float] | None
    new_findings: list[Finding]
    gone_findings: list[EarlierFinding]


class _Costs(NamedTuple):
    per_conversation: Estimate
    per_call: Estimate


def stored_audit(location: str) -> Summary | None:
    """Read an audit's JSON. Return None if `location` holds something else, such as logs."""
    if "://" in location:
        import fsspec

        files, path = fsspec.url_to_fs(location)
        content = files.cat_file(path) if path.endswith(".json") and files.isfile(path) else b""
    elif Path(location).is_file():
        with Path(location).open("rb") as file:
            head = file.read(_HEAD_BYTES)
            may_be = location.endswith(".json") or '"predicted_usd"' in head.decode(encoding_of(head), "replace")
            content = head + file.read() if may_be else b""
    else:
        return None
    text = decoded(content, location, lambda _: None)
    if '"predicted_usd"' not in text or '"spent_usd"' not in text:
        return None
    try:
        return msgspec.json.decode(text, type=Summary)
    except msgspec.DecodeError as error:
        raise InputError(f"--baseline {location} is not a whole audit, as --format json writes it: {error}.") from None


def compare(earlier: Summary, later: Summary, findings: Sequence[Finding]) -> Baseline:
    before, after = _costs(earlier, "--baseline"), _costs(later, "the logs")
    places, earlier_places = ({(one.kind, one.where) for one in side.findings or ()} for side in (later, earlier))
    return Baseline(
        conversations=before.per_conversation.count,
        new_conversations=after.per_conversation.count,
        usd_per_conversation=before.per_conversation.value,
        new_usd_per_conversation=after.per_conversation.value,
        change_pct=100 * (after.per_conversation.value / before.per_conversation.value - 1),
        interval_pct=_interval(before.per_conversation, after.per_conversation),
        usd_per_call=before.per_call.value,
        new_usd_per_call=after.per_call.value,
        call_change_pct=100 * (after.per_call.value / before.per_call.value - 1),
        call_interval_pct=_interval(before.per_call, after.per_call),
        new_findings=[
            one for one in findings if earlier.findings is not None and (one.kind, one.where) not in earlier_places
        ],
        gone_findings=[one for one in earlier.findings or () if (one.kind, one.where) not in places],
    )


def _costs(summary: Summary, name: str) -> _Costs:
    priced = [
        (usd, one.calls - one.unpriced_calls, one.subagent)
        for one in summary.conversations
        if (usd := one.usd if summary.basis == "recorded" else one.predicted_usd) and one.calls > one.unpriced_calls
    ]
    if not priced:
        raise InputError(f"The cost of {name} is unknown, so there is nothing to compare: audit each alone to see why.")
    # A sub-agent is part of its caller's conversation. Logs do not all say whose, so each gets its share.
    callers = [usd for usd, _, subagent in priced if not subagent] or [usd for usd, _, _ in priced]
    with_subagents = sum(usd for usd, _, _ in priced) / sum(callers)
    return _Costs(
        Estimate.mean_of([usd * with_subagents for usd in callers]),
        Estimate.weighted_mean_of([(usd / calls, calls) for usd, calls, _ in priced]),
    )


def _interval(before: Estimate, after: Estimate) -> list[float] | None:
    """The samples are independent, so on a scale of logarithms their relative errors add in quadrature."""
    if min(before.count, after.count) < FEWEST_FOR_AN_INTERVAL:
        return None
    half = math.hypot(*(one.interval.high / one.value - 1 for one in (before, after) if one.interval))
    return [100 * (after.value / before.value * math.exp(sign * half) - 1) for sign in (-1, 1)]
