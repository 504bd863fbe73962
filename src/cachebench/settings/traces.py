"""Settings of a replay of recorded conversations."""

from cachebench.settings.base import Group, setting
from cachebench.settings.experiment import Experiment


class TraceSettings(Group):
    """Traces."""

    facts_file: str | None = setting(None, "A file with one such value on each line.")
    show_facts: bool = setting(False, "List the facts that were found.")
    instructions_file: str | None = setting(
        None, "The agent's instructions, for logs that leave them out.", common=True
    )
    tools_file: str | None = setting(None, "Its tool schemas as JSON, for logs that leave them out.", common=True)


class TraceExperiment(TraceSettings, Experiment):
    """All that a replay is told."""
