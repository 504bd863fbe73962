"""What an audit calls its parts, causes and changes, and how it writes figures."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import takewhile

from cachebench.auditing.calls import Cause
from cachebench.auditing.conversation import AuditedConversation
from cachebench.auditing.totals import Part
from cachebench.auditing.what_ifs import REFRESH_AT, Change, Effect, recent_tokens, summary_tokens
from cachebench.english import counted

PARTS: dict[Part, str] = {"reads": "cache reads", "writes": "cache writes", "fresh": "fresh input", "output": "output"}
CAUSES: dict[Cause, str] = {
    "expiry": "expiry in a pause",
    "compaction": "compaction",
    "model_switch": "a model switch",
    "prefix_change": "a changed prefix",
    "unexplained": "unexplained",
}

_NAME_LENGTH = 48


def name_of(change: Change) -> str:
    return {
        "cache_on": "turning the cache on",
        "one_hour": "a one-hour cache",
        "five_minutes": "a five-minute cache",
        "keep_warm": "keeping the cache warm",
        "stable_prefix": "a stable prefix",
        "compact": f"compacting at {change.amount:,} tokens",
    }[change.kind]


def is_optimistic(change: Change) -> bool:
    return change.kind in ("stable_prefix", "compact")


def assumption_of(change: Change, effect: Effect) -> str:
    match change.kind:
        case "cache_on":
            return "Each request is marked with cache_control, and repeats the one before unless it is shorter."
        case "one_hour":
            return "Every write costs the one-hour rate, and most pauses of up to an hour hit."
        case "five_minutes":
            return "Every write costs the five-minute rate, and every longer pause misses."
        case "keep_warm":
            return (
                f"An idle conversation resends its prompt at {REFRESH_AT:.0%} of the lifetime, "
                f"{'once' if change.amount == 1 else f'up to {change.amount} times in a row'}, "
                f"also after its last call: {counted(effect.events, 'more request')}, all paid for."
            )
        case "stable_prefix":
            return (
                "Every miss after a changed or shortened prompt becomes a hit, at no cost. So does every unexplained "
                "miss, if the log hides the prefix, and the provider seldom misses or the conversation never hit."
            )
        case "compact":
            return (
                f"The agent works as well from its first prompt, a summary of {summary_tokens(change.amount):,} tokens "
                f"and the last {recent_tokens(change.amount):,}, and reads nothing again. "
                f"This pays for {counted(effect.events, 'summary call')}, each reading the cache."
            )


def dollars(amount: float, of: float | None = None) -> str:
    """Cents are enough, unless the whole bill that this is part `of` is below a dollar."""
    digits = 2 if (amount if of is None else of) >= 1 else 4
    least = 10.0**-digits
    return f"<${least:.{digits}f}" if 0 < amount < least / 2 else f"${amount:,.{digits}f}"


def percent(part: float, whole: float) -> str:
    share = part / whole if whole else 0.0
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def duration(seconds: float) -> str:
    for unit, length, from_ in (("days", 86_400, 172_800), ("h", 3600, 7200), ("min", 60, 120)):
        if seconds >= from_:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC"


def namer(conversations: Sequence[AuditedConversation]) -> Callable[[str, str], str]:
    """Return what names a conversation, from its file and id, by no more than tells it from the others."""
    parts = zip(*{tuple(one.file.split("/")[:-1]) for one in conversations}, strict=False)
    folder = "".join(f"{same[0]}/" for same in takewhile(lambda names: len(set(names)) == 1, parts))
    main = Counter(one.file for one in conversations if not one.subagent)
    in_file = Counter(one.file for one in conversations)
    subagents = {(one.file, one.id) for one in conversations if one.subagent}

    def name(file: str, id: str) -> str:
        alone = (in_file if (file, id) in subagents else main)[file] == 1
        whole = (file if alone else id if id.startswith(file) else f"{file}#{id}").removeprefix(folder)
        return whole if len(whole) <= _NAME_LENGTH else f"...{whole[3 - _NAME_LENGTH :]}"

    return name
