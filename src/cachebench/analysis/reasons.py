"""The reasons for which a row may not be recommended."""

from dataclasses import dataclass
from enum import IntEnum, auto


class Why(IntEnum):
    """In the order in which the table lists them: the mildest first."""

    SAVES_TOO_LITTLE = auto()
    NEVER_ACTED = auto()
    READS_LABELS = auto()
    SUPERSEDED = auto()
    TOO_FEW_SEEDS = auto()
    MISLEADS = auto()
    LOW_PASSAGES = auto()
    LOW_FACTS = auto()
    LOW_ACCURACY = auto()
    OVER_WINDOW = auto()
    SKIPPED_LOOKUPS = auto()
    PROMPTS_CLIPPED = auto()
    SUMMARIES_FAILED = auto()
    UNPAIRED_TOOL_CALLS = auto()
    LOST_UNREAD_RESULT = auto()
    LOST_REQUEST = auto()
    LOST_INSTRUCTIONS = auto()
    CRASHED = auto()


# These say that choosing the row would gain nothing, not that it does harm.
NOTHING_TO_GAIN = frozenset({Why.SAVES_TOO_LITTLE, Why.NEVER_ACTED, Why.READS_LABELS, Why.SUPERSEDED})
BELOW_THE_BAR = frozenset({Why.LOW_ACCURACY, Why.LOW_FACTS, Why.LOW_PASSAGES})
# Other settings of the same strategy may mend these.
TUNABLE = BELOW_THE_BAR | {Why.OVER_WINDOW}


@dataclass(frozen=True)
class Reason:
    """`value` is what was measured, and `limit` what it is held against: a bar, or the number of seeds."""

    why: Why
    value: float = 0
    limit: float = 0
