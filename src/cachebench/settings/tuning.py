"""Settings of a search for the best setting."""

from cachebench.settings.base import Count, Group, setting
from cachebench.settings.experiment import Experiment
from cachebench.settings.traces import TraceSettings
from cachebench.settings.verdict import Percent


class SearchSettings(Group):
    """Search."""

    max_loss_pct: Percent = setting(10.0, "The largest share of the facts that a setting may lose.", common=True)
    check_repeats: Count | None = setting(None, "Further seeds on which the choice is checked. Default: --repeats.")


class TuneSettings(SearchSettings, TraceSettings, Experiment):
    """All that `tune` is told, but for its sweeps and its recordings."""
