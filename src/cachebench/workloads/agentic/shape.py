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
CALLS_PER_TURN = LogNormal(7, 0.9)
PARALLEL_SHARE = 0.14
NARRATED_SHARE = 0.4
TOOL_WEIGHTS = {"shell": 40, "read": 24, "edit": 20, "search": 16}

REQUEST_TOKENS = LogNormal(25, 1.1)
NARRATION_TOKENS = LogNormal(25, 0.6)
REPORT_TOKENS = LogNormal(150, 0.7)
RESULT_TOKENS = {"shell": LogNormal(110, 1.5), "read": LogNormal(900, 1.15), "search": LogNormal(180, 1.6)}
EDITED_LINES = LogNormal(4, 0.9)
# Agents' tools cut a result off at about this share of the window.
LARGEST_RESULT_SHARE = 0.06

LOOP_SECONDS = LogNormal(7, 0.9)
PAUSE_SECONDS = LogNormal(90, 2.0)
# How many results back the agent reaches for a value or a file to edit.
REACH = LogNormal(1.5, 1.4)
