"""The table of strategies."""

from collections.abc import Sequence
from dataclasses import dataclass

from cachebench.errors import InputError
from cachebench.settings.base import suggestion
from cachebench.settings.experiment import CEILINGS, CONTROL
from cachebench.strategies import anchored, framework
from cachebench.strategies.baselines import baseline, cue_word_notes, current_labelled_facts, every_labelled_fact
from cachebench.strategies.framework import Builder, token_budget, truncation_to_budget
from cachebench.strategies.plugins import find_plugin


@dataclass(frozen=True)
class Entry:
    name: str
    build: Builder | None
    description: str
    summarizer: bool = False
    recall: bool = False
    fingerprint: str | None = None


_ENTRIES = (
    Entry(CONTROL, None, "No compaction: the control."),
    Entry(
        "context_window",
        framework.context_window(0.5, 0.8),
        "Collapses old tool results at 50% of the input budget, and truncates at 80%.",
    ),
    Entry("context_window_aggressive", framework.context_window(0.3, 0.5), "The same, at 30% and 50%."),
    Entry("context_window_lazy", framework.context_window(0.7, 0.95), "The same, at 70% and 95%."),
    Entry("truncation", framework.truncation, "At 80% of the budget, drops the oldest messages down to 50%."),
    Entry("sliding_window", framework.sliding_window, "Keeps only the last few message groups."),
    Entry("tool_result", framework.tool_result, "Cuts all but the last few tool results to their start."),
    Entry("selective_tool_call", framework.selective_tool_call, "Drops all but the last few tool calls."),
    Entry(
        "summarization",
        framework.summarization,
        "Replaces all but the last few messages with a five-sentence summary.",
        summarizer=True,
    ),
    Entry(
        "token_budget_fallback",
        token_budget(),
        "Drops the oldest messages, just enough to meet a token budget.",
    ),
    Entry(
        "token_budget_tools_first",
        token_budget(framework.tool_result, framework.selective_tool_call, truncation_to_budget),
        "Over the token budget: collapses tool results, drops tool calls, then truncates.",
    ),
    Entry(
        "token_budget_truncate_first",
        token_budget(truncation_to_budget, framework.tool_result),
        "Over the token budget: truncates, then collapses tool results.",
    ),
    Entry(
        "token_budget_window_first",
        token_budget(framework.sliding_window, truncation_to_budget),
        "Over the token budget: keeps the last few groups, then truncates.",
    ),
    Entry(
        "token_budget_summarize",
        token_budget(framework.tool_result, framework.summarization),
        "Over the token budget: collapses tool results, then summarises.",
        summarizer=True,
    ),
    Entry("anchored", anchored.anchored, "Keeps head and tail, and shortens the middle by position."),
    Entry(
        "anchored_no_assistant",
        anchored.anchored_no_assistant,
        "The same, but keeps the assistant's replies.",
    ),
    Entry(
        "anchored_min_gain",
        anchored.anchored_min_gain,
        "The same, but skips edits too small to repay the cache.",
    ),
    Entry(
        "tool_summary_anchored",
        anchored.tool_summary,
        "Has the agent record the values in its tool results, then drops the results.",
        recall=True,
    ),
    Entry("user_summary_anchored", anchored.user_summary, "Summarises the user's middle turns.", summarizer=True),
    Entry(
        "tool_and_user_summary_anchored",
        anchored.tool_and_user_summary,
        "Records tool results, then summarises user turns, then sheds what is still over.",
        summarizer=True,
        recall=True,
    ),
)
CATALOG = {entry.name: entry for entry in _ENTRIES}


# Not among the twenty: `all` includes them only on the memory workload.
BASELINES = {
    entry.name: entry
    for entry in (
        Entry("recent", baseline(None), "Keeps the newest whole turns within the token budget."),
        Entry("notes", baseline(cue_word_notes), "The same, with dropped sentences that have a cue word as notes."),
        Entry("append_only", baseline(every_labelled_fact), "A ceiling: notes every labelled fact, and changes none."),
        Entry(
            "managed",
            baseline(current_labelled_facts),
            "A ceiling: also corrects and forgets notes. Turns that are kept stay whole.",
        ),
    )
}


def find(name: str) -> Entry:
    if entry := CATALOG.get(name) or BASELINES.get(name):
        return entry
    if plugin := find_plugin(name):
        return Entry(name, plugin, "A plug-in.", fingerprint=plugin.fingerprint)
    hint = suggestion(name, [*CATALOG, *BASELINES])
    raise InputError(f"There is no strategy {name!r}{hint}: see `cachebench strategies`, or give file.py:build.")


def choose(names: Sequence[str], *, labelled: bool = False) -> list[Entry]:
    """Expand `all`, and put the control first whether or not it was named."""
    everything = [*CATALOG, *(BASELINES if labelled else ())]
    expanded = [known for name in names for known in (everything if name == "all" else [name])]
    if not labelled and (ceilings := [name for name in expanded if name in CEILINGS]):
        raise InputError(f"{ceilings[0]} reads labels that only one workload has: add --workload memory.")
    return [find(name) for name in dict.fromkeys([CONTROL, *expanded])]
