"""The shape of real coding sessions. docs/agentic.md compares the workload with the sessions that it was taken from."""

import random
from typing import NamedTuple


class LogNormal(NamedTuple):
    median: float
    sigma: float

    def draw(self, chance: random.Random) -> float:
        return self.median * chance.lognormvariate(0, self.sigma)


PREFIX_SHARE = 0.3
USUAL_TOKENS = 110_000
CALLS_PER_TURN = LogNormal(8, 0.9)
PARALLEL_SHARE = 0.14
NARRATED_SHARE = 0.4
TOOL_WEIGHTS = {"shell": 40, "read": 24, "edit": 20, "search": 16}

REQUEST_TOKENS = LogNormal(25, 1.1)
NARRATION_TOKENS = LogNormal(25, 0.6)
REPORT_TOKENS = LogNormal(150, 0.7)
RESULT_TOKENS = {"shell": LogNormal(100, 1.7), "read": LogNormal(950, 1.3), "search": LogNormal(180, 1.6)}
EDITED_LINES = LogNormal(8, 1.0)
# Agents' tools cut a result off at about this share of the window.
LARGEST_RESULT_SHARE = 0.09

LOOP_SECONDS = LogNormal(8, 0.9)
PAUSE_SECONDS = LogNormal(120, 2.0)
# How many results back the agent reaches for a value or a file to edit.
REACH = LogNormal(1.5, 1.4)
