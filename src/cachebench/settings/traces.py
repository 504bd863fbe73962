"""Settings of a replay of recorded conversations."""

from cachebench.settings.base import Group, setting
from cachebench.settings.experiment import Experiment
from cachebench.settings.workload import SizeSettings, WorkloadSettings

# Unless they are given, a replay works these out from the recordings, so their declared defaults do not apply.
FROM_THE_RECORDINGS = (
    "provider",
    "cache_lifetime",
    "context_window",
    "budget",
    "max_output_tokens",
    "record_target_tokens",
)
# These shape a generated conversation, so a replay has no use for them.
NOT_FOR_TRACES = {
    *WorkloadSettings.model_fields,
    *SizeSettings.model_fields.keys() - {"max_output_tokens", "assumed_reply_tokens"},
    *("fill", "repeats", "seed_offset", "scripted_tools", "force_tool_calls", "server_history"),
}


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
