"""The shape of real coding sessions.

docs/reference/agentic.md compares the workload with the sessions that it was taken from.
"""

import random
from typing import NamedTuple


class LogNormal(NamedTuple):
    median: float
    sigma: float

    def draw(self, chance: random.Random) -> float:
        return self.median * chance.lognormvariate(0, self.sigma)


class Phase(NamedTuple):
    """How often each tool is used and how many tokens it returns, and the share of replies with two calls."""

    tool_weights: dict[str, int]
    result_tokens: dict[str, LogNormal]
    parallel_share: float


# An agent begins by reading widely, so the first quarter of its calls bring this share of the conversation.
EXPLORING_SHARE = 0.4
EXPLORING = Phase(
    {"shell": 50, "read": 25, "search": 15, "edit": 10},
    {"shell": LogNormal(220, 1.8), "read": LogNormal(1240, 1.3), "search": LogNormal(180, 1.6)},
    parallel_share=0.25,
)
WORKING = Phase(
    {"shell": 54, "read": 12, "search": 8, "edit": 24, "write": 2},
    {"shell": LogNormal(150, 1.7), "read": LogNormal(820, 1.0), "search": LogNormal(180, 1.6)},
    parallel_share=0.12,
)

PREFIX_SHARE = 0.3
USUAL_TOKENS = 110_000
CALLS_PER_TURN = LogNormal(8, 0.9)
NARRATED_SHARE = 0.4

REQUEST_TOKENS = LogNormal(25, 1.1)
NARRATION_TOKENS = LogNormal(25, 0.6)
PURPOSE_TOKENS = LogNormal(45, 0.7)
REPORT_TOKENS = LogNormal(150, 0.7)
WRITTEN_FILE_TOKENS = LogNormal(3000, 1.0)
EDITED_LINES = LogNormal(8, 1.0)
# Agents' tools cut a result off at about this share of the window.
LARGEST_RESULT_SHARE = 0.09

LOOP_SECONDS = LogNormal(8, 0.9)
PAUSE_SECONDS = LogNormal(120, 2.0)
# How many results back the agent reaches for a value or a file to edit.
REACH = LogNormal(1.5, 1.4)
