"""What `cachebench check`, or a scheduled run, requires of a strategy."""

from typing import Annotated

from pydantic import Field

from cachebench.settings.base import Group, Usd, setting

Percent = Annotated[float, Field(ge=0, le=100)]


class Gate(Group):
    """Check."""

    strategy: str | None = setting(None, "The strategy to check.")
    min_facts_pct: Percent | None = setting(None, "Fail if it keeps a smaller share of the facts.")
    max_seed_usd: Usd | None = setting(None, "Fail if a conversation costs more.")
    min_hit_pct: Percent | None = setting(None, "Fail if less of the conversation's input is read from cache.")
    baseline: str | None = setting(None, "Earlier results. Fail on a significant regression against them.")
    tolerance_pct: Percent = setting(
        1.0, "A regression must exceed this share of the baseline's cost, or of the facts."
    )
