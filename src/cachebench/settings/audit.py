"""Settings of an audit."""

from cachebench.settings.base import Group, Positive, Seconds, setting
from cachebench.settings.prices import PriceSettings
from cachebench.settings.simulator import CacheFamily


class Auditing(Group):
    """Audit."""

    conversations_per_month: Positive | None = setting(
        None,
        "Your volume, for monthly figures. Default: the rate in the logs, if they span a week or more.",
        common=True,
    )
    sim_cache: CacheFamily = setting("model", "Whose cache rules to follow. Default: each model's provider's.")
    sim_cache_lifetime: Seconds | None = setting(
        None, "The cache's lifetime in seconds, where the log does not show it: 3600 for Claude's one-hour cache."
    )


class AuditSettings(Auditing, PriceSettings):
    """All that changes an audit's figures."""
