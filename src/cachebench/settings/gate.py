"""The settings of `check` and `explain`, which read stored results."""

from cachebench.settings.base import Count, Group, Usd, setting
from cachebench.settings.prices import PriceSettings, Reading
from cachebench.settings.verdict import Percent, VerdictSettings


class Gate(VerdictSettings):
    """Check."""

    strategy: str | None = setting(None, "The strategy to check.", common=True)
    min_facts_pct: Percent | None = setting(
        None, "Fail if it keeps a smaller share of the facts. Replaces the bar.", common=True
    )
    max_seed_usd: Usd | None = setting(None, "Fail if a conversation costs more.", common=True)
    min_hit_pct: Percent | None = setting(
        None, "Fail if less of the conversation's input is read from cache.", common=True
    )
    baseline: str | None = setting(None, "Earlier results. Fail on a significant regression against them.", common=True)
    tolerance_pct: Percent = setting(
        1.0, "A regression must exceed this share of the baseline's cost, or of the facts or passages.", common=True
    )


class CheckOptions(Gate, Reading):
    pass


class TrialChoice(Group):
    """Trial."""

    strategy: str | None = setting(None, "The strategy to explain.", common=True)
    seed: Count | None = setting(None, "Its seed, or for traces its conversation. Default: the first.", common=True)
    cell: str | None = setting(
        None, "If there are several cells: what sets one apart, such as fill=0.9, or its id.", common=True
    )


class ExplainOptions(TrialChoice, PriceSettings):
    pass
