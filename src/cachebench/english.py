"""How counts, lists, dollars, shares and times are written, in every message and report."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def listed(names: Iterable[str], *, most: int | None = None) -> str:
    """Write "a, b and c". Past the first `most`, the rest are only counted."""
    words = list(names)
    if most and len(words) > most:
        words[most:] = [f"{len(words) - most} more"]
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def dollars(amount: float, like: float | None = None) -> str:
    """Write dollars with three significant digits, and at least cents.

    Figures that are read together take the digits of one amount, `like`, such as the bill that they are parts of.
    """
    scale = like or amount
    digits = 2 if scale <= 0 else min(max(2, 2 - math.floor(math.log10(scale))), 6)
    least = 10.0**-digits
    return f"<${least:.{digits}f}" if 0 < amount < least / 2 else f"${amount:,.{digits}f}"


def share(percent: float | None) -> str | None:
    return None if percent is None else share_of(percent, 100)


def share_of(part: float, whole: float) -> str:
    """Write a whole percentage. Only nothing is 0% and only all is 100%, so that a loss is never rounded away."""
    percent = round(100 * part / whole, 6) if whole else 0.0
    return "<1%" if 0 < percent <= 0.5 else f"{min(percent, 99) if percent < 100 else percent:.0f}%"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}"
