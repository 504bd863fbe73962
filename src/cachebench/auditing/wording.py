"""How an audit writes figures."""

from datetime import UTC, datetime


def dollars(amount: float, of: float | None = None) -> str:
    """Cents are enough, unless the whole bill that this is part `of` is below 50 cents."""
    digits = 2 if (amount if of is None else of) >= 0.5 else 4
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
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}"
