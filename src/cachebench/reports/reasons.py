"""Say why a row is not eligible."""

from typing import NamedTuple

from cachebench.analysis.ranking import Ranking
from cachebench.analysis.reasons import Reason, Why
from cachebench.analysis.row import Row


class _Words(NamedTuple):
    """`label` fits in a table. `clause` follows the strategy's name, and is filled in from the reason."""

    label: str
    clause: str


_WORDS = {
    Why.CRASHED: _Words("crashed", "crashed on {value} of {limit} conversations"),
    Why.LOST_INSTRUCTIONS: _Words("loses the instructions", "removed or garbled the agent's instructions"),
    Why.LOST_REQUEST: _Words("loses the current request", "removed or garbled the user's current request"),
    Why.LOST_UNREAD_RESULT: _Words(
        "loses an unread tool result", "removed or garbled a tool result that the model had not yet read"
    ),
    Why.UNPAIRED_TOOL_CALLS: _Words("splits tool calls", "parted a tool call from its result, which providers refuse"),
    Why.SUMMARIES_FAILED: _Words("summaries failed", "did not run as designed: summaries failed or were unusable"),
    Why.PROMPTS_CLIPPED: _Words("prompts cut by the server", "had its prompts cut short by the server"),
    Why.SKIPPED_LOOKUPS: _Words(
        "skipped lookups", "ran fewer lookups than with no compaction, so it had an easier job"
    ),
    Why.OVER_WINDOW: _Words("does not fit", "was over the window on {share} of conversations ({value} of {limit})"),
    Why.LOW_ACCURACY: _Words("forgets too much", "answered {value}% correctly, below the bar of {limit}%"),
    Why.LOW_FACTS: _Words("loses too many facts", "kept {value}% of the facts, below the bar of {limit}%"),
    Why.LOW_PASSAGES: _Words("loses too many passages", "kept {value}% of the passages, below the bar of {limit}%"),
    Why.MISLEADS: _Words("misleads", "misled the agent about its own earlier work (cases: {value})"),
    Why.TOO_FEW_SEEDS: _Words("too few results", "has a result on only {value} of {limit} conversations"),
    Why.SUPERSEDED: _Words("an earlier version", "is an earlier version of a strategy that has since been edited"),
    Why.READS_LABELS: _Words("only a ceiling", "reads the workload's labels, as no real strategy can"),
    Why.NEVER_ACTED: _Words("never acted", "never changed a prompt, so it is the same as no compaction"),
    Why.SAVES_TOO_LITTLE: _Words("saves too little", "saved {value}%, and a change is worth making from {limit}%"),
}


def reasons_of(ranking: Ranking, row: Row) -> list[str]:
    """Return clauses such as "crashed on 8 of 10 conversations", the gravest first."""
    return [reason_text(ranking, reason) for reason in row.reasons]


def reason_text(ranking: Ranking, reason: Reason) -> str:
    # A figure just under its bar must not be rounded up to it.
    digits = next((count for count in range(1, 6) if round(reason.value, count) != round(reason.limit, count)), 1)
    # Where nothing is asked at the end, accuracy is the share of the facts that were kept.
    why = Why.LOW_FACTS if reason.why is Why.LOW_ACCURACY and ranking.scored_during_the_work else reason.why
    return _WORDS[why].clause.format(
        value=f"{round(reason.value, digits):g}",
        limit=f"{round(reason.limit, digits):g}",
        share=f"{reason.value / (reason.limit or 1):.0%}",
    )


def labels_of(row: Row) -> str:
    """Return the row's reasons in a few words each."""
    return ", ".join(_WORDS[reason.why].label for reason in row.reasons)
